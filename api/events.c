/* Server-sent events for one job: `status` with the whole job when its status changes, `progress` in between,
 * and a comment as a heartbeat. The stream ends with the job. */
#include "api/jobs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/json.h"

#define HEARTBEAT_SECONDS 5.0
enum { BLOCK_BYTES = 4096 };

struct event_stream {
    struct exchange *x; /* which lasts while the stream is read, but not until it is freed */
    char id[CAPTURE_TEXT_MAX];
    struct watch watch;
    json_t *told;    /* the job as the client last saw it */
    json_t *pending; /* text, of which `sent` bytes are out */
    size_t sent;
    double spoke_at;
};

static void stream_free(void *context) {
    struct event_stream *stream = context;
    watch_end(&stream->watch);
    json_decref(stream->told);
    json_decref(stream->pending);
    free(stream);
}

static void say(struct event_stream *stream, const char *event, const json_t *data) {
    SCOPED(memory_free) char *text = data ? json_dumps(data, 0) : NULL;
    json_decref(stream->pending);
    stream->pending =
        text ? json_sprintf("event: %s\ndata: %s\n\n", event, text) : json_string(": heartbeat\n\n");
    stream->sent = 0;
    stream->spoke_at = clock_now();
}

static bool differ(const json_t *a, const json_t *b, const char *key) {
    return !json_equal(json_object_get(a, key), json_object_get(b, key));
}

static enum status news_tell(struct event_stream *stream) {
    struct exchange *x = stream->x;
    json_t *job = NULL;
    TRY(access_renew(x));
    TRY(job_view_read(x->server, x->scope, stream->id, &job, &x->err));
    if (differ(job, stream->told, "status"))
        say(stream, "status", job);
    else if (differ(job, stream->told, "progress"))
        say(stream, "progress", json_object_get(job, "progress"));
    else if (clock_now() - stream->spoke_at >= HEARTBEAT_SECONDS)
        say(stream, "", NULL);
    json_decref(stream->told);
    stream->told = job;
    return OK;
}

static ssize_t stream_read(void *context, uint64_t position, char *text, size_t room) {
    (void)position;
    struct event_stream *stream = context;
    while (stream->sent == json_string_length(stream->pending)) {
        if (json_member_text(stream->told, "finished_at") ||
            watch_await(&stream->watch, stream->spoke_at + HEARTBEAT_SECONDS) == WATCH_STOPPING ||
            news_tell(stream) != OK)
            return MHD_CONTENT_READER_END_OF_STREAM;
    }
    size_t size = MIN(room, json_string_length(stream->pending) - stream->sent);
    memcpy(text, json_string_value(stream->pending) + stream->sent, size);
    stream->sent += size;
    return (ssize_t)size;
}

enum status handle_events(struct exchange *x) {
    struct event_stream *stream = calloc(1, sizeof *stream);
    if (!stream) return fail_memory(&x->err);
    *stream = (struct event_stream){.x = x, .watch = {.topic = stream->id, .follows_progress = true}};
    snprintf(stream->id, sizeof stream->id, "%s", x->captures[0]);
    watch_begin(x->server->scheduler, &stream->watch);
    enum status status = news_tell(stream);
    struct MHD_Response *response = status
                                        ? NULL
                                        : MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES,
                                                                            stream_read, stream, stream_free);
    if (!response) stream_free(stream);
    TRY(status);
    TRY(reply_with(x, MHD_HTTP_OK, "text/event-stream", response));
    reply_header(x, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache");
    return OK;
}
