/* A square sparse matrix on the device, in one of three layouts, and its product at one row. */
#pragma once

#include "kernels/body.h"

/* Columns are sorted within a row, and none repeats. */
struct csr {
    int64_t rows, entries;
    int64_t *row_start;
    int32_t *column;
    real *value;
};

enum { GROUP_DIAGONALS = 8, DIAGONALS_MAX = 32, SLICE_ROWS = 32 };

/* The entries A[i][i + offset]. With no `values` they all equal `constant`. Below the main diagonal of a
 * symmetric matrix, `values` points into the mirror image's array. */
struct diagonal {
    const real *values;
    real constant;
    int32_t offset;
};

/* For grid stencils: no column index is stored or read. */
struct diagonals {
    int count;
    /* Bit d of present[g × rows + i] says whether row i has an entry on diagonal 8 g + d. */
    const uint8_t *present;
    struct diagonal diagonal[DIAGONALS_MAX]; /* by rising offset; the rest have an offset of INT32_MIN */
};

/* Sliced ELL: 32 rows are padded to one length and interleaved, so that neighbouring threads read
 * neighbouring words. Entry k of row i is at slice_start[i / 32] + 32 k + i % 32. */
struct slices {
    int64_t *slice_start;
    int32_t *column;
    real *value;
};

enum layout { LAYOUT_CSR, LAYOUT_DIAGONALS, LAYOUT_SLICES };

struct matrix {
    enum layout layout;
    int64_t rows, entries;
    struct csr csr;
    struct slices slices;
    struct diagonals diagonals;
};

BODY real csr_row_product(const struct csr *a, const real *x, int64_t i) {
    real sum = 0;
    for (int64_t e = a->row_start[i], end = a->row_start[i + 1]; e < end; e++)
        sum += a->value[e] * x[a->column[e]];
    return sum;
}

/* A group's loads depend on nothing that is loaded, so they are all in flight at once. */
BODY real diagonals_group_product(const struct matrix *a, int group, const real *x, int64_t i, real sum) {
    unsigned present = a->diagonals.present[group * a->rows + i];
    real entry[GROUP_DIAGONALS], operand[GROUP_DIAGONALS];
    UNROLL
    for (int d = 0; d < GROUP_DIAGONALS; d++) {
        const struct diagonal *diagonal = &a->diagonals.diagonal[group * GROUP_DIAGONALS + d];
        uint32_t j = (uint32_t)i + (uint32_t)diagonal->offset;
        bool inside = j < (uint32_t)a->rows;
        operand[d] = inside ? x[j] : 0;
        entry[d] = inside && diagonal->values ? diagonal->values[i] : diagonal->constant;
    }
    UNROLL
    for (int d = 0; d < GROUP_DIAGONALS; d++)
        if (present >> d & 1) sum += entry[d] * operand[d];
    return sum;
}

BODY real diagonals_row_product(const struct matrix *a, const real *x, int64_t i) {
    real sum = 0;
    UNROLL
    for (int group = 0; group < DIAGONALS_MAX / GROUP_DIAGONALS; group++)
        if (group * GROUP_DIAGONALS < a->diagonals.count) sum = diagonals_group_product(a, group, x, i, sum);
    return sum;
}

BODY real slices_row_product(const struct slices *a, const real *x, int64_t i) {
    enum { BATCH = 8 };
    int64_t slice = (int64_t)((uint64_t)i / SLICE_ROWS), start = a->slice_start[slice];
    const int32_t *columns = a->column + start + (uint64_t)i % SLICE_ROWS;
    const real *values = a->value + start + (uint64_t)i % SLICE_ROWS;
    real sum = 0;
    for (int left = (int)((uint64_t)(a->slice_start[slice + 1] - start) / SLICE_ROWS); left > 0;
         left -= BATCH) {
        int32_t column[BATCH];
        real entry[BATCH], operand[BATCH];
        UNROLL
        for (int64_t k = 0; k < BATCH; k++) {
            column[k] = k < left ? LOAD_ONCE(columns + k * SLICE_ROWS) : 0;
            entry[k] = k < left ? LOAD_ONCE(values + k * SLICE_ROWS) : 0;
        }
        UNROLL
        for (int k = 0; k < BATCH; k++) operand[k] = k < left ? x[column[k]] : 0;
        UNROLL
        for (int k = 0; k < BATCH; k++) sum += entry[k] * operand[k];
        columns += (ptrdiff_t)BATCH * SLICE_ROWS;
        values += (ptrdiff_t)BATCH * SLICE_ROWS;
    }
    return sum;
}

/* `layout` is the matrix's own, passed apart so that a driver can make it a constant. */
BODY real row_product(const struct matrix *a, enum layout layout, const real *x, int64_t i) {
    if (layout == LAYOUT_DIAGONALS) return diagonals_row_product(a, x, i);
    if (layout == LAYOUT_SLICES) return slices_row_product(&a->slices, x, i);
    return csr_row_product(&a->csr, x, i);
}

/* ---- Entries one by one, for work outside the iteration. */

BODY real diagonals_entry(const struct matrix *a, int d, int64_t i) {
    const struct diagonal *diagonal = &a->diagonals.diagonal[d];
    if (!(a->diagonals.present[d / GROUP_DIAGONALS * a->rows + i] >> d % GROUP_DIAGONALS & 1)) return 0;
    return diagonal->values ? diagonal->values[i] : diagonal->constant;
}

/* A row may also yield zeros, in its own column. */
struct row_walk {
    int64_t row, next, end;
    int32_t column;
    real value;
};

BODY struct row_walk row_walk_of(const struct matrix *a, int64_t i) {
    struct row_walk walk = {i, 0, a->diagonals.count, 0, 0};
    if (a->layout == LAYOUT_CSR) walk.next = a->csr.row_start[i], walk.end = a->csr.row_start[i + 1];
    if (a->layout == LAYOUT_SLICES)
        walk.next = a->slices.slice_start[i / SLICE_ROWS] + i % SLICE_ROWS,
        walk.end = a->slices.slice_start[i / SLICE_ROWS + 1];
    return walk;
}

BODY bool row_walk_next(const struct matrix *a, struct row_walk *walk) {
    int64_t e = walk->next;
    if (e >= walk->end) return false;
    walk->next += a->layout == LAYOUT_SLICES ? SLICE_ROWS : 1;
    if (a->layout == LAYOUT_DIAGONALS) {
        walk->value = diagonals_entry(a, (int)e, walk->row);
        walk->column = (int32_t)walk->row + (walk->value != 0 ? a->diagonals.diagonal[e].offset : 0);
    } else {
        walk->value = (a->layout == LAYOUT_CSR ? a->csr.value : a->slices.value)[e];
        walk->column = (a->layout == LAYOUT_CSR ? a->csr.column : a->slices.column)[e];
    }
    return true;
}

/* The row that holds entry e. Most matrices have rows of similar length, so the search starts from a guess.
 */
BODY int64_t csr_row_of(const struct csr *a, int64_t e) {
    int64_t guess = (int64_t)((double)e / (double)a->entries * (double)a->rows), low = guess,
            high = guess + 1;
    for (int64_t step = 8; a->row_start[low] > e; step *= 8) high = low, low = low > step ? low - step : 0;
    for (int64_t step = 8; a->row_start[high] <= e; step *= 8)
        low = high, high = high + step < a->rows ? high + step : a->rows;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        if (a->row_start[middle] <= e)
            low = middle;
        else
            high = middle;
    }
    return low;
}

BODY real csr_entry(const struct csr *a, int64_t i, int64_t j) {
    int64_t low = a->row_start[i], high = a->row_start[i + 1];
    while (low < high) {
        int64_t middle = (low + high) / 2, column = a->column[middle];
        if (column == j) return a->value[middle];
        if (column < j)
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

BODY real matrix_entry(const struct matrix *a, int64_t i, int64_t j) {
    if (a->layout == LAYOUT_CSR) return csr_entry(&a->csr, i, j);
    real value = 0;
    for (struct row_walk walk = row_walk_of(a, i); row_walk_next(a, &walk);)
        value += walk.column == j ? walk.value : 0;
    return value;
}
