/* What lies on a wall, and beyond it. */
#include "src/kinds/reaction_diffusion/stencil.h"

#include <stdlib.h>

static const struct offset HERE;

bool wall_has(const struct model *m, int side, enum condition_kind kind) {
    for (const struct symbol *field = m->groups; field < m->groups + m->group_count; field++)
        if (field->sides[side].kind == kind) return true;
    return false;
}

bool has_open_wall(const struct model *m, unsigned sides) {
    for (int side = 0; side < SIDES; side++)
        if (sides >> side & 1 &&
            (wall_has(m, side, CONDITION_VALUE) || wall_has(m, side, CONDITION_DERIVATIVE) ||
             wall_has(m, side, CONDITION_ROBIN)))
            return true;
    return false;
}

term wall_test(struct model *m, const struct scope *scope, int axis, int by) {
    int inside = by * scope->offset.along[axis];
    return scope->walls >> axis & 1 && inside >= 0
               ? graph_leaf(&m->graph, OP_AT_EDGE, side_of(axis, by), HERE, inside)
               : TERM_ZERO;
}

term closed_test(const struct derivative *d, int axis, int by) {
    int side = side_of(axis, by);
    return d->closed >> side & 1 ? graph_leaf(&d->model->graph, OP_AT_EDGE, side, HERE, 0) : TERM_ZERO;
}

/* A flux passes the wall itself. A value drives one across the half cell before it, for which the cell's own
 * material is the better. */
struct scope scope_on_wall(const struct model *m, const struct scope *scope, int side) {
    struct scope on_wall = *scope;
    on_wall.face = (int8_t)(side + 1);
    on_wall.is_on_face = on_wall.is_material = true;
    on_wall.extrapolates = !wall_has(m, side, CONDITION_VALUE);
    return on_wall;
}

struct scope condition_scope(const struct model *m, const struct scope *scope, int side,
                             const struct symbol *field, const int *subscripts) {
    struct scope at_wall = scope_on_wall(m, scope, side);
    scope_bind(&at_wall, &field->value, subscripts);
    at_wall.may_draw = at_wall.is_on_face = at_wall.is_material = false;
    at_wall.is_nested = true;
    at_wall.across = at_wall.probed_wall = 0;
    at_wall.carried = 0;
    return at_wall;
}

term amount_expand(struct model *m, const struct scope *at_wall, struct given *amount) {
    struct scope scope = *at_wall;
    scope.formula = &amount->formula;
    scope.usage = &(struct usage){0};
    return amount->spec ? given_expand(m, &scope, amount, 0, NULL)
                        : syntax_expand(m, &scope, amount->formula.tree);
}

/* ---- Leaves. */

/* The value `gap` cells outside its mirror image `inner`, with the wall midway between them. */
static term ghost(struct model *m, const struct scope *at_wall, const struct condition *condition, term inner,
                  term gap) {
    struct graph *g = &m->graph;
    if (condition->kind == CONDITION_NO_FLUX || condition->kind == CONDITION_FLUX) return inner;
    term amounts[2] = {0};
    for (int k = 0; k <= (condition->kind == CONDITION_ROBIN); k++)
        amounts[k] = amount_expand(m, at_wall, &condition->amounts[k]);
    if (condition->kind == CONDITION_VALUE) return SUB(MUL(NUMBER(2), amounts[0]), inner);
    if (condition->kind == CONDITION_DERIVATIVE) return ADD(inner, MUL(amounts[0], gap));
    /* (ghost − inner) / gap + A (ghost + inner) / 2 = G */
    term half = MUL(amounts[0], MUL(NUMBER(0.5), gap)), above = ADD(TERM_ONE, half);
    return ADD(MUL(DIV(SUB(TERM_ONE, half), above), inner), DIV(MUL(amounts[1], gap), above));
}

struct sampled {
    enum operation op;
    int32_t which;
    const struct symbol *field;
    const int *subscripts;
};

/* Settles the offset along one axis after another. */
static term sample(struct model *m, const struct scope *scope, const struct sampled *leaf,
                   struct offset offset, int axis) {
    struct graph *g = &m->graph;
    if (axis == AXES) return graph_leaf(g, leaf->op, leaf->which, offset, 0);
    int by = (int)offset.along[axis], side = 2 * axis + (by > 0), outwards = by > 0 ? 1 : -1;
    bool has_wall = (leaf->field ? leaf->field->walls : scope->walls) >> axis & 1;
    if (has_wall && abs(by) > m->extent[axis] && g->status == OK)
        g->status = fail_field(m->err, "shape",
                               "needs at least %d cells between two walls for these equations", abs(by));
    offset.along[axis] = (int8_t)(by % m->extent[axis]);
    term value = sample(m, scope, leaf, offset, axis + 1);
    for (int inside = 0; has_wall && inside < abs(by) && g->status == OK; inside++) {
        /* For the cell that has `inside` cells between itself and the wall. */
        int beyond = abs(by) - inside;
        offset.along[axis] = (int8_t)(outwards * (inside + 1 - beyond) % m->extent[axis]);
        term outside = sample(m, scope, leaf, offset, axis + 1);
        if (leaf->field) {
            struct scope at_wall = condition_scope(m, scope, side, leaf->field, leaf->subscripts);
            at_wall.offset = offset;
            at_wall.offset.along[axis] = (int8_t)(outwards * inside);
            outside = ghost(m, &at_wall, &leaf->field->sides[side], outside,
                            MUL(NUMBER(2 * beyond - 1), m->spacing_terms[axis]));
        }
        value = WHERE(graph_leaf(g, OP_AT_EDGE, side, HERE, inside), outside, value);
    }
    return value;
}

/* The leaf, so many cells from the scope's towards the wall that it lies on. */
static term sample_outwards(struct model *m, const struct scope *scope, const struct sampled *leaf,
                            int cells) {
    struct offset offset = scope->offset;
    int side = scope->face - 1;
    offset.along[side / 2] = (int8_t)(offset.along[side / 2] + (side % 2 ? cells : -cells));
    return sample(m, scope, leaf, offset, 0);
}

/* From the last three cells. The limiter keeps a jump or noise from being carried on to the wall, and the
 * value keeps the sign and at least a quarter of the last cell's. */
static term extrapolated(struct model *m, const struct scope *scope, const struct sampled *leaf, term own) {
    struct graph *g = &m->graph;
    if (m->extent[(scope->face - 1) / 2] < 3) return own;
    term next = sample_outwards(m, scope, leaf, -1);
    term wall = ADD(own, SUB(graph_apply(g, OP_FACE, sample_outwards(m, scope, leaf, -2), next, own), next));
    term least = MUL(NUMBER(0.25), own);
    return WHERE(LESS(TERM_ZERO, MUL(SUB(wall, least), CALL(SIGN, own))), wall, least);
}

term leaf_expand(struct model *m, const struct scope *scope, enum operation op, int32_t which,
                 const struct symbol *field, const int *subscripts) {
    struct graph *g = &m->graph;
    const struct sampled leaf = {op, which, field, subscripts};
    term own = sample(m, scope, &leaf, scope->offset, 0);
    scope->usage->has_array |= !field;
    if (!field)
        return op == OP_MAP && scope->face && scope->extrapolates ? extrapolated(m, scope, &leaf, own) : own;
    if (!scope->is_on_face) return own;
    if (field->sides[scope->face - 1].kind == CONDITION_FLUX) return extrapolated(m, scope, &leaf, own);
    return MEAN(own, sample_outwards(m, scope, &leaf, 1));
}

term coordinate_expand(struct model *m, const struct scope *scope, int axis) {
    struct graph *g = &m->graph;
    if (scope->face && (scope->face - 1) / 2 == axis) {
        /* A layer that ends at the wall still holds on it. */
        double inset = scope->is_material ? 1e-14 : 0;
        term length = MUL(m->spacing_terms[axis], m->extent_terms[axis]);
        return MUL(NUMBER((scope->face - 1) % 2 ? 1 - inset : inset), length);
    }
    struct offset wrapping = HERE;
    int by = (int)scope->offset.along[axis];
    if (!(scope->walls >> axis & 1)) wrapping.along[axis] = (int8_t)(by % m->extent[axis]), by = 0;
    return MUL(m->spacing_terms[axis], ADD(graph_leaf(g, OP_POSITION, axis, wrapping, 0), NUMBER(by + 0.5)));
}

/* ---- Operands. */

term neighbour(struct model *m, const struct scope *outer, const struct syntax *tree, int axis, int cells) {
    struct scope scope = *outer;
    if (abs(scope.offset.along[axis] + cells) > REACH_MAX)
        return expand_refuse(m, outer, tree, "derivatives reach further than the limit of %d cells",
                             REACH_MAX);
    scope.offset.along[axis] = (int8_t)(scope.offset.along[axis] + cells);
    return syntax_expand(m, &scope, tree);
}

/* Whether mirroring the operand's fields is the same as mirroring the operand, or is all that can be done. */
static bool mirrors_by_field(const struct derivative *d, int side) {
    const struct model *m = d->model;
    return !has_open_wall(m, 1U << side) || m->graph.status || d->scope.is_start || d->usage.has_derivative ||
           !d->usage.has_field || m->graph.terms[d->here].op == OP_FIELD;
}

/* A function of fields is mirrored about its own value on the wall: the mirror image of u² is not (−u)². */
term operand_beyond(const struct derivative *d, int axis, int by) {
    struct model *m = d->model;
    struct graph *g = &m->graph;
    term at_wall = wall_test(m, &d->scope, axis, by), wall = -1;
    if (at_wall != TERM_ZERO && !mirrors_by_field(d, side_of(axis, by))) {
        struct scope on_wall = scope_on_wall(m, &d->scope, side_of(axis, by));
        wall = syntax_expand(m, &on_wall, d->operand);
    }
    term next = neighbour(m, &d->scope, d->operand, axis, by);
    return wall < 0 ? next : WHERE(at_wall, SUB(ADD(wall, wall), d->here), next);
}

/* A flow does not feel a condition downstream, unless that dams it up. A Robin condition with A below 0 does:
 * its diffusion brings back what the flow takes out, which must then be the value on the wall. */
term outflow_value(const struct derivative *d, int side, term here, term wall) {
    struct graph *g = &d->model->graph;
    const struct condition *condition = d->moved ? &d->moved->group->sides[side] : NULL;
    if (!condition || condition->kind != CONDITION_ROBIN) return here;
    struct scope at_wall = condition_scope(d->model, &d->scope, side, d->moved->group, d->moved->subscripts);
    return WHERE(LESS(amount_expand(d->model, &at_wall, condition->amounts), TERM_ZERO), wall, here);
}
