#include "src/kinds/reaction_diffusion/noise.h"

#include "src/expr/bounds.h"

static const struct offset HERE;

struct field_value {
    int field;
    double value;
};

/* Everything else has some ordinary value. */
static struct interval ordinary_leaf(const void *context, const struct instruction *leaf) {
    const struct field_value *at = context;
    bool is_own = leaf->op == OP_FIELD && leaf->which == at->field;
    return is_own ? (struct interval){at->value, at->value} : (struct interval){1e-10, 1e10};
}

static double amplitude_at(struct model *m, int field, double value) {
    struct leaf_bounds leaves = {ordinary_leaf, &(struct field_value){field, value}};
    return interval_magnitude(graph_bounds(&m->graph, m->amplitudes[field], leaves));
}

bool noise_is_kicked(struct model *m, int field) {
    return m->normals && amplitude_at(m, field, 0) == 0 && amplitude_at(m, field, 1e-300) > 1e-240;
}

static term step_length(struct graph *g) {
    return graph_leaf(g, OP_STEP_LENGTH, 0, HERE, 0);
}

/* The noise is a slope that holds for one step: amplitude × N(0, 1) / √dt. */
term slope_with_noise(struct model *m, int field, enum stepper stepper) {
    struct graph *g = &m->graph;
    if (!m->normals || m->amplitudes[field] == TERM_ZERO || noise_is_kicked(m, field))
        return m->slopes[field];
    term amplitude = m->amplitudes[field];
    term slope = ADD(m->slopes[field], MUL(DIV(amplitude, CALL(SQRT, step_length(g))), m->normals[field]));
    if (stepper == STEPPER_EULER) return slope;
    /* Any other method follows a step's noise as Stratonovich would. This term takes it back to Itô. */
    term change = graph_derivative(g, amplitude, field, (double[]){1, 0, 0, 0});
    term correction = MUL(MUL(NUMBER(-0.5), amplitude), change);
    return ADD(slope, WHERE(APPLY(UNEQUAL, amplitude, TERM_ZERO), correction, TERM_ZERO));
}

/* The distance from 0 is multiplied by a log-normal number with the right mean and variance. So it keeps its
 * sign, and unlike clipping a normal number, that makes no mass. A frequency's noise vanishes at 1 too, and
 * then the nearer of the two counts. */
term noise_kick(struct model *m, int field, term value) {
    struct graph *g = &m->graph;
    bool is_frequency = amplitude_at(m, field, 1) == 0;
    term bound = is_frequency ? LESS(NUMBER(0.5), value) : TERM_ZERO;
    term distance = SUB(value, bound), relative = DIV(m->amplitudes[field], distance);
    term variance = CALL(LOG1P, MUL(step_length(g), MUL(relative, relative)));
    term deviation = CALL(SQRT, variance);
    term factor = CALL(EXP, MUL(deviation, SUB(m->normals[field], MUL(NUMBER(0.5), deviation))));
    term moved = MUL(distance, factor);
    /* Steps are short enough that a kick hardly ever reaches the other bound. */
    if (is_frequency) moved = APPLY(MAX, APPLY(MIN, moved, TERM_ONE), NUMBER(-1));
    /* On a bound or past it, the variance is not a number. */
    return WHERE(LESS(TERM_ZERO, variance), ADD(bound, moved), value);
}
