#pragma once

#include "src/base/arena.h"

/* Bytes that are not owned, and not terminated. */
struct span {
    const char *at, *end;
};

static inline int64_t span_size(struct span span) {
    return span.end - span.at;
}

#define SPAN_STARTS(span, literal) span_starts(span, literal, sizeof(literal) - 1)
int span_starts(struct span span, const char *prefix, size_t length);

/* Drops a byte-order mark, converting to UTF-8 where the mark says UTF-16. */
MUST_USE enum status text_to_utf8(struct arena *arena, struct span *text);
