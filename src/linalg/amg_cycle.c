#include "src/linalg/amg.h"

#include <string.h>

enum status amg_cycle_alloc(struct amg_cycle *cycle, struct arena *arena) {
    int64_t columns = cycle->columns;
    TRY(ALLOC(arena, cycle->spare, columns * cycle->op->a.rows));
    TRY(ALLOC(arena, cycle->level[0].spare, columns * cycle->op->a.rows));
    for (int depth = 1; depth < cycle->hierarchy->count; depth++) {
        int64_t count = columns * cycle->hierarchy->level[depth].a.rows;
        TRY(ALLOC(arena, cycle->level[depth].b, count));
        TRY(ALLOC(arena, cycle->level[depth].x, count));
        TRY(ALLOC(arena, cycle->level[depth].spare, count));
    }
    return OK;
}

/* Before the coarse correction, and again after it. A second sweep pays where it is cheap beside the rest of
 * the cycle. */
static int sweeps_at(const struct hierarchy *hierarchy, int depth) {
    return depth > 1 || (depth == 0 && hierarchy->complexity > 1.6) ? 2 : 1;
}

/* Jacobi sweeps with these factors make the Chebyshev polynomial that damps the upper part of the spectrum. A
 * nonsymmetric matrix has complex eigenvalues, for which plain damping is safe. */
static double omega_at(const struct hierarchy *hierarchy, int depth, int sweep) {
    double high = hierarchy->level[depth].radius, low = high / (sweeps_at(hierarchy, depth) == 1 ? 5 : 8);
    if (!hierarchy->symmetric) return fmin(1, 1.5 / high);
    return 2 / (high + low + (high - low) * cos(M_PI * (sweep + 0.5) / sweeps_at(hierarchy, depth)));
}

static void transfer(const struct amg_cycle *cycle, const struct light_csr *m, struct transfer_args how) {
    how.lanes = m->lanes;
    how.columns = cycle->columns;
    how.m = *m;
    cycle->run->backend->kernels->transfer(cycle->run->stream, &how, m->rows);
}

/* The result is in the level's `spare`. */
static void coarse_relax(const struct amg_cycle *cycle, int depth, float keep, double omega) {
    const struct light_csr *a = &cycle->hierarchy->level[depth].a;
    RUN_MAP(cycle->run, coarse_relax, a->rows, a->lanes, cycle->columns, *a, cycle->level[depth].x,
            cycle->level[depth].b, keep, (float)omega, cycle->level[depth].spare);
}

static void coarse_smooth(struct amg_cycle *cycle, int depth, int first_sweep) {
    for (int sweep = first_sweep; sweep < sweeps_at(cycle->hierarchy, depth); sweep++) {
        coarse_relax(cycle, depth, 1, omega_at(cycle->hierarchy, depth, sweep));
        float *newest = cycle->level[depth].spare;
        cycle->level[depth].spare = cycle->level[depth].x;
        cycle->level[depth].x = newest;
    }
}

/* Solves roughly for the defect in the `spare` of the level above. */
static void coarse_solve(struct amg_cycle *cycle, int depth) {
    const struct hierarchy *hierarchy = cycle->hierarchy;
    transfer(cycle, &hierarchy->level[depth - 1].r,
             (struct transfer_args){.from = cycle->level[depth - 1].spare,
                                    .b = cycle->level[depth].b,
                                    .x = cycle->level[depth].x,
                                    .omega = (float)omega_at(hierarchy, depth, 0)});
    /* A plain prolongator loses accuracy on every level, which a second visit makes up for. Each doubles the
     * launches below. */
    int plain_above = 0;
    for (int above = 0; above < depth; above++) plain_above += !hierarchy->level[above].is_smoothed;
    int visits = !hierarchy->level[depth - 1].is_smoothed && plain_above <= 2 ? 2 : 1;
    for (int visit = 0; visit < visits; visit++) {
        coarse_smooth(cycle, depth, visit == 0);
        if (depth + 1 < hierarchy->count) {
            coarse_relax(cycle, depth, 0, 1);
            coarse_solve(cycle, depth + 1);
            transfer(cycle, &hierarchy->level[depth].p,
                     (struct transfer_args){.from = cycle->level[depth + 1].x, .x = cycle->level[depth].x});
        }
        coarse_smooth(cycle, depth, 0);
    }
}

static void fine_correct(struct amg_cycle *cycle, const real *b, real *x) {
    const struct hierarchy *hierarchy = cycle->hierarchy;
    struct defect_args defect = {cycle->op->a,         x, cycle->columns, b, hierarchy->defect_scale,
                                 cycle->level[0].spare};
    struct transfer_args up = {.fine = x, .fine_scale = hierarchy->right};
    for (int column = 0; column < cycle->columns; column++) {
        defect.size[column] = 1 / cycle->size[column];
        up.fine_size[column] = cycle->size[column];
    }
    cycle->run->backend->kernels->defect(cycle->run->stream, &defect, cycle->op->a.rows);
    coarse_solve(cycle, 1);
    up.from = cycle->level[1].x;
    transfer(cycle, &hierarchy->level[0].p, up);
}

/* The sweeps alternate between two vectors, and their number is even, so the last lands in `out`. */
void amg_apply(struct amg_cycle *cycle, const real *in, real *out) {
    const struct linear_operator *op = cycle->op;
    real *x = NULL;
    for (int sweep = 0, sweeps = sweeps_at(cycle->hierarchy, 0); sweep < 2 * sweeps; sweep++) {
        if (sweep == sweeps && cycle->hierarchy->count > 1) fine_correct(cycle, in, x);
        real *to = sweep % 2 ? out : cycle->spare;
        RUN_MAP(cycle->run, relax, op->a.rows, op->a, x, cycle->columns, in, op->inverse_diagonal,
                omega_at(cycle->hierarchy, 0, sweep % sweeps), to);
        x = to;
    }
}
