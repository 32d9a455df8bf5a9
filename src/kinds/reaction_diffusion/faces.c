/* Derivatives as differences of the fluxes through a cell's faces. The two cells that share a face compute
 * the same flux, so what one loses the other gains. */
#include "src/kinds/reaction_diffusion/stencil.h"

/* ---- A formula's value on a face. */

/* The factor of a term that depends on position alone, such as a mask. A field counts as 1. */
static term material_of(struct graph *g, term value, int depth) {
    enum { DEPTH_MAX = 8 };
    const struct instruction now = g->terms[value];
    if (graph_knows(g, value)) return CALL(ABS, value);
    if ((now.depends & ~ON_PARAMETER) == ON_PLACE) return value;
    if (!(now.depends & ON_CELL) || now.op < OP_OUTPUT || depth == DEPTH_MAX || g->status) return TERM_ONE;
    if (now.op == OP_WHERE && !(g->terms[now.in[0]].depends & ON_STATE))
        return WHERE(now.in[0], material_of(g, now.in[1], depth + 1), material_of(g, now.in[2], depth + 1));
    if (now.op == OP_NEGATE) return material_of(g, now.in[0], depth + 1);
    if (now.op == OP_MULTIPLY || now.op == OP_DIVIDE || now.op == OP_RECIPROCAL) {
        term first = material_of(g, now.in[0], depth + 1);
        if (now.op == OP_RECIPROCAL) return CALL(RECIPROCAL, first);
        return graph_apply(g, now.op, first, material_of(g, now.in[1], depth + 1), 0);
    }
    if (now.op != OP_ADD && now.op != OP_SUBTRACT) return TERM_ONE;
    /* A sum has the factor that its parts share. */
    term first = material_of(g, now.in[0], depth + 1), second = material_of(g, now.in[1], depth + 1);
    return graph_knows(g, first) && graph_knows(g, second) ? APPLY(MAX, first, second)
           : first == second                               ? first
                                                           : TERM_ONE;
}

/* The coefficient between two cells. A material takes the harmonic mean, which is exact for layers and closes
 * a cell where it is 0. What depends on the fields takes the plain mean, or a front could never enter such a
 * cell. A product of the two kinds gets both. */
static term coefficient_mean(struct graph *g, term a, term b) {
    if (a == b || g->status) return a;
    if (!((g->terms[a].depends | g->terms[b].depends) & ON_STATE))
        return WHERE(LESS(TERM_ZERO, MUL(CALL(SIGN, a), CALL(SIGN, b))), MUL(a, DIV(ADD(b, b), ADD(a, b))),
                     TERM_ZERO);
    term p = material_of(g, a, 0), q = material_of(g, b, 0);
    if (p == q) return MEAN(a, b);
    term sum = ADD(p, q), harmonic_share = MUL(NUMBER(4), MUL(DIV(p, sum), DIV(q, sum)));
    return MUL(WHERE(APPLY(EQUAL, p, q), TERM_ONE, APPLY(MAX, harmonic_share, TERM_ZERO)), MEAN(a, b));
}

/* A formula on one of a cell's faces. */
struct face {
    const struct derivative *d;
    const struct syntax *tree;
    int axis, by;
    bool is_coefficient; /* rather than a velocity, which takes the plain mean */
    term gradient;       /* that the formula multiplies, or 1 */
};

/* With `carried`, if it is not 0, in place of the field that is moved. It is 0 on a closed wall. */
static term face_value(const struct face *face, term carried) {
    const struct derivative *d = face->d;
    struct model *m = d->model;
    struct graph *g = &m->graph;
    int side = side_of(face->axis, face->by);
    struct scope near = d->scope, far = d->scope;
    near.carried = far.carried = carried;
    near.across = (int8_t)(1 + side);
    far.across = (int8_t)(1 + (side ^ 1));
    term own = syntax_expand(m, &near, face->tree),
         other = neighbour(m, &far, face->tree, face->axis, face->by);
    term lower = face->by > 0 ? own : other, upper = face->by > 0 ? other : own;
    term value = face->is_coefficient ? coefficient_mean(g, lower, upper)
                 : own == other       ? own
                                      : MEAN(lower, upper);
    if (d->closed >> side & 1) return WHERE(closed_test(d, face->axis, face->by), TERM_ZERO, value);
    term at_wall = wall_test(m, &d->scope, face->axis, face->by);
    if (at_wall == TERM_ZERO || d->scope.is_start) return WHERE(at_wall, own, value);
    struct scope on_wall = scope_on_wall(m, &near, side);
    term wall = syntax_expand(m, &on_wall, face->tree);
    /* A value on the wall drives a flux across the half cell before it. */
    if (face->is_coefficient && wall_has(m, side, CONDITION_VALUE) && wall != own) wall = MEAN(own, wall);
    return WHERE(at_wall, wall, value);
}

/* ---- What a flow carries. */

/* A quantity in a cell and around it, towards one face. */
struct row {
    term behind, here, next, after_next;
    term wall; /* if the face is one */
};

/* Its value on the face, for a flow that leaves the cell and for one that enters. */
struct carried {
    term leaving, entering;
};

static struct carried carried_of(const struct derivative *d, struct row row, int axis, int by) {
    struct model *m = d->model;
    struct graph *g = &m->graph;
    struct carried inside = {graph_apply(g, OP_FACE, row.behind, row.here, row.next),
                             graph_apply(g, OP_FACE, row.after_next, row.next, row.here)};
    if (d->closed >> side_of(axis, by) & 1) return inside;
    term at_wall = wall_test(m, &d->scope, axis, by);
    term outflow = outflow_value(d, side_of(axis, by), row.here, row.wall);
    return (struct carried){WHERE(at_wall, outflow, inside.leaving),
                            WHERE(at_wall, row.wall, inside.entering)};
}

/* One cell between two walls has no second neighbour, and needs none. */
static int second_neighbour(const struct model *m, int axis, int by) {
    return m->extent[axis] > 1 ? 2 * by : by;
}

static struct row operand_row(const struct derivative *d, int axis, int by) {
    struct model *m = d->model;
    struct graph *g = &m->graph;
    struct row row = {.here = d->here};
    row.behind = neighbour(m, &d->scope, d->operand, axis, -by);
    row.next = neighbour(m, &d->scope, d->operand, axis, by);
    row.after_next = neighbour(m, &d->scope, d->operand, axis, second_neighbour(m, axis, by));
    row.wall = MEAN(d->here, operand_beyond(d, axis, by));
    return row;
}

static term moved_field_at(const struct derivative *d, int axis, int cells) {
    struct scope scope = d->scope;
    scope.offset.along[axis] = (int8_t)cells;
    return leaf_expand(d->model, &scope, OP_FIELD, d->moved->field, d->moved->group, d->moved->subscripts);
}

static struct row moved_field_row(const struct derivative *d, int axis, int by) {
    struct graph *g = &d->model->graph;
    struct row row = {.here = moved_field_at(d, axis, 0)};
    row.behind = moved_field_at(d, axis, -by);
    row.next = moved_field_at(d, axis, by);
    row.after_next = moved_field_at(d, axis, second_neighbour(d->model, axis, by));
    row.wall = MEAN(row.here, row.next);
    return row;
}

/* A derivative as it should be if the equation adds it, and if the equation subtracts it. */
struct by_sign {
    term added, subtracted;
};

/* Godunov's rule: of the values that a flux takes between the two sides of a face, take the one that levels
 * the jump between them. Which that is depends on the sign with which the equation takes the flux. */
static struct by_sign godunov_choice(struct graph *g, struct carried f, int by, term least, term most) {
    term is_higher = LESS(f.entering, f.leaving);
    struct by_sign upper = {WHERE(is_higher, least, most), WHERE(is_higher, most, least)};
    return by > 0 ? upper : (struct by_sign){upper.subtracted, upper.added};
}

/* If a field's speed depends on the field, its waves need not travel with it, and the flux may peak between
 * the two sides. */
static term transport_flux(const struct face *face, bool carries_itself) {
    struct graph *g = &face->d->model->graph;
    struct carried f = carried_of(face->d, operand_row(face->d, face->axis, face->by), face->axis, face->by);
    if (!carries_itself) {
        term speed = face_value(face, 0);
        return face->by > 0 ? graph_apply(g, OP_UPWIND, speed, f.leaving, f.entering)
                            : graph_apply(g, OP_UPWIND, speed, f.entering, f.leaving);
    }
    const term values[] = {f.leaving, f.entering, MEAN(f.leaving, f.entering)};
    term least = TERM_ZERO, most = TERM_ZERO;
    for (int k = 0; k < COUNT_OF(values); k++) {
        term flux = MUL(values[k], face_value(face, values[k]));
        least = k ? APPLY(MIN, least, flux) : flux;
        most = k ? APPLY(MAX, most, flux) : flux;
    }
    return godunov_choice(g, f, face->by, least, most).subtracted;
}

term transport_expand(const struct derivative *d) {
    struct model *m = d->model;
    struct graph *g = &m->graph;
    term sum = TERM_ZERO;
    int axis = 0;
    for (const struct syntax *velocity = d->operand->next; velocity; velocity = velocity->next, axis++) {
        term v = syntax_expand(m, &d->scope, velocity), fluxes[2];
        if (graph_knows(g, v) && g->terms[v].value == 0) continue;
        bool carries_itself = d->moved && g->status == OK && g->terms[d->here].op == OP_FIELD &&
                              reading_of(m, d->moved, v).has_owner;
        for (int k = 0, by = -1; k < 2; k++, by = 1)
            fluxes[k] = transport_flux(&(struct face){d, velocity, axis, by}, carries_itself);
        sum = ADD(sum, MUL(DIV(TERM_ONE, m->spacing_terms[axis]), SUB(fluxes[0], fluxes[1])));
        if (d->moved) m->is_carried[d->moved->field] = true;
    }
    return sum;
}

/* ---- Fluxes that hold a gradient. */

/* The gradient of something else makes a field drift, as down a slope or towards a scent. */
static struct by_sign face_flux(const struct face *face, bool may_drift) {
    const struct derivative *d = face->d;
    struct graph *g = &d->model->graph;
    struct carried f = {0};
    if (may_drift) f = carried_of(d, moved_field_row(d, face->axis, face->by), face->axis, face->by);
    term leaving = face_value(face, f.leaving), entering = face_value(face, f.entering);
    if (leaving == entering) {
        term flux = MUL(leaving, face->gradient);
        return (struct by_sign){flux, flux};
    }
    d->model->is_carried[d->moved->field] = true;
    leaving = MUL(leaving, face->gradient);
    entering = MUL(entering, face->gradient);
    return godunov_choice(g, f, face->by, APPLY(MIN, leaving, entering), APPLY(MAX, leaving, entering));
}

static bool may_drift(const struct derivative *d, term factor, term differentiated) {
    return d->moved && reading_of(d->model, d->moved, factor).has_owner &&
           reading_of(d->model, d->moved, differentiated).has_others;
}

/* Adds `scale` times the upper face's flux less the lower one's. */
static void fluxes_add(struct graph *g, struct by_sign *sum, term scale, const struct by_sign fluxes[2]) {
    sum->added = ADD(sum->added, MUL(scale, SUB(fluxes[1].added, fluxes[0].added)));
    sum->subtracted = ADD(sum->subtracted, MUL(scale, SUB(fluxes[1].subtracted, fluxes[0].subtracted)));
}

term diffuse_expand(const struct derivative *d, const struct syntax *coefficient) {
    struct model *m = d->model;
    struct graph *g = &m->graph;
    bool drifts = may_drift(d, syntax_expand(m, &d->scope, coefficient), d->here);
    struct by_sign sum = {0};
    for (int axis = 0; axis < m->axes; axis++) {
        struct by_sign fluxes[2];
        for (int k = 0, by = -1; k < 2; k++, by = 1) {
            struct face face = {
                d, coefficient, axis, by, .is_coefficient = true, .gradient = face_difference(d, axis, by)};
            fluxes[k] = face_flux(&face, drifts);
        }
        fluxes_add(g, &sum, DIV(TERM_ONE, MUL(m->spacing_terms[axis], m->spacing_terms[axis])), fluxes);
    }
    return choice_by_use(m, USE_IS_POSITIVE, sum.added, sum.subtracted);
}

term nested_expand(const struct derivative *d, int axis) {
    struct model *m = d->model;
    struct graph *g = &m->graph;
    bool drifts = may_drift(d, d->here, d->usage.differentiated);
    struct by_sign sum = {0}, fluxes[2];
    for (int k = 0, by = -1; k < 2; k++, by = 1) {
        struct face face = {
            d, d->operand, axis, by, .is_coefficient = d->usage.has_field, .gradient = TERM_ONE};
        fluxes[k] = face_flux(&face, drifts);
    }
    fluxes_add(g, &sum, DIV(TERM_ONE, m->spacing_terms[axis]), fluxes);
    return choice_by_use(m, USE_IS_POSITIVE, sum.added, sum.subtracted);
}
