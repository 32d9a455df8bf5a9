#pragma once

#include "api/exchange.h"
#include "db/jobs.h"

enum { JOB_QUEUED, JOB_RUNNING, JOB_SUCCEEDED, JOB_FAILED, JOB_CANCELLED, JOB_STATUS_COUNT };
extern const char *const job_statuses[JOB_STATUS_COUNT + 1];

/* A job as clients see it, from its row and from scheduler_running. */
json_t *job_view(const json_t *row, const void *running);
json_t *request_view(json_t *request, json_t *defaults);

MUST_USE enum status job_view_read(struct server *server, const char *owner, const char *id, json_t **view,
                                   struct error *err);

/* With the page of its jobs that the query asks for. */
MUST_USE enum status batch_view_read(struct exchange *x, const struct selection *batch, json_t **view);

/* What the route's path names. */
struct selection selection_of(const struct exchange *x);

/* Waits for its end, for as long as the query asks, and gives its view. */
MUST_USE enum status selection_await(struct exchange *x, const struct selection *selection, json_t **view);

/* Waits, then replies with the view. */
MUST_USE enum status reply_selection(struct exchange *x, unsigned http_status,
                                     const struct selection *selection);
