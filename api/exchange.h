/* One request and its reply. A handler sets a reply, or returns an error, which is sent as problem+json. */
#pragma once

#include <microhttpd.h>

#include "api/server.h"
#include "db/spool.h"
#include "src/base/array.h"

enum { CAPTURES_MAX = 3, CAPTURE_TEXT_MAX = 160 };

/* Every route's query parameters; each route's table names those that it takes. */
struct query {
    double wait, vmin, vmax;
    int64_t limit; /* -1 for none */
    int64_t offset, after, size, thin;
    choice status, kind;
    bool partial, saved, extremes, dry_run;
    const char *batch, *index, *owner;
};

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

    struct error err;
    enum status refusal; /* known before the body has ended */
    char allowed[64];    /* methods, for a 405 */
    unsigned http_status;
    struct MHD_Response *response;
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
void exchange_drop_body(struct exchange *x);

/* Each takes over the response or the reference that it is given; NULL counts as out of memory. */
MUST_USE enum status reply_with(struct exchange *x, unsigned http_status, const char *type,
                                struct MHD_Response *response);
MUST_USE enum status reply_json(struct exchange *x, unsigned http_status, json_t *body);
MUST_USE enum status reply_no_content(struct exchange *x);
/* On the scale that the query asks for. */
MUST_USE enum status reply_png(struct exchange *x, const struct array *array);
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
