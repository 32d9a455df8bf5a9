#include "src/linalg/amg.h"

#include <sys/param.h>

#include "src/linalg/aggregate.h"
#include "src/linalg/algebra.h"

enum { POWER_STEPS = 10, COARSEST_ROWS = 2 };
/* Ten steps of the power method fall short of the largest eigenvalue by a few percent. */
#define POWER_MARGIN 1.1
/* Couplings below this share of a row's strongest are left out of the prolongator, which keeps coarse levels
 * sparse. */
#define INTERPOLATED_SHARE 0.15
/* So are weights below these, on the finest level and on the others, where rows have more of them. */
#define FINEST_WEIGHT_MIN 0.11
#define COARSE_WEIGHT_MIN 0.06
/* For upwind differences, that of a cell Péclet number of about 1.3. */
#define SMOOTHED_ASYMMETRY_MAX 0.4
/* Multiplications for each entry of A beyond which smoothing the prolongator fills the coarse level, as on
 * graphs with hubs. */
#define SMOOTHED_WORK_MAX 60.0

struct building {
    struct run *run;
    struct arena *kept, *coarsening_arena;
    const struct linear_operator *op;
    struct coarsening *coarsening;
    bool reuses, smooths;
    struct arena arena; /* holds the level at hand */
    struct csr a;
    struct rows rows;
    int64_t longest_row;
};

static void building_close(struct building *building) {
    arena_release(&building->arena);
}

/* Aggregation assumes that A nearly annihilates constants. If its rows, or its rows and columns, were scaled,
 * undoing that by the diagonal fits better. */
static enum status scaling_choose(struct building *building, struct hierarchy *hierarchy,
                                  struct unpack_args *how) {
    struct run *run = building->run;
    const struct linear_operator *op = building->op;
    int64_t samples = howmany(op->a.rows, SCALING_STRIDE);
    struct tally misfit;
    TRY(RUN_FOLD(run, scaling_survey, samples, &misfit, op->a, op->inverse_diagonal, op->pinned,
                 hierarchy->symmetric));
    bool rescales = misfit.sum[MISFIT_RESCALED] < misfit.sum[MISFIT_AS_IS] / 2;
    if (!rescales) return OK;
    how->left = op->inverse_diagonal;
    if (!hierarchy->symmetric) return OK;
    struct scaling_make_args scaling = {op->inverse_diagonal};
    TRY(ALLOC(building->kept, scaling.root, op->a.rows));
    TRY(ALLOC(building->kept, scaling.defect_scale, op->a.rows));
    run->backend->kernels->scaling_make(run->stream, &scaling, op->a.rows);
    how->left = how->right = hierarchy->right = scaling.root;
    hierarchy->defect_scale = scaling.defect_scale;
    return OK;
}

static enum status rows_alloc(struct arena *arena, int64_t count, bool has_components, struct rows *rows) {
    *rows = (struct rows){0};
    TRY(ALLOC(arena, rows->diagonal, count));
    TRY(ALLOC(arena, rows->row_sum, count));
    TRY(ALLOC(arena, rows->magnitude, count));
    TRY(ALLOC(arena, rows->strongest, count));
    return has_components ? ALLOC(arena, rows->component, count) : OK;
}

/* Fills in the rows, and bounds the eigenvalues of D⁻¹A. */
static enum status level_measure(struct building *building, bool is_finest, bool symmetric, double *radius) {
    struct run *run = building->run;
    const struct csr *a = &building->a;
    SCRATCH(scratch, run->device);
    real *x[2];
    TRY(ALLOC(&scratch, x[0], a->rows));
    struct tally found;
    TRY(RUN_FOLD(run, rows_measure, a->rows, &found, *a, building->rows, is_finest, x[0]));
    building->longest_row = (int64_t)found.max[ROWS_LONGEST];
    *radius = larger(1, found.max[ROWS_GERSHGORIN]);
    /* With a strong flow, a smoothed prolongator gives coarse levels that no smoother can handle. */
    if (!symmetric) TRY(RUN_FOLD(run, asymmetry_sample, howmany(a->rows, SCALING_STRIDE), &found, *a));
    building->smooths &= symmetric || found.sum[0] <= SMOOTHED_ASYMMETRY_MAX * found.sum[1];
    if ((is_finest && *radius <= 2.01) || !building->smooths) return OK;
    TRY(ALLOC(&scratch, x[1], a->rows));
    int lanes = lanes_for(a->rows, a->entries, building->longest_row);
    for (int step = 0; step < POWER_STEPS; step++)
        RUN_MAP(run, power_step, a->rows, lanes, 1, *a, building->rows.diagonal, x[step % 2], x[!(step % 2)]);
    TRY(RUN_FOLD(run, power_ratio, a->rows, &found, building->rows.diagonal, x[!(POWER_STEPS % 2)],
                 x[POWER_STEPS % 2]));
    *radius = fmin(*radius, larger(1, POWER_MARGIN * sqrt(found.sum[1] / found.sum[0])));
    return OK;
}

static enum status lighten(struct building *building, struct lighten_args how, int64_t width,
                           int64_t longest_row, struct light_csr *light) {
    *light = (struct light_csr){(int32_t)how.a.rows, (int32_t)width,
                                lanes_for(how.a.rows, how.a.entries, longest_row)};
    TRY(ALLOC(building->kept, light->row_start, how.a.rows + 1));
    TRY(ALLOC(building->kept, light->entry, how.a.entries));
    how.to = *light;
    how.lanes = MAX(4, light->lanes);
    how.columns = 1;
    building->run->backend->kernels->lighten(building->run->stream, &how, how.a.rows);
    return OK;
}

/* Gives this level's aggregates in the solver's order, and their number. */
static enum status aggregates_get(struct building *building, int depth, const int32_t **aggregate,
                                  int64_t *count) {
    struct run *run = building->run;
    int64_t rows = building->a.rows;
    struct coarsening *coarsening = building->coarsening;
    *count = 0;
    if (building->reuses ? depth >= coarsening->count : rows <= COARSEST_ROWS) return OK;
    if (!building->reuses) {
        TRY(ALLOC(building->coarsening_arena, coarsening->level[depth].aggregate, rows));
        coarsening->count = depth + 1;
    }
    int32_t *kept = coarsening->level[depth].aggregate, *own = kept;
    const int32_t *order = depth == 0 ? building->op->order : NULL;
    if (order) TRY(ALLOC(&building->arena, own, rows));
    if (!building->reuses)
        TRY(aggregates_find(run, &building->a, &building->rows, own, &coarsening->level[depth].coarse_rows));
    if (order)
        RUN_MAP(run, aggregates_reorder, rows, building->reuses ? kept : own, order, !building->reuses,
                building->reuses ? own : kept);
    *aggregate = own;
    *count = coarsening->level[depth].coarse_rows;
    return OK;
}

struct galerkin {
    struct csr p, r, coarse; /* coarse = r A p; it has no row_start if that was too much work */
};

static enum status galerkin_make(struct building *building, struct arena *arena, struct arena *coarse_arena,
                                 struct prolongator_args how, int64_t coarse_rows, struct galerkin *made) {
    struct run *run = building->run;
    const struct csr *a = &building->a;
    *made = (struct galerkin){0};
    how.p = (struct csr){.rows = a->rows};
    TRY(ALLOC(arena, how.p.row_start, a->rows + 1));
    run->backend->kernels->prolongator(run->stream, &how, a->rows);
    TRY(csr_lay_out(run, arena, &how.p));
    run->backend->kernels->prolongator(run->stream, &how, a->rows);
    made->p = how.p;
    TRY(csr_transpose(run, arena, &made->p, coarse_rows, &made->r));

    SCRATCH(scratch, arena);
    struct csr ap;
    double work_max = how.omega > 0 ? SMOOTHED_WORK_MAX * (double)a->entries + 1e6 : (double)INFINITY;
    TRY(csr_multiply(run, &scratch, a, &made->p, work_max, &ap));
    if (ap.row_start) TRY(csr_multiply(run, coarse_arena, &made->r, &ap, work_max, &made->coarse));
    if (how.omega > 0 && made->coarse.entries > 2 * a->entries) {
        arena_release(coarse_arena);
        made->coarse = (struct csr){0};
    }
    return OK;
}

/* Makes the next level the one at hand, with the transfers between the two. */
static enum status level_descend(struct building *building, struct level *level, const int32_t *aggregate,
                                 int64_t coarse_rows, bool symmetric) {
    struct run *run = building->run;
    SCRATCH(scratch, run->device);
    SCRATCH(next, run->device);
    struct prolongator_args how = {building->a, building->rows, aggregate, INTERPOLATED_SHARE,
                                   .least_weight = level->a.rows ? COARSE_WEIGHT_MIN : FINEST_WEIGHT_MIN};
    struct galerkin made = {0};
    for (int smoothed = building->smooths; !made.coarse.row_start; smoothed = false) {
        arena_release(&scratch);
        how.omega = smoothed ? 4.0 / 3 / fmin(2, level->radius) : 0;
        TRY(galerkin_make(building, &scratch, &next, how, coarse_rows, &made));
    }

    level->is_smoothed = how.omega > 0;
    struct rows fine = building->rows;
    struct tally longest;
    TRY(rows_alloc(&next, coarse_rows, fine.component, &building->rows));
    TRY(RUN_FOLD(run, rows_inherit, coarse_rows, &longest, made.r, fine, building->rows));
    building->a = made.coarse;
    TRY(level_measure(building, false, symmetric, &level[1].radius));
    const struct rows *coarse = &building->rows;
    TRY(lighten(building, (struct lighten_args){.a = made.p}, coarse_rows, 0, &level->p));
    TRY(lighten(building,
                (struct lighten_args){.a = made.r, .below = coarse->diagonal, .right = fine.diagonal},
                made.p.rows, (int64_t)longest.max[0], &level->r));
    TRY(lighten(
        building,
        (struct lighten_args){.a = made.coarse, .below = coarse->diagonal, .row_sum = coarse->row_sum},
        coarse_rows, building->longest_row, &level[1].a));
    arena_release(&building->arena);
    arena_absorb(&building->arena, &next);
    return OK;
}

enum status amg_build(struct run *run, struct arena *arena, const struct linear_operator *op,
                      struct coarsening *coarsening, struct arena *coarsening_arena,
                      struct hierarchy *hierarchy) {
    *hierarchy = (struct hierarchy){.count = 1,
                                    .symmetric = op->traits.asymmetry.row < 0,
                                    .defect_scale = op->inverse_diagonal,
                                    .complexity = 1};
    SCOPED(building_close)
    struct building building = {run,
                                arena,
                                coarsening_arena,
                                op,
                                coarsening,
                                .reuses = coarsening->count > 0,
                                .smooths = true,
                                .arena.pool = arena->pool};
    struct unpack_args how = {.a = op->a, .dropped = op->pinned};
    TRY(scaling_choose(&building, hierarchy, &how));
    TRY(csr_unpack(run, &building.arena, &how));
    building.a = how.to;
    TRY(rows_alloc(&building.arena, op->a.rows, op->traits.unknowns_per_node > 1, &building.rows));
    if (building.rows.component)
        RUN_MAP(run, components_deal, op->a.rows, op->order, op->traits.unknowns_per_node,
                building.rows.component);
    TRY(level_measure(&building, true, hierarchy->symmetric, &hierarchy->level[0].radius));

    for (; hierarchy->count < LEVELS_MAX; hierarchy->count++) {
        const int32_t *aggregate = NULL;
        int64_t coarse_rows;
        TRY(aggregates_get(&building, hierarchy->count - 1, &aggregate, &coarse_rows));
        if (coarse_rows == 0) break;
        TRY(level_descend(&building, &hierarchy->level[hierarchy->count - 1], aggregate, coarse_rows,
                          hierarchy->symmetric));
        hierarchy->complexity += (double)building.a.entries / (double)how.to.entries;
    }
    return OK;
}
