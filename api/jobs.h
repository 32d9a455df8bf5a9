#pragma once

#include "api/exchange.h"
#include "db/jobs.h"

enum { JOB_QUEUED, JOB_RUNNING, JOB_SUCCEEDED, JOB_FAILED, JOB_CANCELLED, JOB_STATUS_COUNT };
extern const char *const job_statuses[JOB_STATUS_COUNT + 1];

/* A job as clients see it, from its row and from scheduler_running. */
json_t *job_view(const json_t *row, const json_t *running);
/* From a brief row, what a batch's table needs of that view. */
json_t *job_summary(const json_t *row, const json_t *running);
json_t *request_view(json_t *request, json_t *defaults);

/* It claims the memory that the view takes. */
MUST_USE enum status job_view_read(struct exchange *x, const char *owner, const char *id, json_t **view);

/* A batch's "id", "status" and "counts"; and "older", if the query has a limit. */
MUST_USE enum status batch_summary_read(struct exchange *x, const struct selection *batch, json_t **summary);

/* Goes through a list of jobs or a batch, a few at a time. */
struct job_walk {
    struct job_filter filter;
    char batch[CAPTURE_TEXT_MAX]; /* of a whole batch: what the filter points to */
    struct db *holding;           /* where that is kept from expiring */
    bool is_brief;
    /* Gets each job's row, and returns whether this step should go on. */
    bool (*visit)(struct exchange *x, void *context, const json_t *row, const json_t *running);
    void *context;
    int64_t wanted; /* the memory for the next job */
    bool is_at_end;
};
/* Sets the filter to all the jobs of a batch, which does not expire until the walk is closed. */
void job_walk_over_batch(struct exchange *x, struct job_walk *walk, const struct selection *batch);
void job_walk_rewind(struct job_walk *walk);
void job_walk_close(struct job_walk *walk);
/* It claims the memory that it needs. A step may visit no job, and the next one then does. */
MUST_USE enum status job_walk_step(struct exchange *x, struct job_walk *walk);

/* With the page of its jobs that the query asks for. */
MUST_USE enum status reply_batch(struct exchange *x, unsigned http_status, const struct selection *batch);

/* What the route's path names. */
struct selection selection_of(const struct exchange *x);

/* Waits for its end, for as long as the query asks. If it reads an ended job's view on the way, it gives
 * that, and otherwise NULL. */
MUST_USE enum status selection_await(struct exchange *x, const struct selection *selection, json_t **view);

/* Waits, then replies with the view. */
MUST_USE enum status reply_selection(struct exchange *x, unsigned http_status,
                                     const struct selection *selection);
