/* Finds out whether a matrix lies on a few diagonals, as grid stencils do. The longest row proposes the
 * diagonals, a pass checks every row against them, and a row that does not fit proposes more. */
#include "src/linalg/pack.h"

#include <stdlib.h>

#include "src/linalg/algebra.h"

static int by_offset(const void *a, const void *b) {
    int32_t left = ((const struct diagonal *)a)->offset, right = ((const struct diagonal *)b)->offset;
    return (left > right) - (left < right);
}

static const struct diagonal *diagonal_at(const struct diagonals *known, int32_t offset) {
    return bsearch(&(struct diagonal){.offset = offset}, known->diagonal, (size_t)known->count,
                   sizeof *known->diagonal, by_offset);
}

/* Adds the diagonals that one row touches. Leaves *fits false if they become too many. */
static enum status learn_row(struct run *run, const struct csr *a, int64_t row, struct diagonals *known,
                             bool *fits) {
    *fits = false;
    int64_t bounds[2];
    TRY(DOWNLOAD(run, bounds, a->row_start + row, 2));
    int64_t length = bounds[1] - bounds[0];
    if (length > DIAGONALS_MAX) return OK;
    int32_t column[DIAGONALS_MAX];
    real value[DIAGONALS_MAX];
    TRY(DOWNLOAD(run, column, a->column + bounds[0], length));
    TRY(DOWNLOAD(run, value, a->value + bounds[0], length));
    for (int k = 0; k < length; k++) {
        int32_t offset = (int32_t)(column[k] - row);
        if (diagonal_at(known, offset)) continue;
        if (known->count == DIAGONALS_MAX) return OK;
        known->diagonal[known->count++] = (struct diagonal){.constant = value[k], .offset = offset};
        qsort(known->diagonal, (size_t)known->count, sizeof *known->diagonal, by_offset);
    }
    *fits = true;
    return OK;
}

int diagonals_mirror(const struct diagonals *diagonals, int d) {
    const struct diagonal *mirror = diagonal_at(diagonals, -diagonals->diagonal[d].offset);
    return mirror ? (int)(mirror - diagonals->diagonal) : -1;
}

void diagonals_share(struct arena *arena, struct diagonals *diagonals) {
    for (int d = 0; d < diagonals->count && diagonals->diagonal[d].offset < 0; d++) {
        struct diagonal *lower = &diagonals->diagonal[d];
        int mirror = diagonals_mirror(diagonals, d);
        if (!lower->values || mirror < 0 || !diagonals->diagonal[mirror].values) continue;
        arena_free(arena, lower->values);
        lower->values = diagonals->diagonal[mirror].values + lower->offset;
    }
}

static enum status store_values(struct run *run, struct arena *arena, const struct packing *packing,
                                uint64_t varying, struct diagonals *known) {
    const struct csr *a = &packing->a;
    struct diagonals_fill_args fill = {*a, known->count, known->present, {NULL}, packing->scale};
    for (int d = 0; d < DIAGONALS_MAX; d++) {
        struct diagonal *diagonal = &known->diagonal[d];
        if (d >= known->count) diagonal->offset = INT32_MIN;
        if (varying >> d & 1) TRY(ALLOC(arena, fill.values[d], a->rows));
        diagonal->constant *= packing->scale;
        diagonal->values = fill.values[d];
    }
    if (varying) run->backend->kernels->diagonals_fill(run->stream, &fill, a->rows);
    csr_free(arena, a);
    return OK;
}

enum status pack_diagonals(struct run *run, struct arena *arena, struct packing *packing,
                           struct matrix *packed) {
    const struct csr *a = &packing->a;
    if (packing->longest_length > DIAGONALS_MAX || packing->is_scattered) return OK;
    struct diagonals_match_args match = {.a = *a};
    TRY(ALLOC(arena, match.present, a->rows * (DIAGONALS_MAX / GROUP_DIAGONALS)));
    struct tally found = {0};
    bool fits = true;
    for (int64_t row = packing->longest_row; fits && row >= 0; row = tally_found(&found, 0)) {
        TRY(learn_row(run, a, row, &match.known, &fits));
        if (fits) TRY(run->backend->kernels->diagonals_match(run->stream, &match, a->rows, &found));
    }

    /* Every diagonal costs a load of x in every row, and every array 8 bytes, against 12 an entry in slices.
     */
    int64_t arrays = __builtin_popcountll(found.bits);
    if (!fits || match.known.count * a->rows > 3 * a->entries || 8 * arrays * a->rows > 12 * a->entries) {
        arena_free(arena, match.present);
        return OK;
    }
    packing_scale(packing, found.max[1]);
    packed->layout = LAYOUT_DIAGONALS;
    packed->diagonals = match.known;
    packed->diagonals.present = match.present;
    return store_values(run, arena, packing, found.bits, &packed->diagonals);
}
