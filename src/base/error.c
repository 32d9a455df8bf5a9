#include "src/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "src/base/json.h"

#define STATUS_ROW(name, code, http) {code, http},
static const struct {
    const char *code;
    unsigned http;
} statuses[] = {STATUSES(STATUS_ROW)};

const char *status_code(enum status status) {
    return statuses[status].code;
}

unsigned status_http(enum status status) {
    return statuses[status].http;
}

/* Formats into a copy, because the arguments may point into `err`. */
static void error_format(struct error *err, enum status status, const char *field, const char *format,
                         va_list arguments) {
    struct error made = {.status = status};
    snprintf(made.field, sizeof made.field, "%s", field);
    int used = *field ? snprintf(made.detail, sizeof made.detail, "%s: ", made.field) : 0;
    vsnprintf(made.detail + used, sizeof made.detail - (size_t)used, format, arguments);
    *err = made;
}

void error_set(struct error *err, enum status status, const char *field, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_format(err, status, field, format, arguments);
    va_end(arguments);
}

int error_set_errno(struct error *err, const char *format, ...) {
    int cause = errno;
    int full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
    va_list arguments;
    va_start(arguments, format);
    error_format(err, full ? ERR_DISK_FULL : ERR_INTERNAL, "", format, arguments);
    va_end(arguments);
    char text[128];
    error_set(err, err->status, "", "%s: %s", err->detail, strerror_r(cause, text, sizeof text));
    return full;
}

enum status error_blame(struct error *err, const char *field, enum status status) {
    if ((status == ERR_INVALID || status == ERR_TOO_LARGE) && !err->field[0])
        error_set(err, status, field, "%s", err->detail);
    return status;
}

json_t *error_to_json(const struct error *err) {
    return json_pack("{ss so so*}", "code", status_code(err->status), "detail", json_from_text(err->detail),
                     "field", err->field[0] ? json_from_text(err->field) : NULL);
}
