#include "src/linalg/aggregate.h"

#include <float.h>

/* Couplings below this share of a row's strongest do not bind it to an aggregate. */
#define STRONG_SHARE 0.2

static enum status roots_find(struct run *run, struct arena *scratch, const struct csr *a,
                              const struct rows *rows, int64_t *number) {
    struct neighbours_find_args found = {*a, *rows, STRONG_SHARE};
    TRY(ALLOC(scratch, found.neighbour, a->entries));
    TRY(ALLOC(scratch, found.standing, a->rows));
    TRY(ALLOC(scratch, found.nearby, a->rows));
    run->backend->kernels->neighbours_find(run->stream, &found, a->rows);
    struct roots_args roots = {*a, found.neighbour, found.standing, found.nearby};
    /* Each round decides at least the highest undecided row, and in practice most of them. */
    for (struct tally undecided = {.sum = {1}}; undecided.sum[0] > 0;) {
        RUN_MAP(run, roots_spread, a->rows, roots);
        TRY(RUN_FOLD(run, roots_decide, a->rows, &undecided, roots));
        TRY(run_poll(run));
    }
    RUN_MAP(run, roots_mark, a->rows, found.standing, number);
    return run->backend->scan(run->stream, scratch, number, a->rows);
}

enum status aggregates_find(struct run *run, const struct csr *a, const struct rows *rows, int32_t *aggregate,
                            int64_t *count) {
    enum { JOINING_ROUNDS_MAX = 32 };
    SCRATCH(scratch, run->device);
    int64_t *number;
    int32_t *before = aggregate, *after;
    TRY(ALLOC(&scratch, number, a->rows + 1));
    TRY(ALLOC(&scratch, after, a->rows));
    TRY(roots_find(run, &scratch, a, rows, number));
    TRY(DOWNLOAD(run, count, number + a->rows, 1));
    RUN_MAP(run, aggregates_start, a->rows, number, before);
    /* Two rounds reach every row that has a neighbour, and further ones those that follow stiffer rows. A row
     * left out would pin the coarse levels to zero there, so the last of them take any coupling. */
    struct tally joining = {.sum = {[JOINED] = 1, [UNJOINED] = 1}};
    real threshold = STRONG_SHARE;
    for (int round = 0; round < JOINING_ROUNDS_MAX && joining.sum[UNJOINED] > 0; round++) {
        if (joining.sum[JOINED] == 0 && threshold < STRONG_SHARE) break;
        if (joining.sum[JOINED] == 0) threshold = DBL_EPSILON;
        TRY(RUN_FOLD(run, aggregates_join, a->rows, &joining, *a, *rows, threshold, before, after));
        int32_t *newest = after;
        after = before;
        before = newest;
    }
    if (before != aggregate) RUN_MAP(run, aggregates_reorder, a->rows, before, NULL, false, aggregate);
    return OK;
}
