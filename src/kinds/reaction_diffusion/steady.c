/* A state that hardly changes is steady only if no later forcing stirs it, and a small disturbance does not
 * grow. */
#include "src/kinds/reaction_diffusion/simulation.h"

#include <float.h>
#include <string.h>

/* ---- Later forcing. */

struct present {
    const struct simulation *simulation;
    struct interval times;
};

/* A field may also be as much again as it has ever been, or 1 if it never was anything. So a rate that will
 * change counts even while what it multiplies is next to nothing. */
static struct interval present_leaf(const void *context, const struct instruction *leaf) {
    const struct present *present = context;
    if (leaf->op != OP_FIELD) return landscape_bounds(&present->simulation->landscape, leaf, present->times);
    const struct march *march = &present->simulation->march;
    const struct field_measure *measure = &march->measures[leaf->which];
    double peak = march->scales[leaf->which].peak, more = peak > 0 ? peak : 1;
    return (struct interval){measure->min, measure->max + more};
}

static double scaled(double change, struct interval factor) {
    return change == 0 || interval_is_zero(factor) ? 0 : change * interval_magnitude(factor);
}

/* A bound on how far time alone can move a term, from those of its operands. */
static double drift_of(const struct instruction *now, struct interval own, const struct interval *bounds,
                       const double *drifts) {
    double range = own.high - own.low, a = drifts[now->in[0]], b = drifts[now->in[1]], c = drifts[now->in[2]];
    if (now->op == OP_TIME) return range;
    if (a == 0 && b == 0 && c == 0) return 0;
    switch (now->op) {
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_NEGATE: return fmin(range, a + b);
    case OP_MULTIPLY: return fmin(range, scaled(a, bounds[now->in[1]]) + scaled(b, bounds[now->in[0]]));
    case OP_WHERE: return a == 0 ? fmin(range, fmax(b, c)) : range;
    default: return range;
    }
}

static enum status forcing_is_over(struct simulation *s, bool *is_over) {
    struct model *m = &s->model;
    *is_over = true;
    if (!s->program.uses_clock) return OK;
    SCRATCH(scratch, s->task->run.host);
    SCOPED(closure_free) struct closure closure = graph_closure(&m->graph, m->slopes, m->field_count);
    struct interval *bounds;
    double *drifts;
    TRY(m->graph.status);
    TRY(ALLOC(&scratch, bounds, m->graph.count));
    TRY(ALLOC(&scratch, drifts, m->graph.count));
    TRY(landscape_range_maps(&s->landscape));
    struct present present = {s, {s->march.at.t, s->params->t_end}};
    closure_bounds(&m->graph, closure, (struct leaf_bounds){present_leaf, &present}, bounds);
    drifts[TERM_ZERO] = 0;
    for (const term *k = closure.terms; k < closure.terms + closure.count; k++)
        drifts[*k] = drift_of(&m->graph.terms[*k], bounds[*k], bounds, drifts);
    for (int field = 0; field < m->field_count; field++)
        *is_over &= drifts[m->slopes[field]] <= s->march.steady_tolerance;
    return OK;
}

/* ---- A small disturbance. A disturbed copy of the state runs on, and is looked at each time that its age
 * doubles. */

enum { LOOKS_MAX = 200, STEPS_MIN = 300 };

struct disturbance {
    double size;
    double distance, slowest; /* from the state at the last look; the least rate of change at any */
};

/* It is positive, so it also brings in a species that is absent. A field that nothing changes is left alone.
 */
static void state_disturb(const struct simulation *s, double share, struct disturbance *disturbances,
                          void *copy) {
    const struct march *march = &s->march;
    double largest = 0;
    for (int field = 0; field < s->model.field_count; field++)
        largest = fmax(largest, march->scales[field].peak);
    for (int field = 0; field < s->model.field_count; field++) {
        double scale = fmax(march->scales[field].peak, measure_magnitude(&march->measures[field]));
        if (scale == 0) scale = 0.01 * (largest > 0 ? fmin(largest, 1) : 1);
        disturbances[field] = (struct disturbance){.size = share * scale, .slowest = INFINITY};
        double size = s->model.slopes[field] == TERM_ZERO ? 0 : share * scale;
        for (int64_t i = (int64_t)field * s->model.cells; i < (field + 1LL) * s->model.cells; i++) {
            double value = state_get(march->host, march->grid.is_narrow, i);
            state_set(copy, march->grid.is_narrow, i,
                      value + size * (double)(random_mix((uint64_t)i + 1) >> 40) * 0x1p-24);
        }
    }
}

enum verdict { UNDECIDED, STAYS, LEAVES };

/* A copy that moves far has left only if it sped up: it may also be settling the last of the way. */
static enum verdict look_judge(const struct simulation *s, const struct march *copy,
                               const struct field_measure *apart, struct disturbance *disturbances) {
    double elapsed = s->march.at.t - s->params->t_start, age = copy->at.t - s->march.at.t;
    bool is_still = true, is_growing = false;
    for (int field = 0; field < s->model.field_count; field++) {
        struct disturbance *own = &disturbances[field];
        double rate = copy->measures[field].change_max / copy->last_length,
               distance = apart[field].change_max;
        if (distance > 100 * own->size && (rate > 2 * own->slowest || distance > 4 * own->distance) &&
            own->distance > 0)
            return LEAVES;
        is_still &= rate * fmin(copy->span, 1e3 * (elapsed + age)) <= 0.01 * own->size;
        is_growing |= distance > 1.2 * own->distance && distance > 0.01 * own->size;
        own->distance = distance;
        own->slowest = fmin(own->slowest, rate);
    }
    bool has_waited = copy->at.steps >= STEPS_MIN && age >= 4 * elapsed;
    return march_is_over(copy) || (!is_growing && (is_still || has_waited)) ? STAYS : UNDECIDED;
}

static enum status copy_follow(struct simulation *s, struct march *copy, struct arena *host,
                               struct arena *device, enum verdict *verdict) {
    int fields = s->model.field_count;
    struct disturbance *disturbances;
    struct field_measure *apart;
    TRY(ALLOC(host, disturbances, fields));
    TRY(ALLOC(host, apart, fields));
    TRY(ALLOC(host, copy->scales, fields));
    TRY(arena_alloc(host, 1, (size_t)grid_state_bytes(&copy->grid), &copy->host));
    memcpy(copy->scales, s->march.scales, sizeof *copy->scales * (size_t)fields);
    TRY(march_save(&s->march));
    state_disturb(s, 100 * copy->tolerance, disturbances, copy->host);
    TRY(march_open(copy, host, device));
    run_enter(copy->run, STAGE_SOLVE);
    for (*verdict = UNDECIDED; *verdict == UNDECIDED;) {
        double stop = copy->at.stop;
        enum status status = march_advance(copy);
        if (status == ERR_DIVERGED) *verdict = LEAVES;
        TRY(status == ERR_DIVERGED ? run_poll(copy->run) : status);
        if (copy->at.stop == stop) continue;
        TRY(march_measure(copy, copy->buffers.state, s->march.buffers.state, apart));
        *verdict = look_judge(s, copy, apart, disturbances);
    }
    return OK;
}

/* Gives the copy's age at which it left, or 0 if it stayed. */
static enum status disturbance_try(struct simulation *s, double *left_after) {
    const struct march *march = &s->march;
    SCRATCH(host, march->run->host);
    SCRATCH(device, march->run->device);
    double now = march->at.t, stops[LOOKS_MAX];
    /* Formulas in t are known to be quiet only up to the end. */
    double horizon = s->program.uses_clock ? s->params->t_end - now : march->span;
    SCOPED(march_close)
    struct march copy = {.run = march->run,
                         .grid = march->grid,
                         .stops = stops,
                         .stepper = s->model.normals ? STEPPER_RK45 : STEPPER_AUTO,
                         .tolerance = march->grid.is_narrow ? 1e-5 : 1e-6,
                         .span = horizon,
                         .rate = march->rate,
                         .rate_floor = march->rate_floor,
                         .at = {.t = now}};
    copy.grid.plan = NULL;
    copy.grid.is_auxiliary = true;
    double age =
        fmax(fmin(1 / march->rate, 1e-3 * horizon), fmax(1e-30 * horizon, 1e6 * DBL_EPSILON * fabs(now)));
    for (int look = 0; ldexp(age, look) < horizon; look++) stops[copy.stop_count++] = now + ldexp(age, look);
    stops[copy.stop_count++] = now + horizon;
    enum verdict verdict = STAYS;
    march_plan(&copy);
    if (now + horizon > now) TRY(copy_follow(s, &copy, &host, &device, &verdict));
    s->march.at.evaluations += copy.at.evaluations;
    *left_after = verdict == LEAVES ? fmax(copy.at.t - now, DBL_MIN) : 0;
    return OK;
}

enum status steady_confirm(struct simulation *s) {
    struct march *march = &s->march;
    double elapsed = march->at.t - s->params->t_start, left_after = 0;
    bool is_unforced;
    march->is_steady = false;
    TRY(forcing_is_over(s, &is_unforced));
    if (is_unforced) TRY(disturbance_try(s, &left_after));
    march->is_steady = is_unforced && left_after == 0;
    march->steady_after = march->at.t + (is_unforced ? fmax(elapsed, left_after) : elapsed / 50);
    return OK;
}
