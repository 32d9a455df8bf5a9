#include "api/staging.h"

#include <string.h>

/* A record is a struct new_job without its texts, and then those, each terminated. */

/* NULL is written as an empty text. Returns the length. */
static int64_t text_add(struct buffer *records, const json_t *json) {
    int64_t before = records->size;
    if (json) buffer_add_json(records, json, JSON_COMPACT);
    buffer_add(records, "", 1);
    return records->size - before - 1;
}

static const char *text_read(const char **at) {
    const char *text = *at;
    *at += strlen(text) + 1;
    return *text ? text : NULL;
}

enum status staging_add(struct staging *staging, const struct staged_job *job, int64_t *request_bytes) {
    const struct request *request = job->request;
    struct new_job record = {.id = job->id,
                             .kind = request->kind->name,
                             .priority = request->common.priority,
                             .keep_s = request->common.keep_s,
                             .bytes = job->content_bytes};
    buffer_add(&staging->records, &record, sizeof record);
    *request_bytes = text_add(&staging->records, job->json);
    text_add(&staging->records, request->defaults);
    text_add(&staging->records, job->swept);
    text_add(&staging->records, json_object_size(job->inputs) ? job->inputs : NULL);
    return buffer_check(&staging->records, staging->mappings->arena->pool->err);
}

static void job_read(void *context, int64_t *cursor, struct new_job *job) {
    const struct staging *staging = context;
    const char *first = staging->mapped + *cursor, *at = first + sizeof *job;
    memcpy(job, first, sizeof *job);
    job->request = text_read(&at);
    job->defaults = text_read(&at);
    job->swept = text_read(&at);
    job->inputs = text_read(&at);
    *cursor += at - first;
    job->bytes += at - first;
    mappings_note_read(staging->mappings, job->bytes);
}

enum status staging_finish(struct staging *staging, struct submission *submission) {
    submission->job_read = job_read;
    submission->context = staging;
    return buffer_map(&staging->records, staging->mappings, &staging->mapped);
}

void staging_close(struct staging *staging) {
    buffer_close(&staging->records);
}
