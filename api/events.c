/* Server-sent events for one job: `status` with the whole job when its status changes, `progress` in between,
 * and a comment as a heartbeat. The stream ends with the job. */
#include "api/jobs.h"

#include <stdlib.h>
#include <sys/param.h>

#include "src/base/clock.h"
#include "src/base/json.h"

#define HEARTBEAT_SECONDS 5.0
#define TOKEN_CHECK_SECONDS 1.0

struct events {
    struct watch watch;
    json_t *told; /* the "status" and "progress" that the client last saw; NULL at first */
    double spoke_at;
};

static void events_free(void *state) {
    struct events *events = state;
    watch_end(&events->watch);
    json_decref(events->told);
    free(events);
}

static void event_write(struct buffer *out, const char *name, const json_t *data) {
    buffer_add_text(out, "event: ");
    buffer_add_text(out, name);
    buffer_add_text(out, "\ndata: ");
    buffer_add_json(out, data, 0);
    buffer_add_text(out, "\n\n");
}

static bool differ(const json_t *a, const json_t *b, const char *key) {
    return !json_equal(json_object_get(a, key), json_object_get(b, key));
}

static enum status news_write(struct exchange *x, struct events *events, bool *has_ended) {
    json_auto_t *job = NULL;
    TRY(job_view_read(x, x->scope, x->captures[0], &job));
    if (differ(job, events->told, "status"))
        event_write(&x->out, "status", job);
    else if (differ(job, events->told, "progress"))
        event_write(&x->out, "progress", json_object_get(job, "progress"));
    else if (clock_now() - events->spoke_at >= HEARTBEAT_SECONDS)
        buffer_add_text(&x->out, ": heartbeat\n\n");
    if (x->out.size > 0) events->spoke_at = clock_now();
    json_decref(events->told);
    events->told = json_pack("{sO sO}", "status", json_object_get(job, "status"), "progress",
                             json_object_get(job, "progress"));
    *has_ended = json_member_text(job, "finished_at");
    return OK;
}

/* False if the stream is to end. */
static bool news_await(struct exchange *x, struct events *events) {
    double heartbeat = events->spoke_at + HEARTBEAT_SECONDS;
    for (;;) {
        enum watch_result news =
            watch_await(&events->watch, MIN(heartbeat, clock_now() + TOKEN_CHECK_SECONDS));
        if (news == WATCH_STOPPING || access_renew(x) != OK) return false;
        if (news == WATCH_NEWS || clock_now() >= heartbeat) return true;
    }
}

static enum status events_write(struct exchange *x, void *state, bool *is_done) {
    struct events *events = state;
    if (!events->told) return news_write(x, events, is_done);
    /* A job that has been deleted ends the stream too. */
    if (!news_await(x, events) || news_write(x, events, is_done) != OK) *is_done = true;
    return OK;
}

enum status handle_events(struct exchange *x) {
    struct events *events = malloc(sizeof *events);
    if (!events) return fail_memory(&x->err);
    *events = (struct events){.watch = {.topic = x->captures[0], .follows_progress = true}};
    watch_begin(x->server->scheduler, &events->watch);
    TRY(reply_stream(x, MHD_HTTP_OK, "text/event-stream",
                     (struct stream){.write = events_write, .release = events_free, .state = events}));
    reply_header(x, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache");
    /* Otherwise nginx holds events back until its buffer is full. */
    reply_header(x, "X-Accel-Buffering", "no");
    return OK;
}
