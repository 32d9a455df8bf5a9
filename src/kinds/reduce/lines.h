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
    void *chunk, *staged;
};

/* Gets lines [first, first + count). Positions along the whole array are row-major. */
typedef enum status lines_visitor(void *context, int64_t first, int64_t count, const struct summary *lines);

double reducer_bytes(const struct reducer *reducer, int axis);

/* An axis of -1 makes the whole array one line. */
MUST_USE enum status reducer_visit(struct reducer *reducer, int axis, lines_visitor *visit, void *context);

/* A matrix as one line, with its largest sums of magnitudes, which leave NaN out. */
struct matrix_summary {
    struct summary whole;
    double column_sum, row_sum;
};
MUST_USE enum status reducer_matrix(struct reducer *reducer, struct matrix_summary *summary);

/* Copies the element at a position of a line of the last visit, in this machine's byte order. */
void reducer_element(const struct reducer *reducer, int axis, int64_t line, int64_t position, void *element);
