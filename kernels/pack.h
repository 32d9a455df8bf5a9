/* Bodies that repack a CSR matrix without loss, and that renumber its rows. */
#pragma once

#include "kernels/matrix.h"

/* ---- Diagonals. */

/* Marks which of the known diagonals each row touches. The tally's bits say which of them hold a value
 * other than their `constant`, its first maximum finds a row with an entry on none, and its second is the
 * largest magnitude. */
struct diagonals_match_args {
    struct csr a;
    struct diagonals known;
    uint8_t *present;
};

BODY void diagonals_match_at(const struct diagonals_match_args *k, int64_t i, struct tally *t) {
    int64_t e = k->a.row_start[i], end = k->a.row_start[i + 1];
    uint32_t present = 0;
    for (int d = 0; d < k->known.count && e < end; d++) {
        if (k->a.column[e] - i != k->known.diagonal[d].offset) continue;
        present |= 1U << d;
        tally_max(t, 1, fabs(k->a.value[e]));
        if (k->a.value[e++] != k->known.diagonal[d].constant) t->bits |= 1U << d;
    }
    if (e < end) tally_first(t, 0, i);
    for (int group = 0; group * GROUP_DIAGONALS < k->known.count; group++)
        k->present[group * k->a.rows + i] = (uint8_t)(present >> group * GROUP_DIAGONALS);
}

struct diagonals_fill_args {
    struct csr a;
    int count;
    const uint8_t *present;
    real *values[DIAGONALS_MAX]; /* NULL for a diagonal that needs no array */
    real scale;
};

BODY void diagonals_fill_at(const struct diagonals_fill_args *k, int64_t i) {
    int64_t e = k->a.row_start[i];
    for (int d = 0; d < k->count; d++) {
        int present = k->present[d / GROUP_DIAGONALS * k->a.rows + i] >> d % GROUP_DIAGONALS & 1;
        if (k->values[d]) k->values[d][i] = present ? k->scale * k->a.value[e] : 0;
        e += present;
    }
}

/* ---- Slices. Row i of the packed matrix is row order[i] of the CSR matrix; no order means row i. */

BODY int64_t ordered_row_length(const struct csr *a, const int32_t *order, int64_t i, int64_t *start) {
    *start = 0;
    if (i >= a->rows) return 0;
    int64_t from = order ? order[i] : i;
    *start = a->row_start[from];
    return a->row_start[from + 1] - *start;
}

/* Each slice's entries with padding; the tally's first sum is their total. */
struct slices_measure_args {
    struct csr a;
    const int32_t *order;
    int64_t *slice_entries;
};

BODY void slices_measure_at(const struct slices_measure_args *k, int64_t slice, struct tally *t) {
    int64_t width = 0, start;
    for (int lane = 0; lane < SLICE_ROWS; lane++) {
        int64_t length = ordered_row_length(&k->a, k->order, slice * SLICE_ROWS + lane, &start);
        if (length > width) width = length;
    }
    k->slice_entries[slice] = width * SLICE_ROWS;
    t->sum[0] += (double)(width * SLICE_ROWS);
}

/* Fills whichever of the slices' two arrays is given. Padding multiplies the row's own unknown by 0. */
struct slices_fill_args {
    struct csr a;
    const int32_t *order, *position; /* position undoes order */
    struct slices slices;
    real scale;
};

BODY void slices_fill_at(const struct slices_fill_args *k, int64_t i) {
    int64_t from, length = ordered_row_length(&k->a, k->order, i, &from), end = from + length;
    int64_t slice = i / SLICE_ROWS, slice_end = k->slices.slice_start[slice + 1];
    for (int64_t to = k->slices.slice_start[slice] + i % SLICE_ROWS; to < slice_end;
         to += SLICE_ROWS, from++) {
        if (k->slices.value)
            k->slices.value[to] = from < end ? k->scale * k->a.value[from] : 0;
        else if (from >= end)
            k->slices.column[to] = (int32_t)i;
        else
            k->slices.column[to] = k->position ? k->position[k->a.column[from]] : k->a.column[from];
    }
}

/* ---- Ordering. Rows are gathered in cells of about CELL_ROWS, and sorted by length within a cell. */

enum { CELL_ROWS = 512, CELL_NONE = INT32_MAX };

/* With `scattered`, one row in each run of CELL_ROWS starts a cell, and the others have none yet.
 * Without, the runs are the cells. */
struct cells_start_args {
    bool scattered;
    int32_t *cell;
};

BODY void cells_start_at(const struct cells_start_args *k, int64_t i) {
    uint32_t run = (uint32_t)(i / CELL_ROWS), seed = (run * 2654435761U >> 16) % CELL_ROWS;
    k->cell[i] = !k->scattered || i % CELL_ROWS == seed ? (int32_t)run : (int32_t)CELL_NONE;
}

/* A row with no cell joins a neighbour's, so that cells grow into compact patches of the mesh. The
 * tally's first sum counts the rows left over. */
struct cells_grow_args {
    struct csr a;
    const int32_t *before;
    int32_t *after;
};

BODY void cells_grow_at(const struct cells_grow_args *k, int64_t i, struct tally *t) {
    int32_t cell = k->before[i];
    if (cell == CELL_NONE)
        for (int64_t e = k->a.row_start[i], end = k->a.row_start[i + 1]; e < end; e++) {
            int32_t neighbours = k->before[k->a.column[e]];
            if (neighbours < cell) cell = neighbours;
        }
    k->after[i] = cell;
    t->sum[0] += cell == CELL_NONE && k->a.row_start[i] < k->a.row_start[i + 1];
}

/* Lengths rise in one cell and fall in the next, so that a slice which spans two needs little padding. */
struct cells_key_args {
    struct csr a;
    const int32_t *cell;
    uint32_t *key;
    int32_t *order;
};

BODY void cells_key_at(const struct cells_key_args *k, int64_t i) {
    enum { LENGTH_BITS = 8, LENGTH_MAX = (1 << LENGTH_BITS) - 1 };
    int64_t length = k->a.row_start[i + 1] - k->a.row_start[i];
    uint32_t cell = (uint32_t)k->cell[i], capped = (uint32_t)(length < LENGTH_MAX ? length : LENGTH_MAX);
    k->key[i] = cell << LENGTH_BITS | (cell & 1 ? capped : LENGTH_MAX - capped);
    k->order[i] = (int32_t)i;
}

struct order_invert_args {
    const int32_t *order;
    int32_t *position;
};

BODY void order_invert_at(const struct order_invert_args *k, int64_t i) {
    k->position[k->order[i]] = (int32_t)i;
}

/* ---- CSR that stays CSR. */

struct values_scale_args {
    real *value;
    real scale;
};

BODY void values_scale_at(const struct values_scale_args *k, int64_t e) {
    k->value[e] *= k->scale;
}

struct offsets_narrow_args {
    const int64_t *wide;
    int32_t *narrow;
};

BODY void offsets_narrow_at(const struct offsets_narrow_args *k, int64_t i) {
    k->narrow[i] = (int32_t)k->wide[i];
}

#define PACK_KERNELS(MAP, FOLD)                                                                              \
    FOLD(diagonals_match)                                                                                    \
    MAP(diagonals_fill)                                                                                      \
    FOLD(slices_measure)                                                                                     \
    MAP(slices_fill)                                                                                         \
    MAP(cells_start)                                                                                         \
    FOLD(cells_grow)                                                                                         \
    MAP(cells_key)                                                                                           \
    MAP(order_invert)                                                                                        \
    MAP(values_scale)                                                                                        \
    MAP(offsets_narrow)
