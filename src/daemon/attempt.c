/* The life of an attempt: from a job's placing on a device to the commit of its outcome. */
#include "src/daemon/device.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/clock.h"
#include "src/base/json.h"
#include "src/daemon/cluster/cluster.h"

struct queued queued_from_row(const json_t *row) {
    struct queued job = {.seq = json_member_integer(row, "seq"),
                         .priority = json_member_integer(row, "priority"),
                         .needs.of = {[MEMORY_DEVICE] = json_member_integer(row, "needs_bytes"),
                                      [MEMORY_HOST] = json_member_integer(row, "host_needs_bytes")}};
    const char *batch = json_member_text(row, "batch");
    snprintf(job.id.text, sizeof job.id.text, "%s", json_member_text(row, "id"));
    snprintf(job.batch.text, sizeof job.batch.text, "%s", batch ? batch : "");
    snprintf(job.owner, sizeof job.owner, "%s", json_member_text(row, "owner"));
    return job;
}

bool queued_is_of(const struct queued *job, const char *job_or_batch) {
    return strcmp(job->id.text, job_or_batch) == 0 || strcmp(job->batch.text, job_or_batch) == 0;
}

bool seq_is_unattempted(const struct scheduler *scheduler, int64_t seq) {
    const struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->by_seq[seq % ATTEMPT_BUCKETS], in_bucket)
        if (attempt->job.seq == seq) return false;
    return true;
}

struct attempt *attempt_begin(struct device *device, const json_t *job) {
    struct scheduler *scheduler = device->scheduler;
    struct attempt *attempt = malloc(sizeof *attempt);
    if (!attempt) return NULL;
    *attempt = (struct attempt){.device = device,
                                .job = queued_from_row(job),
                                .started_at = clock_wall_us(),
                                .id = id_new(),
                                .end = -1,
                                .must_start = true,
                                .kind = names_find(kind_names, json_member_text(job, "kind")),
                                .saved_at = clock_now(),
                                .deaths_ever = json_member_integer(job, "deaths"),
                                .deaths = suspect_deaths(scheduler, job)};
    LIST_INSERT_HEAD(&scheduler->attempts, attempt, link);
    LIST_INSERT_HEAD(&scheduler->by_seq[attempt->job.seq % ATTEMPT_BUCKETS], attempt, in_bucket);
    TAILQ_INSERT_TAIL(&device->attempts, attempt, on_device);
    device->running++;
    share_note_start(scheduler, attempt->job.owner);
    watches_tell(scheduler, attempt->job.id.text, false);
    return attempt;
}

void attempt_end(struct attempt *attempt) {
    if (attempt->ended) return;
    attempt->ended = true;
    attempt->device->running--;
    attempt->device->used_at = clock_now();
    share_note_end(attempt->device->scheduler, attempt->job.owner);
    placer_wake(attempt->device->scheduler);
}

double attempt_age(const struct attempt *attempt) {
    return fmax(0, (double)(clock_wall_us() - attempt->started_at) / 1e6);
}

const char *const run_end_names[RUN_ENDS] = {"succeeded", "failed", "cancelled"};

double run_bucket_seconds(int bucket) {
    return pow(10, bucket - 3);
}

static void run_count(struct run_counts *counts, int end, double seconds) {
    int bucket = 0;
    while (bucket + 1 < RUN_BUCKETS && seconds > run_bucket_seconds(bucket)) bucket++;
    counts->ends[end]++, counts->buckets[bucket]++, counts->seconds += seconds;
}

void attempt_drop(struct attempt *attempt) {
    struct scheduler *scheduler = attempt->device->scheduler;
    attempt_end(attempt);
    if (attempt->end >= 0) suspect_clear(attempt);
    if (attempt->end >= 0 && attempt->kind >= 0)
        run_count(&scheduler->counts[attempt->kind], attempt->end, attempt_age(attempt));
    LIST_REMOVE(attempt, link);
    LIST_REMOVE(attempt, in_bucket);
    TAILQ_REMOVE(&attempt->device->attempts, attempt, on_device);
    /* Anything but a success may have failed other jobs too. */
    bool succeeded = attempt->end == RUN_SUCCEEDED;
    if (succeeded) json_object_del(scheduler->ailments, attempt->device->name);
    watches_tell(scheduler, succeeded ? attempt->job.id.text : NULL, true);
    if (succeeded && attempt->job.batch.text[0]) watches_tell(scheduler, attempt->job.batch.text, true);
    scheduler->has_backlog |= !attempt->is_settled;
    placer_wake(scheduler);
    pthread_cond_broadcast(&scheduler->settled);
    if (attempt->shared_files) shared_files_release(attempt);
    json_decref(attempt->progress);
    scheduler->outcome_bytes -= attempt->outcome_bytes;
    frame_release(&attempt->outcome);
    free(attempt);
}

void attempt_ask_to_save(struct attempt *attempt, double seconds) {
    attempt->must_checkpoint = true;
    attempt->checkpoints_before = attempt->checkpoints;
    attempt->saved_by = clock_now() + seconds;
    pthread_cond_signal(&attempt->device->wake);
}

bool attempt_is_saving(const struct attempt *attempt) {
    return attempt->checkpoints == attempt->checkpoints_before && clock_now() < attempt->saved_by;
}

bool attempt_is_giving_way(const struct attempt *attempt) {
    return attempt->saved_by > 0 && clock_now() < attempt->saved_by + YIELD_SAVING_SECONDS;
}
