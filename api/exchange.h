/* One request and its reply. A handler sets a reply, or returns an error, which is sent as problem+json. */
#pragma once

#include <microhttpd.h>

#include "api/buffer.h"
#include "api/server.h"
#include "db/spool.h"
#include "src/base/array.h"

enum { CAPTURES_MAX = 3, CAPTURE_TEXT_MAX = 160 };
#define EXCHANGE_CHECK_SECONDS 0.25

/* Every route's query parameters; each route's table names those that it takes. */
struct query {
    double wait, vmin, vmax;
    int64_t limit; /* -1 for none */
    int64_t offset, after, size, thin;
    choice status, kind;
    bool partial, saved, extremes, dry_run;
    const char *batch, *index, *owner;
};

/* A reply that is made while it is sent. */
struct stream {
    /* Adds the next piece to x->out; one of about STREAM_PIECE_BYTES stays in memory. What it claims of the
     * shared memory is released after each piece. */
    enum status (*write)(struct exchange *x, void *state, bool *is_done);
    void (*release)(void *state);
    void *state;
    bool is_done;
    int64_t sent; /* of x->out */
};
enum { STREAM_PIECE_BYTES = BUFFER_MEMORY_BYTES / 2 };

struct exchange {
    struct server *server;
    struct MHD_Connection *connection;
    const struct route *route;
    struct client *client;
    struct identity identity;
    double token_checked_at;                       /* 0 without a token */
    const char *owner;                             /* of what it makes */
    const char *scope;                             /* whose things it sees; NULL for everybody's */
    char captures[CAPTURES_MAX][CAPTURE_TEXT_MAX]; /* what stood for the route's {names} */
    struct query query;
    json_t *query_json; /* as given, and with defaults */

    struct spool *body; /* at most one of these two */
    struct form *form;
    int64_t body_bytes;

    struct claim claims[PLACE_SIZES];
    double checked_at; /* by exchange_check; at first, when the body had come */

    struct error err;
    enum status refusal; /* known before the body has ended */
    char allowed[64];    /* methods, for a 405 */
    unsigned http_status;
    struct MHD_Response *response;
    struct buffer out; /* the reply's body, or a piece of it */
    struct stream stream;
    bool is_watched; /* whether the reply is a file, which `revocation` watches while it is sent */
    LIST_ENTRY(exchange) watched;
};

typedef enum status handler(struct exchange *x);

enum body { BODY_NONE, BODY_REQUEST, BODY_FILE };

struct route {
    const char *method, *path;
    handler *handle;
    const struct field *query;
    const char *reply; /* the name of its schema, or a media type; NULL for no content */
    const char *summary;
    enum body body;
    bool is_open; /* to anybody */
};
extern const struct route routes[]; /* ended by one with no path */

/* Sets the route, its captures and its query. */
MUST_USE enum status route_find(struct exchange *x, const char *method, const char *path);

/* Sets the owner and the scope, or refuses the request. */
MUST_USE enum status access_check(struct exchange *x);
/* Refuses a request that has outlasted its token. */
MUST_USE enum status access_renew(struct exchange *x);
bool address_is_loopback(const struct sockaddr *address);

const char *exchange_header(const struct exchange *x, const char *name);
bool exchange_client_has_left(const struct exchange *x);
/* For long work to call often: fails from when the client has left, its token is revoked or the daemon stops.
 */
MUST_USE enum status exchange_check(struct exchange *x);
/* Resets the connection, so that no client or proxy takes a part of the reply for the whole. Returns what a
 * content reader then should. */
ssize_t exchange_break(const struct exchange *x);
void exchange_drop_body(struct exchange *x);

/* Each takes over the response or the reference that it is given; NULL counts as out of memory. */
MUST_USE enum status reply_with(struct exchange *x, unsigned http_status, const char *type,
                                struct MHD_Response *response);
MUST_USE enum status reply_json(struct exchange *x, unsigned http_status, json_t *body);
MUST_USE enum status reply_no_content(struct exchange *x);
/* With what x->out holds. */
MUST_USE enum status reply_buffer(struct exchange *x, unsigned http_status, const char *type);
/* With what x->out holds, and then the stream, whose state it takes over. The first piece is made at once. */
MUST_USE enum status reply_stream(struct exchange *x, unsigned http_status, const char *type,
                                  struct stream stream);
/* Releases the reply, whether or not it has been sent. */
void reply_discard(struct exchange *x);
void reply_header(struct exchange *x, const char *name, const char *format, ...) PRINTF_LIKE(3);
void reply_problem(struct exchange *x, enum status status);

/* Rows were read with a limit one above the query's. Replies {member: [...], "next": cursor or null}. */
MUST_USE enum status reply_page(struct exchange *x, const char *member, const json_t *rows,
                                json_t *(*view)(const json_t *row, const void *context), const void *context);
/* RFC 3339 from a row's microseconds, or null. */
json_t *time_view(const json_t *row, const char *column);

handler handle_health, handle_readiness, handle_kinds, handle_devices, handle_usage, handle_metrics,
    handle_openapi;
handler handle_submit, handle_jobs, handle_events, handle_output, handle_checkpoint, handle_batch_csv;
handler handle_show, handle_cancel, handle_delete; /* of a job or a batch */
handler handle_upload, handle_dataset, handle_datasets, handle_dataset_delete, handle_file;
handler handle_dashboard, handle_dashboard_file;
