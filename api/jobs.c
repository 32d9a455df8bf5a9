#include "api/jobs.h"

#include <string.h>
#include <sys/param.h>

#include "src/base/clock.h"
#include "src/kinds/kind.h"

#define HANG_UP_CHECK_SECONDS 1.0

struct selection selection_of(const struct exchange *x) {
    return (struct selection){x->owner, x->captures[0], strstr(x->route->path, "/batches/") != NULL};
}

enum status selection_await(struct exchange *x, const struct selection *selection) {
    if (x->query.wait == 0) return OK;
    SCOPED(watch_end) struct watch watch = {.topic = selection->id};
    watch_begin(x->server->scheduler, &watch);
    double deadline = clock_now() + x->query.wait;
    for (enum watch_result news = WATCH_NEWS; news != WATCH_STOPPING && clock_now() < deadline;
         news = watch_await(&watch, MIN(deadline, clock_now() + HANG_UP_CHECK_SECONDS))) {
        bool finished;
        TRY(jobs_are_finished(x->server->db, selection, &finished, &x->err));
        if (finished || (news == WATCH_QUIET && exchange_client_has_left(x))) break;
    }
    return OK;
}

enum status reply_selection(struct exchange *x, unsigned http_status, const struct selection *selection) {
    json_t *view = NULL;
    TRY(selection_await(x, selection));
    TRY(selection_view(x->server, selection, &view, &x->err));
    return reply_json(x, http_status, view);
}

enum status handle_show(struct exchange *x) {
    struct selection selection = selection_of(x);
    return reply_selection(x, MHD_HTTP_OK, &selection);
}

enum status handle_jobs(struct exchange *x) {
    const struct query *query = &x->query;
    json_auto_t *running = scheduler_running(x->server->scheduler);
    struct job_filter filter = {.owner = x->owner,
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
