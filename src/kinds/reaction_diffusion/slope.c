/* A field's whole slope: what can be settled only once its equation has been expanded.
 *
 * A placeholder is a leaf that reads a field past the model's last. The derivative of the slope with respect
 * to it shows how the equation uses what it stands beside. */
#include "src/kinds/reaction_diffusion/stencil.h"

static const struct offset HERE;

static term placeholder(struct model *m, int32_t number, int test) {
    return graph_leaf(&m->graph, OP_FIELD, m->field_count + number, HERE, test);
}

static term use_of(struct model *m, term slope, int32_t placeholder_field) {
    m->work += slope / 64;
    return graph_derivative(&m->graph, slope, placeholder_field, (double[]){1, 1, 1, 1});
}

term probe_placeholder(struct model *m) {
    return placeholder(m, 0, 0);
}

term choice_by_use(struct model *m, enum use_test test, term if_so, term otherwise) {
    struct graph *g = &m->graph;
    if (if_so == otherwise) return if_so;
    int32_t number = ++m->placeholders;
    return ADD(placeholder(m, number, 0), WHERE(placeholder(m, number, (int)test), if_so, otherwise));
}

struct settling {
    struct model *model;
    term slope; /* with its placeholders; 0 to take every test as passed */
};

static term placeholder_settle(void *context, term leaf) {
    const struct settling *settling = context;
    struct model *m = settling->model;
    struct graph *g = &m->graph;
    const struct instruction now = g->terms[leaf];
    if (now.op != OP_FIELD || now.which < m->field_count) return leaf;
    if (now.value == 0) return TERM_ZERO;
    if (!settling->slope) return TERM_ONE;
    term use =
        graph_substitute(g, use_of(m, settling->slope, now.which), placeholder_settle, &(struct settling){m});
    if (now.value == USE_IS_POSITIVE) return LESS(TERM_ZERO, use);
    if (now.value == USE_IS_BESIDE_A_FLUX && !m->has_moved_owner) return TERM_ZERO;
    return g->terms[use].depends & (now.value == USE_IS_UNIFORM ? ON_CELL : ON_STATE) ? TERM_ZERO : TERM_ONE;
}

/* What the equation multiplies diffusion through the probed wall by. */
static term diffusion_weight(struct model *m, const struct scope *scope, struct given *equation) {
    term probed = given_expand(m, scope, equation, equation->rank, scope->owner->subscripts);
    return use_of(m, probed, m->field_count);
}

/* The wall's area over the last cell's mean area. Weights such as the 1/x of `diffuse(x, u)/x` make it differ
 * from 1. */
static term area_ratio(struct model *m, const struct scope *scope, struct given *equation, int side) {
    struct graph *g = &m->graph;
    struct scope probing = *scope;
    probing.probed_wall = (int8_t)(side + 1);
    struct scope on_wall = scope_on_wall(m, &probing, side);
    term own = diffusion_weight(m, &probing, equation), wall = diffusion_weight(m, &on_wall, equation);
    if (g->status || own == wall || g->terms[own].depends & ON_STATE) return TERM_ONE;
    return WHERE(APPLY(UNEQUAL, MUL(own, wall), TERM_ZERO), DIV(own, wall), TERM_ONE);
}

/* Derivatives find a wall with a flux closed, and the flux is a source in the last cell. So all of it comes
 * in, however the equation moves the field. */
static term inflow_expand(struct model *m, const struct scope *scope, struct given *equation, int side) {
    struct graph *g = &m->graph;
    struct scope at_wall = condition_scope(m, scope, side, scope->owner->group, scope->owner->subscripts);
    at_wall.is_on_face = true; /* which no mirror image needs, so the flux may use the field's value there */
    term flux = amount_expand(m, &at_wall, scope->owner->group->sides[side].amounts);
    term per_cell = DIV(area_ratio(m, scope, equation, side), m->spacing_terms[side / 2]);
    return WHERE(graph_leaf(g, OP_AT_EDGE, side, HERE, 0), MUL(per_cell, flux), TERM_ZERO);
}

term slope_expand(struct model *m, const struct scope *scope, struct given *equation) {
    struct graph *g = &m->graph;
    int32_t earlier = m->placeholders;
    m->has_moved_owner = false;
    term slope = given_expand(m, scope, equation, equation->rank, scope->owner->subscripts);
    if (m->placeholders > earlier)
        slope = graph_substitute(g, slope, placeholder_settle, &(struct settling){m, slope});
    for (int side = 0; side < SIDES; side++)
        if (scope->owner->group->sides[side].kind == CONDITION_FLUX)
            slope = ADD(slope, inflow_expand(m, scope, equation, side));
    return slope;
}
