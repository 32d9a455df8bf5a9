/* The CPU's sparse products, which take several rows at a time so that they vectorise. */
#include "kernels/cpu.h"

#include <string.h>

enum { LANES = 8 };

/* Whether LANES rows from i on all have entries on the same diagonals, as rows away from the walls do. */
static inline bool rows_are_alike(const struct matrix *a, int64_t i, uint32_t *present) {
    *present = 0;
    for (int group = 0; group * GROUP_DIAGONALS < a->diagonals.count; group++) {
        const uint8_t *masks = a->diagonals.present + group * a->rows + i;
        uint64_t all;
        memcpy(&all, masks, sizeof all);
        if (all != masks[0] * UINT64_C(0x0101010101010101)) return false;
        *present |= (uint32_t)masks[0] << group * GROUP_DIAGONALS;
    }
    return true;
}

/* Both write y from its start, and return how many rows they did, or 0 to leave row i to the shared body. */
static inline int diagonals_product(const struct matrix *a, const real *x, real *y, int64_t i, int64_t end) {
    uint32_t present;
    if (i + LANES > end || !rows_are_alike(a, i, &present)) return 0;
    real sum[LANES] = {0};
    for (; present; present &= present - 1) {
        const struct diagonal *diagonal = &a->diagonals.diagonal[__builtin_ctz(present)];
        const real *operand = x + i + diagonal->offset, *values = diagonal->values,
                   constant = diagonal->constant;
        if (values)
            for (int lane = 0; lane < LANES; lane++) sum[lane] += values[i + lane] * operand[lane];
        else
            for (int lane = 0; lane < LANES; lane++) sum[lane] += constant * operand[lane];
    }
    memcpy(y, sum, sizeof sum);
    return LANES;
}

static inline int slices_product(const struct slices *a, const real *x, real *y, int64_t i, int64_t end) {
    if (i + LANES > end) return 0;
    real sum[LANES] = {0};
    int64_t slice = i / SLICE_ROWS, slice_end = a->slice_start[slice + 1];
    for (int64_t e = a->slice_start[slice] + i % SLICE_ROWS; e < slice_end; e += SLICE_ROWS)
        for (int lane = 0; lane < LANES; lane++) sum[lane] += a->value[e + lane] * x[a->column[e + lane]];
    memcpy(y, sum, sizeof sum);
    return LANES;
}

void cpu_product(const struct matrix *a, const real *x, real *y, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end;) {
        int done = 0;
        if (a->layout == LAYOUT_DIAGONALS) done = diagonals_product(a, x, y + (i - begin), i, end);
        if (a->layout == LAYOUT_SLICES) done = slices_product(&a->slices, x, y + (i - begin), i, end);
        if (!done) y[i - begin] = row_product(a, a->layout, x, i);
        i += done ? done : 1;
    }
}
