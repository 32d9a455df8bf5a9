/* Drives an exchange through libmicrohttpd's calls: one for the headers, one for each piece of body, and a
 * last one. */
#include "api/exchange.h"

#include <stdlib.h>
#include <string.h>

#include "api/form.h"
#include "api/tls.h"
#include "src/base/clock.h"
#include "src/base/file.h"

#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

enum {
    CONNECTIONS_SPARE = 4096,     /* for those that have been ended, and are on their way out */
    CONNECTION_BYTES = 256 << 10, /* uploads are twice as fast as with the default 32 KiB */
    /* The library clears all those bytes to reuse a connection, so in a crowd each is used only once. */
    KEPT_CONNECTIONS_MAX = 200,
    IDLE_SECONDS = 120,
    /* Many clients see no reply until they have sent everything, so this much of a refused body is read and
       dropped. */
    DISCARD_MAX = 64 << 20,
};

void exchange_drop_body(struct exchange *x) {
    spool_close(&x->body);
    form_close(&x->form);
}

static enum status length_check(struct exchange *x, int64_t bytes) {
    bool is_json = x->route->body == BODY_REQUEST && !x->form;
    int64_t limit = is_json ? JSON_BODY_MAX : x->server->settings->upload_mib << 20;
    /* The exact count comes when it is stored: a retry adds nothing, and lists may shrink. */
    if (bytes <= limit) return is_json ? OK : storage_check(&x->server->settings->quotas, bytes, &x->err);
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
    if (!x->client) return fail_memory(&x->err);
    /* A stranger learns nothing, not even which routes exist. */
    enum status routed = route_find(x, method, path);
    if (!x->route || !x->route->is_open) TRY(access_check(x));
    TRY(routed);
    if (x->route->body == BODY_NONE) return OK;
    TRY(db_room_check(x->server->db, &x->err));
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
    enum status status = x->refusal ? x->refusal : access_renew(x);
    x->checked_at = clock_now();
    if (status == OK) status = x->route->handle(x);
    exchange_drop_body(x);
    memory_release(x);
    if (status != OK) reply_problem(x, status);
    if (x->is_watched) revocation_watch(&x->server->revocation, x);
    if (x->response && connections_count(&x->server->connections) > KEPT_CONNECTIONS_MAX)
        reply_header(x, MHD_HTTP_HEADER_CONNECTION, "close");
    x->server->replies[x->http_status]++;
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
        x->client = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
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
    if (x->is_watched) revocation_forget(&x->server->revocation, x);
    exchange_drop_body(x);
    if (x->client) client_rest(&x->server->connections, x->client);
    json_decref(x->query_json);
    reply_discard(x);
    free(x);
    *state = NULL;
}

static void on_connection(void *server, struct MHD_Connection *connection, void **client,
                          enum MHD_ConnectionNotificationCode event) {
    struct connections *connections = &((struct server *)server)->connections;
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *client = client_arrive(
            connections, MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    else
        client_leave(connections, *client);
}

enum status server_start(struct server *server, struct error *err) {
    const struct settings *settings = server->settings;
    struct MHD_OptionItem tls[] = {{MHD_OPTION_HTTPS_CERT_CALLBACK2, 0, (void *)certificate_present},
                                   {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
                                   {MHD_OPTION_END}};
    connections_open(&server->connections, settings->connections_max);
    memory_open(&server->memory);
    TRY(revocation_start(&server->revocation, err));
    server->http = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_POLL | MHD_USE_ITC |
            (settings->tls_certificate ? MHD_USE_TLS : 0),
        0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET, server->socket,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL, MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)settings->connections_max + CONNECTIONS_SPARE,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)IDLE_SECONDS, MHD_OPTION_ARRAY, settings->tls_certificate ? tls : tls + COUNT_OF(tls) - 1,
        MHD_OPTION_END);
    return server->http ? OK : fail(err, ERR_INTERNAL, "cannot start the HTTP service");
}

void server_stop(struct server *server) {
    server->is_stopping = true;
    /* Left with the socket, the library would shut it down, and systemd could not go on listening. */
    if (server->http && MHD_quiesce_daemon(server->http) < 0) server->socket = -1;
    if (server->http) MHD_stop_daemon(server->http);
    revocation_stop(&server->revocation);
    connections_close(&server->connections);
    file_close(&server->socket);
}
