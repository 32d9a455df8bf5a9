/* Bodies that write a generated matrix as CSR. Both generators put -1 at a fixed set of distances on
 * either side of the diagonal, cut off at the walls. */
#pragma once

#include "kernels/matrix.h"

enum { COUPLINGS_MAX = 6 };

struct coupling {
    int64_t distance;
    int64_t period; /* rows are coupled only within the same run of this many */
    real self;      /* added to the diagonal for each neighbour that exists */
};

/* Without a.column, writes each row's length to a.row_start; with it, writes the entries. */
struct generate_rows_args {
    struct csr a;
    int count;
    struct coupling coupling[COUPLINGS_MAX]; /* by rising distance */
    real diagonal;
};

BODY void generate_rows_at(const struct generate_rows_args *k, int64_t i) {
    int64_t e = k->a.column ? k->a.row_start[i] : 0, diagonal_at = 0;
    real self = 0;
    for (int step = -k->count; step <= k->count; step++) {
        int64_t offset = 0;
        if (step) {
            const struct coupling *coupling = &k->coupling[(step < 0 ? -step : step) - 1];
            offset = step < 0 ? -coupling->distance : coupling->distance;
            int64_t within = i % coupling->period + offset;
            if (within < 0 || within >= coupling->period) continue;
            self += coupling->self;
        } else {
            diagonal_at = e;
        }
        if (k->a.column) k->a.column[e] = (int32_t)(i + offset), k->a.value[e] = -1;
        e++;
    }
    if (k->a.column)
        k->a.value[diagonal_at] = k->diagonal + self;
    else
        k->a.row_start[i] = e;
}

#define GENERATE_KERNELS(MAP, FOLD) MAP(generate_rows)
