#pragma once

#include "api/exchange.h"

extern const char *const job_statuses[];

/* A job as clients see it, from its row and from scheduler_running. */
json_t *job_view(const json_t *row, const void *running);

/* Replies with the job, after waiting for it as long as the query asks. */
MUST_USE enum status reply_job(struct exchange *x, unsigned http_status, const char *id);
