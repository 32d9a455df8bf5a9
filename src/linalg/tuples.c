#include "src/linalg/tuples.h"

#include "src/linalg/algebra.h"

enum status tuples_alloc(struct arena *arena, int64_t count, int width, bool has_values,
                         struct tuples *tuples) {
    if (count > INT32_MAX)
        return fail(arena->pool->err, ERR_TOO_LARGE, "assembly takes %lld entries, and its limit is %d",
                    (long long)count, INT32_MAX);
    *tuples = (struct tuples){count, width};
    for (int k = 0; k < width; k++) TRY(ALLOC(arena, tuples->member[k], count));
    if (has_values) TRY(ALLOC(arena, tuples->value, count));
    return ALLOC(arena, tuples->order, count);
}

enum status tuples_sort(struct run *run, struct arena *arena, struct tuples *tuples, int64_t largest,
                        uint32_t **keys, int64_t **starts_run) {
    TRY(ALLOC(arena, *keys, tuples->count));
    for (int member = tuples->width - 1; member >= 0 && tuples->count; member--) {
        SCRATCH(sorting, arena);
        RUN_MAP(run, tuples_key, tuples->count, *tuples, member, *keys);
        TRY(run->backend->sort(run->stream, &sorting, *keys, tuples->order, tuples->count,
                               bits_for(largest + 1)));
        TRY(run_poll(run));
    }
    TRY(ALLOC(arena, *starts_run, tuples->count + 1));
    RUN_MAP(run, tuples_mark, tuples->count, *tuples, *keys, *starts_run);
    return OK;
}

enum status pairs_to_csr(struct run *run, struct arena *arena, struct tuples *pairs, int64_t rows,
                         struct csr *a) {
    SCRATCH(scratch, arena);
    uint32_t *keys;
    int64_t *runs;
    TRY(tuples_sort(run, &scratch, pairs, rows, &keys, &runs));
    TRY(run->backend->scan(run->stream, &scratch, runs, pairs->count));
    *a = (struct csr){.rows = rows};
    TRY(DOWNLOAD(run, &a->entries, runs + pairs->count, 1));
    TRY(ALLOC(arena, a->row_start, rows + 1));
    TRY(ALLOC(arena, a->column, a->entries));
    if (pairs->value) TRY(ALLOC(arena, a->value, a->entries));
    RUN_MAP(run, pairs_sum, pairs->count + 1, *pairs, keys, runs, *a);
    return run_poll(run);
}
