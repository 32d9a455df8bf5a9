/* The power method on differences of slopes, J v ≈ F(y + v) − F(y), as in the paper on RKC. Sizes are
 * relative to each field's own, so that units do not matter. The direction is kept for the next estimate. */
#include "src/stepping/march.h"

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
    m->run->backend->upload(m->run->stream, march_extra(m, EXTRA_DIRECTION), m->host, grid_state_bytes(grid));
    m->saved.steps = -1;
    m->stiffness.direction_size = 0.5;
    if (m->stiffness.radius == 0) m->stiffness.radius = fmax(m->rate, 1 / m->span);
}

static enum status size_of(struct march *m, const void *disturbed, double *size) {
    TRY(march_measure(m, disturbed, m->buffers.state, m->trial));
    double squares = 0;
    for (int field = 0; field < m->grid.slopes->outputs; field++)
        squares += m->trial[field].change_squares / scale_of(m, field) / scale_of(m, field);
    *size = sqrt(squares / m->grid.cells / m->grid.slopes->outputs);
    return run_poll(m->run);
}

/* Whether a disturbance is neither lost in rounding nor so large that the slopes bend. */
static bool is_usable(double size, double wanted) {
    return size > wanted / 100 && size < wanted * 100;
}

/* Puts the state plus the direction in `next`, and keeps the slope at the state. */
static enum status disturb(struct march *m, double wanted, double *size) {
    struct stage stage = {.base.wide = 1, .keeps = 1, .kept = EXTRA_FIRST_SLOPE, .kept_slope.wide = 1};
    stage.extra[EXTRA_DIRECTION].wide = wanted / m->stiffness.direction_size;
    TRY(march_stage(m, &stage, 0, m->buffers.state, m->buffers.next));
    return size_of(m, m->buffers.next, size);
}

enum status radius_estimate(struct march *m) {
    struct stiffness *stiffness = &m->stiffness;
    double wanted = sqrt(march_epsilon(m)), size = 0, slowest = 1 / m->span;
    stiffness->measured_at = m->at.steps;
    if (stiffness->direction_size > 0) TRY(disturb(m, wanted, &size));
    if (!is_usable(size, wanted)) {
        direction_seed(m);
        TRY(disturb(m, wanted, &size));
    }
    /* `guess` scales a difference back to the wanted size. A pair of complex eigenvalues makes the ratio
     * swing, and the mean of two stays put. */
    double guess = stiffness->radius / MARGIN, ratio = 0, mean = guess;
    void *in = m->buffers.next, *out = m->buffers.spare;
    for (int k = 0; k < ITERATIONS_MAX && size > 0; k++) {
        struct stage stage = {.base.wide = 1,
                              .slope.wide = wanted / size / guess,
                              .keeps = 1,
                              .kept = EXTRA_DIRECTION,
                              .kept_change.wide = 1};
        stage.extra[EXTRA_FIRST_SLOPE].wide = -stage.slope.wide;
        stiffness->direction_size = size;
        double grown;
        TRY(march_stage(m, &stage, 0, in, out));
        TRY(size_of(m, out, &grown));
        if (!isfinite(grown)) break;
        bool is_still = grown < wanted / 2 && guess <= slowest;
        guess = fmax(slowest, guess * (grown > 0 ? grown / wanted : wanted));
        if (!is_usable(grown, wanted) && !is_still) continue;
        double before = mean;
        mean = ratio > 0 && !is_still ? sqrt(guess * ratio) : guess;
        if (is_still || (ratio > 0 && fabs(mean - before) <= 0.005 * mean)) break;
        void *swapped = in;
        in = out, out = swapped, size = grown, ratio = guess;
    }
    stiffness->radius = fmax(MARGIN * mean, m->rate_floor);
    return OK;
}
