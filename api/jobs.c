#include "api/jobs.h"

#include <sys/param.h>

#include "db/jobs.h"
#include "src/base/clock.h"
#include "src/kinds/kind.h"

#define HANG_UP_CHECK_SECONDS 1.0

static enum status job_await(struct exchange *x, const char *id) {
    SCOPED(watch_end) struct watch watch = {.topic = id};
    watch_begin(x->server->scheduler, &watch);
    double deadline = clock_now() + x->query.wait;
    for (enum watch_result news = WATCH_NEWS; news != WATCH_STOPPING && clock_now() < deadline;
         news = watch_await(&watch, MIN(deadline, clock_now() + HANG_UP_CHECK_SECONDS))) {
        bool finished;
        TRY(jobs_is_finished(x->server->db, x->owner, id, &finished, &x->err));
        if (finished || (news == WATCH_QUIET && exchange_client_has_left(x))) break;
    }
    return OK;
}

enum status reply_job(struct exchange *x, unsigned http_status, const char *id) {
    if (x->query.wait > 0) TRY(job_await(x, id));
    json_auto_t *running = scheduler_running(x->server->scheduler);
    json_auto_t *row = NULL;
    TRY(jobs_get(x->server->db, x->owner, id, &row, &x->err));
    return reply_json(x, http_status, job_view(row, running));
}

enum status handle_job(struct exchange *x) {
    return reply_job(x, MHD_HTTP_OK, x->captures[0]);
}

enum status handle_jobs(struct exchange *x) {
    const struct query *query = &x->query;
    json_auto_t *running = scheduler_running(x->server->scheduler);
    struct job_filter filter = {.owner = x->owner,
                                .kind = query->kind < 0 ? NULL : kind_names[query->kind],
                                .status = query->status < 0 ? NULL : job_statuses[query->status],
                                .running = running,
                                .before = query->after,
                                .limit = query->limit + 1};
    json_auto_t *rows = NULL;
    TRY(jobs_list(x->server->db, &filter, &rows, &x->err));
    return reply_page(x, "jobs", rows, job_view, running);
}

enum status handle_job_cancel(struct exchange *x) {
    TRY(jobs_cancel(x->server->db, x->owner, x->captures[0], &x->err));
    scheduler_withdraw(x->server->scheduler, x->captures[0]);
    return handle_job(x);
}

enum status handle_job_delete(struct exchange *x) {
    TRY(jobs_delete(x->server->db, x->owner, x->captures[0], &x->err));
    scheduler_withdraw(x->server->scheduler, x->captures[0]);
    return reply_no_content(x);
}
