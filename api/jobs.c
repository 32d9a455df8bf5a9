#include "api/jobs.h"

#include <string.h>
#include <sys/param.h>

#include "src/base/clock.h"
#include "src/base/json.h"

#define HANG_UP_CHECK_SECONDS 1.0

struct selection selection_of(const struct exchange *x) {
    return (struct selection){x->scope, x->captures[0], strstr(x->route->path, "/batches/") != NULL};
}

/* A job's view says whether it has ended. A batch's is costly, so that is asked apart. */
static enum status end_look_for(struct exchange *x, const struct selection *selection, bool expects_so,
                                bool *has_ended, json_t **view) {
    bool finished = expects_so && !selection->is_batch;
    if (!finished) TRY(jobs_are_finished(x->server->db, selection, &finished, &x->err));
    *has_ended = finished;
    if (!finished || selection->is_batch) return OK;
    TRY(job_view_read(x, selection->owner, selection->id, view));
    *has_ended = json_member_text(*view, "finished_at");
    if (*has_ended) return OK;
    json_decref(*view);
    *view = NULL;
    memory_release(x);
    return OK;
}

enum status selection_await(struct exchange *x, const struct selection *selection, json_t **view) {
    SCOPED(watch_end) struct watch watch = {.topic = selection->id};
    watch_begin(x->server->scheduler, &watch);
    double deadline = clock_now() + x->query.wait;
    *view = NULL;
    for (enum watch_result news = WATCH_QUIET; news != WATCH_STOPPING && clock_now() < deadline;) {
        bool has_ended;
        TRY(end_look_for(x, selection, news == WATCH_NEWS, &has_ended, view));
        if (has_ended) return OK;
        news = watch_await(&watch, MIN(deadline, clock_now() + HANG_UP_CHECK_SECONDS));
        TRY(access_renew(x));
        if (news == WATCH_QUIET && exchange_client_has_left(x)) break;
    }
    return OK;
}

enum status reply_selection(struct exchange *x, unsigned http_status, const struct selection *selection) {
    json_t *view;
    TRY(selection_await(x, selection, &view));
    if (selection->is_batch) return reply_batch(x, http_status, selection);
    if (!view) TRY(job_view_read(x, selection->owner, selection->id, &view));
    return reply_json(x, http_status, view);
}

enum status handle_show(struct exchange *x) {
    struct selection selection = selection_of(x);
    return reply_selection(x, MHD_HTTP_OK, &selection);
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
