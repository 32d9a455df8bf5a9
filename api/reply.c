#include "api/exchange.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/clock.h"
#include "src/base/json.h"
#include "src/base/log.h"

const char *exchange_header(const struct exchange *x, const char *name) {
    return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

bool exchange_client_has_left(const struct exchange *x) {
    return poll(&(struct pollfd){.fd = x->client->socket, .events = POLLRDHUP}, 1, 0) > 0;
}

/* Quick work is not checked, so a client that closes its side once it has sent a job still gets it queued. */
enum status exchange_check(struct exchange *x) {
    double now = clock_now();
    if (now - x->checked_at < EXCHANGE_CHECK_SECONDS) return OK;
    if (x->server->is_stopping) return fail(&x->err, ERR_UNAVAILABLE, "the daemon is stopping; try again");
    if (exchange_client_has_left(x))
        return fail(&x->err, ERR_UNAVAILABLE, "the client closed the connection");
    TRY(access_renew(x));
    x->checked_at = now;
    return OK;
}

ssize_t exchange_break(const struct exchange *x) {
    /* This is how Linux resets a connection and keeps its descriptor, which the library closes. */
    if (connect(x->client->socket, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) != 0)
        shutdown(x->client->socket, SHUT_RDWR);
    return MHD_CONTENT_READER_END_WITH_ERROR;
}

enum status reply_with(struct exchange *x, unsigned http_status, const char *type,
                       struct MHD_Response *response) {
    if (x->response) MHD_destroy_response(x->response);
    x->response = response;
    x->http_status = http_status;
    if (!response) return fail_memory(&x->err);
    if (type) MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    return OK;
}

static enum status reply_json_as(struct exchange *x, unsigned http_status, const char *type, json_t *body) {
    reply_discard(x);
    x->http_status = http_status;
    buffer_add_json(&x->out, body, 0);
    json_decref(body);
    buffer_add_text(&x->out, "\n"); /* so that a shell's prompt starts on its own line */
    return reply_buffer(x, http_status, type);
}

enum status reply_json(struct exchange *x, unsigned http_status, json_t *body) {
    return reply_json_as(x, http_status, "application/json", body);
}

enum status reply_no_content(struct exchange *x) {
    return reply_with(x, MHD_HTTP_NO_CONTENT, NULL,
                      MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT));
}

void reply_header(struct exchange *x, const char *name, const char *format, ...) {
    char value[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    MHD_add_response_header(x->response, name, value);
}

void reply_problem(struct exchange *x, enum status status) {
    unsigned http_status = status_http(status);
    if (status == ERR_INTERNAL || status == ERR_DISK_FULL) log_problem("%s", x->err.detail);
    json_t *problem = json_pack("{ss ss si}", "type", "about:blank", "title",
                                MHD_get_reason_phrase_for(http_status), "status", (int)http_status);
    json_object_update_new(problem, error_to_json(&x->err));
    if (reply_json_as(x, http_status, "application/problem+json", problem) != OK) return;
    if (status == ERR_METHOD) reply_header(x, MHD_HTTP_HEADER_ALLOW, "%s", x->allowed);
    if (status == ERR_BUSY) reply_header(x, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    if (status == ERR_UNAUTHORIZED) reply_header(x, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
}

enum status reply_page(struct exchange *x, const char *member, const json_t *rows,
                       json_t *(*view)(const json_t *row, const void *context), const void *context) {
    size_t limit = (size_t)x->query.limit;
    json_t *items = json_array();
    for (size_t k = 0; k < json_array_size(rows) && k < limit; k++)
        json_array_append_new(items, view(json_array_get(rows, k), context));
    json_t *next =
        json_array_size(rows) > limit
            ? json_sprintf("%lld", (long long)json_member_integer(json_array_get(rows, limit - 1), "seq"))
            : json_null();
    return reply_json(x, MHD_HTTP_OK, json_pack("{so so}", member, items, "next", next));
}

json_t *time_view(const json_t *row, const char *column) {
    if (!json_object_get(row, column)) return json_null();
    char text[CLOCK_TEXT_MAX];
    clock_format(json_member_integer(row, column), text);
    return json_string(text);
}
