/* A function that can fail returns a status. The message is written once, where the cause is known,
 * and callers pass the status up. */
#pragma once

#include <jansson.h>

/* Enumerator, the stable code that clients see, and the HTTP status of a request refused for it. */
#define STATUSES(X)                                                                                          \
    X(OK, "ok", 200)                                                                                         \
    X(ERR_UNREADABLE, "unreadable", 400)                                                                     \
    X(ERR_UNAUTHORIZED, "unauthorized", 401)                                                                 \
    X(ERR_FORBIDDEN, "forbidden", 403)                                                                       \
    X(ERR_NOT_FOUND, "not_found", 404)                                                                       \
    X(ERR_METHOD, "method_not_allowed", 405)                                                                 \
    X(ERR_CONFLICT, "conflict", 409)                                                                         \
    X(ERR_TOO_LARGE, "too_large", 413)                                                                       \
    X(ERR_QUOTA, "quota_exceeded", 413)                                                                      \
    X(ERR_RANGE, "range_not_satisfiable", 416)                                                               \
    X(ERR_INVALID, "invalid_input", 422)                                                                     \
    X(ERR_BUSY, "too_many_requests", 429)                                                                    \
    X(ERR_INTERNAL, "internal", 500)                                                                         \
    X(ERR_UNAVAILABLE, "unavailable", 503)                                                                   \
    X(ERR_DISK_FULL, "disk_full", 507)                                                                       \
    X(ERR_MEMORY, "out_of_memory", 503)                                                                      \
    X(ERR_DEFERRED, "deferred", 500)                                                                         \
    X(ERR_DEVICE, "device_error", 500)                                                                       \
    X(ERR_CRASHED, "worker_crashed", 500)                                                                    \
    X(ERR_CANCELLED, "cancelled", 500)                                                                       \
    X(ERR_DEPENDENCY, "dependency_failed", 500)                                                              \
    X(ERR_TIMEOUT, "timeout", 500)                                                                           \
    X(ERR_NOT_CONVERGED, "not_converged", 500)                                                               \
    X(ERR_INCONSISTENT, "inconsistent", 500)                                                                 \
    X(ERR_ILL_CONDITIONED, "ill_conditioned", 500)                                                           \
    X(ERR_DIVERGED, "diverged", 500)                                                                         \
    X(ERR_NOT_SYMMETRIC, "not_symmetric", 500)                                                               \
    X(ERR_NOT_DEFINITE, "not_positive_definite", 500)

#define STATUS_ENUMERATOR(name, code, http) name,
enum status { STATUSES(STATUS_ENUMERATOR) };

struct error {
    enum status status;
    char field[128]; /* the request field at fault, or empty */
    char detail[640];
};

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define SCOPED(release) __attribute__((cleanup(release)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        enum status tried_ = (call);                                                                         \
        if (tried_ != OK) return tried_;                                                                     \
    } while (0)

/* Macros, so that the compiler and the analyser see which status comes back. */
#define fail(err, status, ...) (error_set(err, status, "", __VA_ARGS__), status)
#define fail_field(err, field, ...) (error_set(err, ERR_INVALID, field, __VA_ARGS__), ERR_INVALID)
#define fail_errno(err, ...) (error_set_errno(err, __VA_ARGS__) ? ERR_DISK_FULL : ERR_INTERNAL)
#define fail_memory(err) fail(err, ERR_MEMORY, "the server is out of memory")

/* With a field, the detail starts with its name. */
void error_set(struct error *err, enum status status, const char *field, const char *format, ...)
    PRINTF_LIKE(4);

/* Appends errno's text. Returns whether the cause is a full disk. */
int error_set_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/* Blames an input error that names no field yet on `field`. Returns `status`. */
MUST_USE enum status error_blame(struct error *err, const char *field, enum status status);

/* {"code", "detail"} and, where there is one, "field". */
json_t *error_to_json(const struct error *err);

const char *status_code(enum status status);
unsigned status_http(enum status status);
