/* The CPU's driver of a method's phases. */
#include "kernels/cpu.h"

#include <sys/param.h>

#include "src/base/clock.h"
#include "src/base/parallel.h"

enum { PARALLEL_WORK_MIN = 30000 }; /* rows plus entries; below it, barriers cost more than threads gain */
#define ADVANCE_SECONDS 0.01

typedef struct terms piece_work(const struct matrix *a, struct krylov_vectors v,
                                const struct krylov_state *state, int64_t begin, int64_t end);

/* Each piece of the matrix serves every column while it is in the cache. The sums go piece by piece in a
 * fixed order, whatever the number of threads. */
static void phase_run(struct loop *loop, int step, piece_work *work,
                      void (*then)(struct krylov_state *, struct terms)) {
    const struct matrix *a = loop->a;
    struct terms *terms = loop->plan;
    int64_t pieces = howmany(a->rows, CPU_PIECE_ROWS);
#pragma omp parallel for schedule(static)                                                                    \
    num_threads(parallel_threads()) if (a->rows + a->entries > PARALLEL_WORK_MIN)
    for (int64_t k = 0; k < pieces; k++)
        for (int column = 0; column < loop->columns; column++)
            if (!loop->state[column].stop)
                terms[column * pieces + k] =
                    work(a, krylov_shifted(loop->vectors, column * a->rows), &loop->state[column],
                         k * CPU_PIECE_ROWS, MIN(a->rows, (k + 1) * CPU_PIECE_ROWS));
    for (int column = 0; then && column < loop->columns; column++) {
        if (loop->state[column].stop) continue;
        struct terms totals = {{0}};
        for (int64_t k = 0; k < pieces; k++)
            for (int t = 0; t < TERMS_MAX; t++) totals.term[t] += terms[column * pieces + k].term[t];
        then(&loop->state[column], totals);
        loop->history[column][step] = loop->state[column].residual_squared;
    }
}

static inline double sum_of(const double *terms, int64_t count) {
    enum { LANES = 8 };
    double part[LANES] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++) part[lane] += terms[i + lane];
    for (; i < count; i++) sum += terms[i];
    for (int lane = 0; lane < LANES; lane++) sum += part[lane];
    return sum;
}

/* Terms are stored and summed afterwards, so that both loops vectorise without reordering a sum. */
#define PIECE(method, phase, sums, first)                                                                    \
    static struct terms method##_##phase##_piece(const struct matrix *a, struct krylov_vectors v,            \
                                                 const struct krylov_state *state, int64_t begin,            \
                                                 int64_t end) {                                              \
        const struct krylov_state s = *state;                                                                \
        (first);                                                                                             \
        double terms[TERMS_MAX][CPU_PIECE_ROWS];                                                             \
        _Pragma("GCC ivdep") for (int64_t i = begin; i < end; i++) {                                         \
            struct terms at = phase##_at(&v, &s, i, krylov_load(&v, &s, i));                                 \
            for (int t = 0; t < (sums); t++) terms[t][i - begin] = at.term[t];                               \
        }                                                                                                    \
        struct terms totals = {{0}};                                                                         \
        for (int t = 0; t < (sums); t++) totals.term[t] = sum_of(terms[t], end - begin);                     \
        return totals;                                                                                       \
    }
#define UPDATE_PIECE(method, phase) PIECE(method, phase, 0, (void)a)
#define SUM_PIECE(method, phase, sums) PIECE(method, phase, sums, (void)a)
#define PRODUCT_PIECE(method, phase, sums, in, out)                                                          \
    PIECE(method, phase, sums, cpu_product(a, v.in, v.out + begin, begin, end))
#define NO_PIECE(in, out)
#define LIST_PIECES(method, vectors) method##_PHASES(UPDATE_PIECE, SUM_PIECE, PRODUCT_PIECE, NO_PIECE)
PHASE_LISTS(LIST_PIECES)

#define UPDATE_STEP(method, phase) phase_run(loop, step, method##_##phase##_piece, NULL);
#define SUM_STEP(method, phase, ...) phase_run(loop, step, method##_##phase##_piece, phase##_then);
#define PRECONDITION_STEP(in, out) loop->precondition(loop->context, loop->vectors.in, loop->vectors.out);
#define LIST_CASE(method, vectors)                                                                           \
    case LIST_##method: method##_PHASES(UPDATE_STEP, SUM_STEP, SUM_STEP, PRECONDITION_STEP) break;

static bool any_going(const struct loop *loop) {
    for (int column = 0; column < loop->columns; column++)
        if (!loop->state[column].stop) return true;
    return false;
}

enum status cpu_advance(struct stream *stream, struct loop *loop) {
    (void)stream;
    if (!loop->plan)
        TRY(arena_alloc(loop->arena, loop->columns * howmany(loop->a->rows, CPU_PIECE_ROWS),
                        sizeof(struct terms), &loop->plan));
    double until = clock_now() + ADVANCE_SECONDS;
    for (int step = 0; step < LOOP_STEPS_MAX && any_going(loop) && (step == 0 || clock_now() < until); step++)
        switch (loop->list) { PHASE_LISTS(LIST_CASE) }
    return OK;
}
