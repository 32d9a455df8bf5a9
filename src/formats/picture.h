/* Writes a PNG with a pixel for each element of a row-major array, and its first row on top, a row at a time.
 * Bytes with a last axis of 3 are red, green and blue. Numbers are put on a colour scale; one that is not
 * finite is grey. */
#pragma once

#include "src/base/array.h"

struct picture {
    /* Set by the caller. */
    void (*write)(void *context, const void *bytes, size_t size);
    void *context;
    struct error *err;

    int64_t width, height;
    bool is_coloured;
    double low, high;
    struct png_struct_def *png;
    struct png_info_def *info;
    uint8_t *row;
    int64_t row_bytes, filled, rows_done;
};

/* Only the array's dtype and shape are used. Call picture_close whatever the result. */
MUST_USE enum status picture_open(struct picture *picture, struct array array);

/* The scale runs from `low` to `high`. Each may be NaN, to take it from the array's extremes. */
MUST_USE enum status picture_scale(struct picture *picture, double low, double high,
                                   struct extremes extremes);

/* Takes the next elements, however many. The file ends with the last. */
MUST_USE enum status picture_add(struct picture *picture, const struct array *elements);
void picture_close(struct picture *picture);
