/* Drives an exchange through libmicrohttpd's calls: one for the headers, one for each piece of body, and a
 * last one. */
#include "api/exchange.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "api/form.h"
#include "src/base/file.h"

#define UPLOAD_MAX (INT64_C(256) << 30)

enum {
    CONNECTIONS_MAX = 1000,
    CONNECTION_BYTES = 256 << 10, /* uploads are twice as fast as with the default 32 KiB */
    IDLE_SECONDS = 120,
    /* Many clients see no reply until they have sent everything, so this much of a refused body is read and
       dropped. */
    DISCARD_MAX = 64 << 20,
};

const char *exchange_header(const struct exchange *x, const char *name) {
    return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

bool exchange_client_has_left(const struct exchange *x) {
    struct pollfd socket = {
        MHD_get_connection_info(x->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd, POLLRDHUP, 0};
    return poll(&socket, 1, 0) > 0;
}

void exchange_drop_body(struct exchange *x) {
    spool_close(&x->body);
    form_close(&x->form);
}

static enum status length_check(struct exchange *x, int64_t bytes) {
    bool is_json = x->route->body == BODY_REQUEST && !x->form;
    int64_t limit = is_json ? JSON_BODY_MAX : UPLOAD_MAX;
    if (bytes <= limit) return OK;
    return fail(&x->err, ERR_TOO_LARGE, "the body is over the limit of %lld bytes%s", (long long)limit,
                is_json ? " for JSON; send large arrays as files" : "");
}

static int64_t stated_length(const struct exchange *x) {
    const char *length = exchange_header(x, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return length ? strtoll(length, NULL, 10) : 0;
}

static enum status exchange_begin(struct exchange *x, const char *method, const char *path) {
    if (exchange_header(x, MHD_HTTP_HEADER_TRANSFER_ENCODING) &&
        exchange_header(x, MHD_HTTP_HEADER_CONTENT_LENGTH))
        return fail(&x->err, ERR_UNREADABLE, "send Transfer-Encoding or Content-Length, not both");
    /* A stranger learns nothing, not even which routes exist. */
    enum status routed = route_find(x, method, path);
    if (!x->route || !x->route->is_open) TRY(access_check(x));
    TRY(routed);
    if (x->route->body == BODY_NONE) return OK;
    TRY(form_open(x));
    /* Stored as it is, a form would be a file that nothing can read. */
    if (x->form && x->route->body == BODY_FILE)
        return fail(&x->err, ERR_UNREADABLE,
                    "the body must be the file itself, not a form; send it with curl --data-binary @FILE");
    TRY(length_check(x, stated_length(x)));
    return x->form ? OK : spool_open(&x->body, &x->err);
}

static enum status body_take(struct exchange *x, const char *bytes, size_t size) {
    TRY(length_check(x, x->body_bytes));
    return x->form ? form_add(x->form, bytes, size) : spool_add(x->body, bytes, size, &x->err);
}

static enum MHD_Result exchange_finish(struct exchange *x) {
    enum status status = x->refusal ? x->refusal : x->route->handle(x);
    exchange_drop_body(x);
    if (status != OK) reply_problem(x, status);
    return x->response ? MHD_queue_response(x->connection, x->http_status, x->response) : MHD_NO;
}

static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *bytes, size_t *size,
                                  void **state) {
    (void)version;
    struct exchange *x = *state;
    if (!x) {
        x = *state = calloc(1, sizeof *x);
        if (!x) return MHD_NO;
        x->server = server;
        x->connection = connection;
        x->refusal = exchange_begin(x, method, path);
        /* A reply in this first call closes the connection, and spares the client its upload. */
        bool is_better_now =
            exchange_header(x, MHD_HTTP_HEADER_EXPECT) || stated_length(x) > DISCARD_MAX ||
            (exchange_header(x, MHD_HTTP_HEADER_TRANSFER_ENCODING) && x->refusal == ERR_UNREADABLE);
        return x->refusal && is_better_now ? exchange_finish(x) : MHD_YES;
    }
    if (*size == 0) return exchange_finish(x);
    x->body_bytes += (int64_t)*size;
    bool is_wanted = !x->refusal && x->route->body != BODY_NONE;
    if (is_wanted && (x->refusal = body_take(x, bytes, *size)) != OK) {
        exchange_drop_body(x);
        x->body_bytes = 0;
    }
    *size = 0;
    return is_wanted || x->body_bytes <= DISCARD_MAX ? MHD_YES : MHD_NO;
}

static void on_completed(void *server, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode why) {
    (void)server, (void)connection, (void)why;
    struct exchange *x = *state;
    if (!x) return;
    exchange_drop_body(x);
    json_decref(x->query_json);
    if (x->response) MHD_destroy_response(x->response);
    free(x);
    *state = NULL;
}

/* Each connection has room to remember who is at its other end. */
static void on_connection(void *server, struct MHD_Connection *connection, void **peer,
                          enum MHD_ConnectionNotificationCode event) {
    (void)server, (void)connection;
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *peer = calloc(1, sizeof(bool));
    else
        free(*peer);
}

enum status server_start(struct server *server, struct error *err) {
    server->http = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_POLL | MHD_USE_ITC, 0, NULL,
        NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET, server->socket, MHD_OPTION_NOTIFY_COMPLETED,
        on_completed, NULL, MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)CONNECTIONS_MAX, MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (!server->http) return fail(err, ERR_INTERNAL, "cannot start the HTTP service");
    server->socket = -1; /* the library closes it */
    return OK;
}

void server_stop(struct server *server) {
    if (server->http) MHD_stop_daemon(server->http);
    file_close(&server->socket);
}
