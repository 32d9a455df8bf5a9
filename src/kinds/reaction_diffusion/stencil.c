/* Finite differences, and what lies beyond a wall. */
#include "src/kinds/reaction_diffusion/expand.h"

#include <stdlib.h>

static const struct offset HERE;

/* ---- Walls. */

/* The value `gap` cells outside its mirror image `inner`, with the wall midway between them. */
static term ghost(struct model *m, const struct scope *at_wall, const struct condition *condition, term inner,
                  term gap) {
    struct graph *g = &m->graph;
    if (condition->kind == CONDITION_NO_FLUX) return inner;
    term amounts[2] = {0};
    for (int k = 0; k <= (condition->kind == CONDITION_ROBIN); k++) {
        struct scope scope = *at_wall;
        struct given *given = &condition->amounts[k];
        scope.formula = &given->formula;
        amounts[k] = given->spec ? given_expand(m, &scope, given, 0, NULL)
                                 : syntax_expand(m, &scope, given->formula.tree);
    }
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
            struct scope at_wall = *scope;
            scope_bind(&at_wall, &leaf->field->value, leaf->subscripts);
            at_wall.offset = offset;
            at_wall.offset.along[axis] = (int8_t)(outwards * inside);
            at_wall.face = (int8_t)(side + 1);
            at_wall.may_draw = at_wall.is_on_face = false;
            outside = ghost(m, &at_wall, &leaf->field->sides[side], outside,
                            MUL(NUMBER(2 * beyond - 1), m->spacing_terms[axis]));
        }
        value = WHERE(graph_leaf(g, OP_AT_EDGE, side, HERE, inside), outside, value);
    }
    return value;
}

term leaf_expand(struct model *m, const struct scope *scope, enum operation op, int32_t which,
                 const struct symbol *field, const int *subscripts) {
    struct graph *g = &m->graph;
    const struct sampled leaf = {op, which, field, subscripts};
    term own = sample(m, scope, &leaf, scope->offset, 0);
    if (!scope->is_on_face || !field) return own;
    struct offset beyond = scope->offset;
    beyond.along[(scope->face - 1) / 2] += (scope->face - 1) % 2 ? 1 : -1;
    return MUL(NUMBER(0.5), ADD(own, sample(m, scope, &leaf, beyond, 0)));
}

term coordinate_expand(struct model *m, const struct scope *scope, int axis) {
    struct graph *g = &m->graph;
    if (scope->face && (scope->face - 1) / 2 == axis)
        return (scope->face - 1) % 2 ? MUL(m->spacing_terms[axis], m->extent_terms[axis]) : TERM_ZERO;
    struct offset wrapping = HERE;
    int by = (int)scope->offset.along[axis];
    if (!(scope->walls >> axis & 1)) wrapping.along[axis] = (int8_t)(by % m->extent[axis]), by = 0;
    return MUL(m->spacing_terms[axis], ADD(graph_leaf(g, OP_POSITION, axis, wrapping, 0), NUMBER(by + 0.5)));
}

/* ---- Derivatives. */

/* An operand at a cell's two neighbours along an axis. */
struct line {
    term before, after;
};

static term neighbour(struct model *m, const struct scope *outer, const struct syntax *operand, int axis,
                      int by) {
    struct scope scope = *outer;
    if (abs(scope.offset.along[axis] + by) > REACH_MAX)
        return expand_refuse(m, outer, operand, "derivatives reach further than the limit of %d cells",
                             REACH_MAX);
    scope.offset.along[axis] = (int8_t)(scope.offset.along[axis] + by);
    return syntax_expand(m, &scope, operand);
}

/* Whether the scope's cell has a wall on that side. */
static term wall_test(struct model *m, const struct scope *scope, int axis, int by) {
    int inside = by * scope->offset.along[axis];
    return scope->walls >> axis & 1 && inside >= 0
               ? graph_leaf(&m->graph, OP_AT_EDGE, 2 * axis + (by > 0), HERE, inside)
               : TERM_ZERO;
}

static bool has_condition(const struct model *m, int side, enum condition_kind least,
                          enum condition_kind most) {
    for (const struct symbol *field = m->groups; field < m->groups + m->group_count; field++)
        if (field->sides[side].kind >= least && field->sides[side].kind <= most) return true;
    return false;
}

/* An operand's value on the wall, or -1 if mirroring its fields will do: beside a wall with no flux, or when
 * it holds derivatives. */
static term on_wall(struct model *m, const struct scope *outer, const struct syntax *operand, int axis,
                    int by) {
    int side = 2 * axis + (by > 0);
    if (wall_test(m, outer, axis, by) == TERM_ZERO || outer->is_start ||
        !has_condition(m, side, CONDITION_VALUE, CONDITION_ROBIN))
        return -1;
    struct scope scope = *outer;
    uint8_t met = 0;
    scope.walls_met = &met;
    term own = syntax_expand(m, &scope, operand);
    if (m->graph.status || met & MET_A_DERIVATIVE || !(met & MET_A_FIELD) ||
        m->graph.terms[own].op == OP_FIELD)
        return -1;
    scope.face = (int8_t)(side + 1);
    scope.is_on_face = true;
    return syntax_expand(m, &scope, operand);
}

/* A function of fields is mirrored about its own value on the wall: the mirror image of u² is not (−u)². */
static struct line line_of(struct model *m, const struct scope *scope, const struct syntax *operand,
                           term here, int axis) {
    struct graph *g = &m->graph;
    term ends[2];
    for (int k = 0, by = -1; k < 2; k++, by = 1) {
        term wall = on_wall(m, scope, operand, axis, by);
        ends[k] = neighbour(m, scope, operand, axis, by);
        if (wall >= 0) ends[k] = WHERE(wall_test(m, scope, axis, by), SUB(ADD(wall, wall), here), ends[k]);
    }
    return (struct line){ends[0], ends[1]};
}

static term per_square(struct model *m, term value, int axis) {
    struct graph *g = &m->graph;
    return MUL(DIV(TERM_ONE, MUL(m->spacing_terms[axis], m->spacing_terms[axis])), value);
}

/* Over axes [first, last], which have one spacing. Sums of 2 or 4 equal values are exact, so a constant gives
 * 0. Neighbours are paired along a diagonal, because a kernel can then share each pair between two cells. */
static term second_difference(struct model *m, const struct scope *scope, const struct syntax *f, term here,
                              int first, int last) {
    struct graph *g = &m->graph;
    struct line one = line_of(m, scope, f, here, first),
                other = last > first ? line_of(m, scope, f, here, last) : (struct line){0};
    term before = ADD(one.before, other.before), sum = ADD(before, ADD(one.after, other.after));
    return per_square(m, SUB(sum, MUL(NUMBER(2 * (last - first + 1)), here)), first);
}

static term laplace(struct model *m, const struct scope *scope, const struct syntax *f, term here) {
    struct graph *g = &m->graph;
    term sum = TERM_ZERO;
    for (int axis = 0, last; axis < m->axes; axis = last + 1) {
        last = axis == 0 && m->axes > 1 && m->spacing[0] == m->spacing[1] ? 1 : axis;
        sum = ADD(sum, second_difference(m, scope, f, here, axis, last));
    }
    return sum;
}

/* The coefficient between two cells. A material's is the harmonic mean, which is exact for layers and closes
 * a cell where it is 0. One that depends on the fields is the plain mean, or a front could never enter such a
 * cell. */
static term face_coefficient(struct graph *g, term a, term b) {
    if (a == b || g->status) return a;
    if (g->terms[a].depends & ON_STATE) return MUL(NUMBER(0.5), ADD(a, b));
    return WHERE(LESS(TERM_ZERO, MUL(CALL(SIGN, a), CALL(SIGN, b))), MUL(a, DIV(ADD(b, b), ADD(a, b))),
                 TERM_ZERO);
}

/* A flux is set on the wall itself, and a value across the half cell before it. A material's coefficient is
 * the cell's own. */
static term coefficient_towards(struct model *m, const struct scope *scope, const struct syntax *coefficient,
                                term own, int axis, int by) {
    struct graph *g = &m->graph;
    int side = 2 * axis + (by > 0);
    term other = neighbour(m, scope, coefficient, axis, by), wall = on_wall(m, scope, coefficient, axis, by);
    term between = by > 0 ? face_coefficient(g, own, other) : face_coefficient(g, other, own);
    if (g->status) return TERM_ZERO;
    if (wall < 0) wall = g->terms[own].op == OP_FIELD ? between : own;
    return WHERE(wall_test(m, scope, axis, by),
                 has_condition(m, side, CONDITION_VALUE, CONDITION_VALUE) ? face_coefficient(g, own, wall)
                                                                          : wall,
                 between);
}

static term diffuse(struct model *m, const struct scope *scope, const struct syntax *coefficient, term here) {
    struct graph *g = &m->graph;
    term own = syntax_expand(m, scope, coefficient), sum = TERM_ZERO;
    if (g->status || !(g->terms[own].depends & ON_CELL))
        return MUL(own, laplace(m, scope, coefficient->next, here));
    for (int axis = 0; axis < m->axes; axis++) {
        struct line f = line_of(m, scope, coefficient->next, here, axis);
        term in = MUL(coefficient_towards(m, scope, coefficient, own, axis, -1), SUB(here, f.before));
        term out = MUL(coefficient_towards(m, scope, coefficient, own, axis, 1), SUB(f.after, here));
        sum = ADD(sum, per_square(m, SUB(out, in), axis));
    }
    return sum;
}

static term advect(struct model *m, const struct scope *scope, const struct syntax *operand, term here) {
    struct graph *g = &m->graph;
    term sum = TERM_ZERO;
    int axis = 0;
    for (const struct syntax *velocity = operand->next; velocity; velocity = velocity->next, axis++) {
        if (axis == m->axes)
            return expand_refuse(m, scope, velocity,
                                 "advect takes one velocity for each axis, and the grid has %d", m->axes);
        term v = syntax_expand(m, scope, velocity);
        struct line f = line_of(m, scope, operand, here, axis);
        /* What flows in through a wall has the wall's value, which is halfway to the mirror image's. */
        term backward = SUB(here, f.before), forward = SUB(f.after, here);
        backward = WHERE(wall_test(m, scope, axis, -1), MUL(NUMBER(0.5), backward), backward);
        forward = WHERE(wall_test(m, scope, axis, 1), MUL(NUMBER(0.5), forward), forward);
        sum = SUB(sum, MUL(DIV(v, m->spacing_terms[axis]), WHERE(LESS(TERM_ZERO, v), backward, forward)));
    }
    return sum;
}

term derivative_expand(struct model *m, const struct scope *outer, const struct syntax *call) {
    struct graph *g = &m->graph;
    const struct syntax *f = call->which == FUNCTION_DIFFUSE ? call->arguments->next : call->arguments;
    /* Arrays and positions within the operand have the walls of its fields. */
    struct scope scope = *outer;
    uint8_t met = 0;
    scope.walls_met = &met;
    term here = syntax_expand(m, &scope, f);
    *outer->walls_met |= met | MET_A_DERIVATIVE;
    scope.walls = met & MET_A_FIELD ? met & (MET_A_FIELD - 1) : m->walls;
    if (call->which == FUNCTION_LAPLACE) return laplace(m, &scope, f, here);
    if (call->which == FUNCTION_DIFFUSE) return diffuse(m, &scope, call->arguments, here);
    if (call->which == FUNCTION_ADVECT) return advect(m, &scope, f, here);
    int axis = (call->which - FUNCTION_D_DX) % AXES;
    if (axis >= m->axes) return expand_refuse(m, outer, call, "the grid has no %c axis", 'x' + axis);
    if (call->which >= FUNCTION_D2_DX2) return second_difference(m, &scope, f, here, axis, axis);
    struct line line = line_of(m, &scope, f, here, axis);
    return MUL(DIV(NUMBER(0.5), m->spacing_terms[axis]), SUB(line.after, line.before));
}
