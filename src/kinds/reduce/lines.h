/* Summaries of an array's lines, whatever its size and form. */
#pragma once

#include "kernels/backend.h"
#include "src/base/run.h"
#include "src/formats/sparse.h"

/* The caller sets the first five members, and zeroes the rest. */
struct reducer {
    struct run *run;
    bool wants_squares;
    struct array array; /* a sparse one has only its shape and dtype */
    const struct sparse *sparse;
    int64_t chunk_bytes;

    struct host_csr csr; /* of a sparse one; transposed for its columns */
    int csr_axis;
    void *chunk, *staged;
    int64_t resident_first, resident_count; /* the elements that `chunk` holds */
};

/* Gets lines [first, first + count). Positions along the whole array are row-major. */
typedef enum status lines_visitor(void *context, int64_t first, int64_t count, const struct summary *lines);

double reducer_bytes(const struct reducer *reducer, int axis);

/* An axis of -1 makes the whole array one line. */
MUST_USE enum status reducer_visit(struct reducer *reducer, int axis, lines_visitor *visit, void *context);

/* Copies the element at a position of a line of the last visit, in this machine's byte order. */
void reducer_element(const struct reducer *reducer, int axis, int64_t line, int64_t position, void *element);
