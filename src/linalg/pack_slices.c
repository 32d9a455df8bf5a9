/* Sliced ELL, with the rows renumbered where that saves padding or brings neighbours together. */
#include "src/linalg/pack.h"

#include <sys/param.h>

enum { GROWTH_ROUNDS_MAX = 40 };
/* Stored entries per real one. At the upper limit, the conversion holds twice the CSR matrix's bytes. */
#define PADDING_WORTH_SORTING 1.1
#define PADDING_MAX 1.33

static enum status cells_find(struct run *run, struct arena *scratch, const struct csr *a, bool scattered,
                              int32_t **cells) {
    TRY(ALLOC(scratch, *cells, a->rows));
    RUN_MAP(run, cells_start, a->rows, scattered, *cells);
    if (!scattered) return OK;
    int32_t *spare;
    TRY(ALLOC(scratch, spare, a->rows));
    struct tally left = {.sum = {(double)a->rows}};
    for (int round = 0; round < GROWTH_ROUNDS_MAX && left.sum[0] > (double)a->rows / 1000; round++) {
        TRY(run_poll(run));
        int32_t *before = *cells;
        TRY(RUN_FOLD(run, cells_grow, a->rows, &left, *a, before, spare));
        *cells = spare;
        spare = before;
    }
    return OK;
}

enum status order_find(struct run *run, struct arena *arena, const struct csr *a, bool scattered,
                       int32_t **order) {
    SCRATCH(scratch, arena);
    int32_t *cells;
    uint32_t *keys;
    TRY(cells_find(run, &scratch, a, scattered, &cells));
    TRY(ALLOC(&scratch, keys, a->rows));
    TRY(ALLOC(arena, *order, a->rows));
    RUN_MAP(run, cells_key, a->rows, *a, cells, keys, *order);
    return run->backend->sort(run->stream, &scratch, keys, *order, a->rows, 32);
}

/* Columns first: freeing the old ones makes room for the values. */
static enum status slices_fill(struct run *run, struct arena *arena, const struct packing *packing,
                               const int32_t *order, int64_t stored, struct slices *slices) {
    const struct csr *a = &packing->a;
    int64_t count = howmany(a->rows, SLICE_ROWS);
    SCRATCH(scratch, arena);
    TRY(run->backend->scan(run->stream, &scratch, slices->slice_start, count));
    int32_t *position = NULL;
    if (order) {
        TRY(ALLOC(&scratch, position, a->rows));
        RUN_MAP(run, order_invert, a->rows, order, position);
    }
    TRY(ALLOC(arena, slices->column, stored));
    RUN_MAP(run, slices_fill, count * SLICE_ROWS, *a, order, position, *slices, packing->scale);
    arena_free(arena, a->column);
    TRY(run_poll(run));
    TRY(ALLOC(arena, slices->value, stored));
    RUN_MAP(run, slices_fill, count * SLICE_ROWS, *a, order, position, *slices, packing->scale);
    return OK;
}

enum status pack_slices(struct run *run, struct arena *arena, const struct packing *packing,
                        struct matrix *packed, const int32_t **order) {
    const struct csr *a = &packing->a;
    /* One thread walks each row, so a row must not take longer than the whole product. */
    if (packing->longest_length > 256 + a->entries / 20000) return OK;
    int64_t count = howmany(a->rows, SLICE_ROWS);
    struct slices slices = {0};
    TRY(ALLOC(arena, slices.slice_start, count + 1));
    struct tally stored;
    TRY(RUN_FOLD(run, slices_measure, count, &stored, *a, NULL, slices.slice_start));

    int32_t *sorted = NULL;
    bool scattered = a->rows > CACHED_ROWS && packing->is_scattered;
    if (scattered || stored.sum[0] > PADDING_WORTH_SORTING * (double)a->entries) {
        TRY(order_find(run, arena, a, scattered, &sorted));
        TRY(RUN_FOLD(run, slices_measure, count, &stored, *a, sorted, slices.slice_start));
    }
    if (stored.sum[0] > PADDING_MAX * (double)a->entries) {
        arena_free(arena, sorted);
        arena_free(arena, slices.slice_start);
        return OK;
    }
    TRY(slices_fill(run, arena, packing, sorted, (int64_t)stored.sum[0], &slices));
    arena_free(arena, a->row_start);
    arena_free(arena, a->value);
    packed->layout = LAYOUT_SLICES;
    packed->slices = slices;
    *order = sorted;
    return OK;
}
