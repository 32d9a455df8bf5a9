/* Splits a multipart/form-data body (RFC 7578) into its parts, as it arrives in pieces of any size.
 * libmicrohttpd's own parser refuses legal bodies, such as those of .NET, whose names have no quotes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "src/base/error.h"

enum { DELIMITER_MAX = 256, PART_HEADERS_MAX = 8192 };

struct multipart {
    /* Set by the caller. */
    enum status (*part_begin)(void *context, const char *name, bool is_file);
    enum status (*part_add)(void *context, const char *bytes, size_t size);
    void *context;
    struct error *err;

    enum { IN_PREAMBLE, IN_HEADERS, IN_CONTENT, IN_EPILOGUE } state;
    char delimiter[DELIMITER_MAX]; /* a line end, two hyphens and the boundary */
    size_t delimiter_size;
    size_t matched; /* the bytes of the delimiter with which the last piece ended */
    size_t implied; /* the first of those that are no content even if the rest does not follow */
    char headers[PART_HEADERS_MAX + 1];
    size_t headers_size;
};

/* Whether a Content-Type, which may be NULL, names such a body and its boundary. */
bool multipart_is_named(const char *content_type);

MUST_USE enum status multipart_open(struct multipart *multipart, const char *content_type);
MUST_USE enum status multipart_add(struct multipart *multipart, const char *bytes, size_t size);
/* Refuses a body that has not come to its closing boundary. */
MUST_USE enum status multipart_end(const struct multipart *multipart);
