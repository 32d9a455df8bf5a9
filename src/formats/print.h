/* Writes an array as text, a piece at a time, so that any size streams in constant memory. */
#pragma once

#include "src/base/array.h"

enum print_format { PRINT_JSON, PRINT_CSV, PRINT_MTX };
enum { PRINT_ROOM_MIN = 256 };

struct printer {
    enum print_format format;
    struct array array; /* only its shape is used; CSV and Matrix Market take at most two axes */
    /* Gives a vector of one or more elements from `first` on: by columns for Matrix Market, else by rows. */
    struct array (*read)(void *context, int64_t first);
    void *context;

    int64_t next;        /* starts at 0 */
    struct array window; /* what `read` gave last */
    int64_t window_first;
    bool finished;
};

/* Writes at most `room` bytes, which must be at least PRINT_ROOM_MIN. Returns how many. */
size_t printer_fill(struct printer *printer, char *text, size_t room);
