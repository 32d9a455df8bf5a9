/* The power method on differences of slopes, J v ≈ F(y + v) − F(y), as in the paper on RKC. Sizes are
 * relative to each field's own, so that units do not matter. The direction is kept for the next estimate. */
#include "src/stepping/march.h"

#include <float.h>

enum { ITERATIONS_MAX = 30 };
#define MARGIN 1.15 /* the method approaches the radius from below */

static double scale_of(const struct march *m, int field) {
    double scale = fmax(m->scales[field].now, 1e-6 * m->scales[field].peak);
    for (int other = 0; scale == 0 && other < m->grid.slopes->outputs; other++) scale = m->scales[other].now;
    return scale > 0 ? scale : 1;
}

/* It is positive, so that the first evaluation survives a square root of a field that is 0. */
static void direction_seed(struct march *m) {
    const struct grid *grid = &m->grid;
    for (int field = 0; field < grid->slopes->outputs; field++) {
        double scale = scale_of(m, field);
        for (int64_t cell = 0, i = (int64_t)field * grid->cells; cell < grid->cells; cell++, i++)
            state_set(m->host, grid->is_narrow, i,
                      scale * (double)(random_mix((uint64_t)i + 1) >> 40) * 0x1p-24);
    }
    int64_t bytes = grid_state_bytes(grid);
    m->run->backend->upload(m->run->stream, (char *)m->buffers.extras + EXTRA_DIRECTION * bytes, m->host,
                            bytes);
    m->saved.steps = -1;
    m->stiffness.direction_size = 0.5;
    m->stiffness.radius = fmax(m->rate, 1 / m->span);
}

static enum status size_of(struct march *m, const void *disturbed, double *size) {
    TRY(march_measure(m, disturbed, m->buffers.state, NULL, m->trial));
    double squares = 0;
    for (int field = 0; field < m->grid.slopes->outputs; field++)
        squares += m->trial[field].change_squares / scale_of(m, field) / scale_of(m, field);
    *size = sqrt(squares / m->grid.cells / m->grid.slopes->outputs);
    return run_poll(m->run);
}

enum status radius_estimate(struct march *m) {
    struct stiffness *stiffness = &m->stiffness;
    if (stiffness->direction_size == 0) direction_seed(m);
    stiffness->measured_at = m->at.steps;
    double wanted = sqrt(m->grid.is_narrow ? (double)FLT_EPSILON : DBL_EPSILON), size,
           ratio = stiffness->radius / MARGIN, mean = ratio;
    void *in = m->buffers.next, *out = m->buffers.spare;
    struct stage stage = {.base.wide = 1, .keeps = 1, .kept = EXTRA_FIRST_SLOPE, .kept_slope.wide = 1};
    stage.extra[EXTRA_DIRECTION].wide = wanted / stiffness->direction_size;
    TRY(march_stage(m, &stage, 0, m->buffers.state, in));
    TRY(size_of(m, in, &size));
    for (int k = 0; k < ITERATIONS_MAX && size > 0 && isfinite(size); k++) {
        stage = (struct stage){.base.wide = 1,
                               .slope.wide = wanted / size / ratio,
                               .keeps = 1,
                               .kept = EXTRA_DIRECTION,
                               .kept_change.wide = 1};
        stage.extra[EXTRA_FIRST_SLOPE].wide = -stage.slope.wide;
        stiffness->direction_size = size;
        TRY(march_stage(m, &stage, 0, in, out));
        TRY(size_of(m, out, &size));
        if (!isfinite(size)) break;
        /* A pair of complex eigenvalues makes the ratio swing, and the mean of two stays put. */
        double before = mean, latest = fmax(size / wanted * ratio, 1 / m->span);
        mean = k ? sqrt(latest * ratio) : latest;
        ratio = latest;
        if (k > 0 && fabs(mean - before) <= 0.005 * mean) break;
        void *swapped = in;
        in = out, out = swapped;
    }
    stiffness->radius = fmax(MARGIN * mean, m->rate_floor);
    return OK;
}
