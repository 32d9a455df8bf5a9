/* The CPU's driver of a method's phases, and its sparse products, which take several rows at a time. */
#include "kernels/cpu.h"

#include <string.h>
#include <sys/param.h>

#include "src/base/clock.h"
#include "src/base/parallel.h"

enum {
    PIECE_ROWS = 1024, /* a piece's product is still in the first-level cache for the body that follows */
    LANES = 8,
    PARALLEL_WORK_MIN = 30000, /* rows plus entries; below it, barriers cost more than threads gain */
};
#define ADVANCE_SECONDS 0.01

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

/* Both return how many rows they did, or 0 to leave row i to the shared body. */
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
    memcpy(y + i, sum, sizeof sum);
    return LANES;
}

static inline int slices_product(const struct slices *a, const real *x, real *y, int64_t i, int64_t end) {
    if (i + LANES > end) return 0;
    real sum[LANES] = {0};
    int64_t slice = i / SLICE_ROWS, slice_end = a->slice_start[slice + 1];
    for (int64_t e = a->slice_start[slice] + i % SLICE_ROWS; e < slice_end; e += SLICE_ROWS)
        for (int lane = 0; lane < LANES; lane++) sum[lane] += a->value[e + lane] * x[a->column[e + lane]];
    memcpy(y + i, sum, sizeof sum);
    return LANES;
}

static void product(const struct matrix *a, const real *x, real *y, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end;) {
        int done = 0;
        if (a->layout == LAYOUT_DIAGONALS) done = diagonals_product(a, x, y, i, end);
        if (a->layout == LAYOUT_SLICES) done = slices_product(&a->slices, x, y, i, end);
        if (!done) y[i] = row_product(a, a->layout, x, i, false);
        i += done ? done : 1;
    }
}

typedef struct terms piece_work(const struct matrix *a, const void *vectors, const void *state, int64_t begin,
                                int64_t end);

/* Sums piece by piece in a fixed order, whatever the number of threads. */
static struct terms phase_run(struct loop *loop, piece_work *work, const void *vectors, const void *state) {
    const struct matrix *a = loop->a;
    struct terms *terms = loop->plan, totals = {{0}};
    int64_t pieces = howmany(a->rows, PIECE_ROWS);
#pragma omp parallel for schedule(static)                                                                    \
    num_threads(parallel_threads()) if (a->rows + a->entries > PARALLEL_WORK_MIN)
    for (int64_t k = 0; k < pieces; k++)
        terms[k] = work(a, vectors, state, k * PIECE_ROWS, MIN(a->rows, (k + 1) * PIECE_ROWS));
    for (int64_t k = 0; k < pieces; k++)
        for (int t = 0; t < TERMS_MAX; t++) totals.term[t] += terms[k].term[t];
    return totals;
}

/* Terms are stored and summed afterwards, so that both loops vectorise without reordering a sum. */
#define PIECE(method, phase, sums, first)                                                                    \
    static struct terms phase##_piece(const struct matrix *a, const void *vectors, const void *state,        \
                                      int64_t begin, int64_t end) {                                          \
        const struct method##_vectors v = *(const struct method##_vectors *)vectors;                         \
        const struct method##_state s = *(const struct method##_state *)state;                               \
        (first);                                                                                             \
        double terms[TERMS_MAX][PIECE_ROWS];                                                                 \
        _Pragma("GCC ivdep") for (int64_t i = begin; i < end; i++) {                                         \
            struct terms at = phase##_at(&v, &s, i, method##_load(&v, &s, i));                               \
            for (int t = 0; t < (sums); t++) terms[t][i - begin] = at.term[t];                               \
        }                                                                                                    \
        struct terms totals = {{0}};                                                                         \
        for (int t = 0; t < (sums); t++) totals.term[t] = sum_of(terms[t], end - begin);                     \
        return totals;                                                                                       \
    }

static inline double sum_of(const double *terms, int64_t count) {
    double part[LANES] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++) part[lane] += terms[i + lane];
    for (; i < count; i++) sum += terms[i];
    for (int lane = 0; lane < LANES; lane++) sum += part[lane];
    return sum;
}

#define UPDATE_PIECE(method, phase) PIECE(method, phase, 0, (void)a)
#define SUM_PIECE(method, phase, sums) PIECE(method, phase, sums, (void)a)
#define PRODUCT_PIECE(method, phase, sums, in, out)                                                          \
    PIECE(method, phase, sums, product(a, v.in, v.out, begin, end))
#define UPDATE_STEP(method, phase)                                                                           \
    if (!state->progress.stop) phase_run(loop, phase##_piece, vectors, state);
#define SUM_STEP(method, phase, ...)                                                                         \
    if (!state->progress.stop) phase##_then(state, phase_run(loop, phase##_piece, vectors, state));

#define CPU_ADVANCE(method)                                                                                  \
    method##_PHASES(UPDATE_PIECE, SUM_PIECE, PRODUCT_PIECE) enum status method##_advance_on_cpu(             \
        struct stream *stream, struct loop *loop, const struct method##_vectors *vectors,                    \
        struct method##_state *state) {                                                                      \
        (void)stream;                                                                                        \
        if (!loop->plan)                                                                                     \
            TRY(arena_alloc(loop->arena, howmany(loop->a->rows, PIECE_ROWS), sizeof(struct terms),           \
                            &loop->plan));                                                                   \
        double until = clock_now() + ADVANCE_SECONDS;                                                        \
        for (int step = 0; step < LOOP_STEPS_MAX && !state->progress.stop && clock_now() < until; step++) {  \
            method##_PHASES(UPDATE_STEP, SUM_STEP, SUM_STEP) loop->history[step] =                           \
                state->progress.residual_squared;                                                            \
        }                                                                                                    \
        return OK;                                                                                           \
    }
METHODS(CPU_ADVANCE)
