#include "api/jobs.h"

#include <string.h>
#include <sys/param.h>

#include "src/base/clock.h"
#include "src/base/json.h"
#include "src/kinds/kind.h"

#define HANG_UP_CHECK_SECONDS 1.0

struct selection selection_of(const struct exchange *x) {
    return (struct selection){x->scope, x->captures[0], strstr(x->route->path, "/batches/") != NULL};
}

static enum status selection_view(struct exchange *x, const struct selection *selection, json_t **view) {
    return selection->is_batch ? batch_view_read(x, selection, view)
                               : job_view_read(x->server, selection->owner, selection->id, view, &x->err);
}

/* A job's view says whether it has ended. A batch's is costly, so that is asked apart. */
static enum status view_if_finished(struct exchange *x, const struct selection *selection, bool expects_so,
                                    json_t **view) {
    bool finished = expects_so && !selection->is_batch;
    if (!finished) TRY(jobs_are_finished(x->server->db, selection, &finished, &x->err));
    if (finished) TRY(selection_view(x, selection, view));
    if (finished && !selection->is_batch && !json_member_text(*view, "finished_at")) {
        json_decref(*view);
        *view = NULL;
    }
    return OK;
}

enum status selection_await(struct exchange *x, const struct selection *selection, json_t **view) {
    SCOPED(watch_end) struct watch watch = {.topic = selection->id};
    watch_begin(x->server->scheduler, &watch);
    double deadline = clock_now() + x->query.wait;
    *view = NULL;
    for (enum watch_result news = WATCH_QUIET; news != WATCH_STOPPING && clock_now() < deadline;) {
        TRY(view_if_finished(x, selection, news == WATCH_NEWS, view));
        if (*view) return OK;
        news = watch_await(&watch, MIN(deadline, clock_now() + HANG_UP_CHECK_SECONDS));
        TRY(access_renew(x));
        if (news == WATCH_QUIET && exchange_client_has_left(x)) break;
    }
    return selection_view(x, selection, view);
}

enum status reply_selection(struct exchange *x, unsigned http_status, const struct selection *selection) {
    json_t *view;
    TRY(selection_await(x, selection, &view));
    return reply_json(x, http_status, view);
}

enum status handle_show(struct exchange *x) {
    struct selection selection = selection_of(x);
    return reply_selection(x, MHD_HTTP_OK, &selection);
}

enum status handle_jobs(struct exchange *x) {
    const struct query *query = &x->query;
    json_auto_t *running = scheduler_running(x->server->scheduler, NULL);
    struct job_filter filter = {.owner = x->scope,
                                .kind = query->kind < 0 ? NULL : kind_names[query->kind],
                                .status = query->status < 0 ? NULL : job_statuses[query->status],
                                .batch = query->batch,
                                .running = running,
                                .before = query->after,
                                .limit = query->limit + 1};
    json_auto_t *rows = NULL;
    TRY(jobs_list(x->server->db, &filter, &rows, &x->err));
    return reply_page(x, "jobs", rows, job_view, running);
}

enum status handle_cancel(struct exchange *x) {
    struct selection selection = selection_of(x);
    TRY(jobs_cancel(x->server->db, &selection, &x->err));
    scheduler_withdraw(x->server->scheduler, selection.id);
    return handle_show(x);
}

enum status handle_delete(struct exchange *x) {
    struct selection selection = selection_of(x);
    TRY(jobs_delete(x->server->db, &selection, &x->err));
    scheduler_withdraw(x->server->scheduler, selection.id);
    return reply_no_content(x);
}
