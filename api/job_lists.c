/* Replies with many jobs. They are read and sent a few at a time, so their number costs no memory. */
#include "api/jobs.h"

#include <stdio.h>
#include <stdlib.h>

#include "db/expiry.h"
#include "src/base/json.h"
#include "src/kinds/kind.h"

struct walk_step {
    struct exchange *x;
    struct job_walk *walk;
    const json_t *running;
};

static bool step_visit(void *context, json_t *row) {
    const struct walk_step *step = context;
    step->walk->filter.cursor = json_member_integer(row, "seq");
    return step->walk->visit(step->x, step->walk->context, row, step->running);
}

void job_walk_over_batch(struct exchange *x, struct job_walk *walk, const struct selection *batch) {
    snprintf(walk->batch, sizeof walk->batch, "%s", batch->id);
    walk->filter = (struct job_filter){.owner = batch->owner, .batch = walk->batch, .is_whole_batch = true};
    walk->holding = x->server->db;
    expiry_hold(walk->holding, walk->batch);
}

void job_walk_rewind(struct job_walk *walk) {
    walk->filter.cursor = 0;
    walk->is_at_end = false;
}

void job_walk_close(struct job_walk *walk) {
    if (walk->holding) expiry_let_go(walk->holding, walk->batch);
}

enum status job_walk_step(struct exchange *x, struct job_walk *walk) {
    TRY(memory_claim(x, walk->wanted));
    json_auto_t *running = scheduler_running(x->server->scheduler, walk->filter.batch);
    struct job_filter filter = walk->filter;
    filter.running = running;
    struct job_reader reader = {.visit = step_visit,
                                .context = &(struct walk_step){.x = x, .walk = walk, .running = running},
                                .is_brief = walk->is_brief,
                                .allowance = memory_allowance(x)};
    TRY(jobs_list(x->server->db, &filter, &reader, &x->err));
    walk->wanted = reader.wanted;
    walk->is_at_end = reader.is_at_end;
    return OK;
}

/* The member "jobs" of a reply, from its first element to the reply's end. */
struct listing {
    struct job_walk walk;
    int64_t limit, written; /* a limit of -1 is none */
};

static bool job_write(struct exchange *x, void *context, const json_t *row, const json_t *running) {
    struct listing *listing = context;
    json_auto_t *view = job_view(row, running);
    if (listing->written++ > 0) buffer_add_text(&x->out, ", ");
    buffer_add_json(&x->out, view, 0);
    return listing->written != listing->limit && x->out.size < STREAM_PIECE_BYTES;
}

static enum status listing_write(struct exchange *x, void *state, bool *is_done) {
    struct listing *listing = state;
    struct job_walk *walk = &listing->walk;
    if (listing->limit != 0) TRY(job_walk_step(x, walk));
    *is_done = walk->is_at_end || listing->written == listing->limit;
    if (!*is_done) return OK;
    buffer_add_text(&x->out, "]");
    if (!walk->filter.is_whole_batch) {
        json_auto_t *next =
            walk->is_at_end ? json_null() : json_sprintf("%lld", (long long)walk->filter.cursor);
        buffer_add_text(&x->out, ", \"next\": ");
        buffer_add_json(&x->out, next, 0);
    }
    buffer_add_text(&x->out, "}\n");
    return OK;
}

static struct listing *listing_new(int64_t limit) {
    struct listing *listing = malloc(sizeof *listing);
    if (listing)
        *listing = (struct listing){.walk = {.visit = job_write, .context = listing}, .limit = limit};
    return listing;
}

static void listing_free(void *state) {
    job_walk_close(&((struct listing *)state)->walk);
    free(state);
}

/* Takes over the listing. The reply so far is in x->out. */
static enum status reply_listing(struct exchange *x, unsigned http_status, struct listing *listing) {
    buffer_add_text(&x->out, "\"jobs\": [");
    return reply_stream(x, http_status, "application/json",
                        (struct stream){.write = listing_write, .release = listing_free, .state = listing});
}

enum status handle_jobs(struct exchange *x) {
    const struct query *query = &x->query;
    struct listing *listing = listing_new(query->limit);
    if (!listing) return fail_memory(&x->err);
    listing->walk.filter =
        (struct job_filter){.owner = x->scope,
                            .kind = query->kind < 0 ? NULL : kind_names[query->kind],
                            .status = query->status < 0 ? NULL : job_statuses[query->status],
                            .batch = query->batch,
                            .cursor = query->after};
    buffer_add_text(&x->out, "{");
    return reply_listing(x, MHD_HTTP_OK, listing);
}

/* The jobs are read after the counts, so a batch that shows as ended has only ended jobs. */
enum status reply_batch(struct exchange *x, unsigned http_status, const struct selection *batch) {
    json_auto_t *summary = NULL;
    TRY(batch_summary_read(x, batch, &summary));
    int64_t cursor = 0;
    if (x->query.offset > 0) TRY(jobs_skip(x->server->db, batch->id, x->query.offset, &cursor, &x->err));
    struct listing *listing = listing_new(x->query.limit);
    if (!listing) return fail_memory(&x->err);
    job_walk_over_batch(x, &listing->walk, batch);
    listing->walk.filter.cursor = cursor;
    buffer_add_text(&x->out, "{");
    buffer_add_json(&x->out, summary, JSON_EMBED);
    buffer_add_text(&x->out, ", ");
    return reply_listing(x, http_status, listing);
}
