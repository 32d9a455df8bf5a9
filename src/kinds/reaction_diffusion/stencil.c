/* Derivatives by differences between cells, and which form each call takes. */
#include "src/kinds/reaction_diffusion/stencil.h"

struct reading reading_of(struct model *m, const struct owner *owner, term value) {
    struct reading reading = {0};
    bool is_leaf = m->graph.status == OK && m->graph.terms[value].op < OP_OUTPUT;
    SCOPED(closure_free) struct closure closure = {0};
    if (!is_leaf) {
        closure = graph_closure(&m->graph, &value, 1);
        m->work += value / 64;
    }
    for (int32_t k = 0; k < (is_leaf ? 1 : closure.count); k++) {
        const struct instruction *now = &m->graph.terms[is_leaf ? value : closure.terms[k]];
        bool is_owner = owner && now->op == OP_FIELD && now->which == owner->field;
        reading.has_owner |= is_owner;
        reading.has_others |=
            !is_owner && now->op < OP_OUTPUT && now->op != OP_AT_EDGE && now->depends & ON_CELL;
    }
    return reading;
}

/* An operand at a cell's two neighbours along an axis. */
struct line {
    term before, after;
};

static struct line line_of(const struct derivative *d, int axis) {
    term before = operand_beyond(d, axis, -1);
    return (struct line){before, operand_beyond(d, axis, 1)};
}

/* ---- Second derivatives. */

static struct line closed_line_of(const struct derivative *d, int axis) {
    struct graph *g = &d->model->graph;
    struct line line = line_of(d, axis);
    /* The field's own mirror image already closes the wall. */
    if (!d->closed || !reading_of(d->model, d->moved, d->here).has_others) return line;
    line.before = WHERE(closed_test(d, axis, -1), d->here, line.before);
    line.after = WHERE(closed_test(d, axis, 1), d->here, line.after);
    return line;
}

/* Over axes [first, last], which have one spacing. Sums of 2 or 4 equal values are exact, so a constant gives
 * 0. Neighbours are paired along a diagonal, because a kernel can then share each pair between two cells. */
static term second_difference(const struct derivative *d, int first, int last) {
    struct graph *g = &d->model->graph;
    struct line one = closed_line_of(d, first),
                other = last > first ? closed_line_of(d, last) : (struct line){0};
    term before = ADD(one.before, other.before), sum = ADD(before, ADD(one.after, other.after));
    term difference = SUB(sum, MUL(NUMBER(2 * (last - first + 1)), d->here));
    term spacing = d->model->spacing_terms[first];
    return MUL(DIV(TERM_ONE, MUL(spacing, spacing)), difference);
}

static term laplace(const struct derivative *d) {
    const struct model *m = d->model;
    struct graph *g = &d->model->graph;
    term sum = TERM_ZERO;
    for (int axis = 0, last; axis < m->axes; axis = last + 1) {
        last = axis == 0 && m->axes > 1 && m->spacing[0] == m->spacing[1] ? 1 : axis;
        sum = ADD(sum, second_difference(d, axis, last));
    }
    return sum;
}

/* ---- First derivatives. */

/* The rate at which a closed wall holds back what `advect` would take through it. A flow that slows to under
 * half within the last half cell is turning along the wall, and takes nothing through. */
static term advection_held(const struct derivative *d, const struct syntax *velocity, term v, int axis,
                           int by) {
    struct model *m = d->model;
    struct graph *g = &m->graph;
    if (closed_test(d, axis, by) == TERM_ZERO) return TERM_ZERO;
    if (reading_of(m, d->moved, v).has_owner)
        return expand_refuse(
            m, &d->scope, velocity,
            "%s advects itself into a wall that is closed; use transport, which conserves it, or "
            "open the wall with {\"derivative\": 0}",
            d->moved->group->name);
    struct scope on_wall = scope_on_wall(m, &d->scope, side_of(axis, by));
    on_wall.extrapolates = true;
    term wall = syntax_expand(m, &on_wall, velocity);
    term through = WHERE(LESS(MUL(NUMBER(0.5), MUL(v, v)), MUL(wall, v)), wall, TERM_ZERO);
    return WHERE(closed_test(d, axis, by), MUL(NUMBER(by), DIV(through, m->spacing_terms[axis])), TERM_ZERO);
}

/* The upwind difference for a flow that comes from side `by`, with the values on the walls where there are
 * any. */
static term upwind_difference(const struct derivative *d, struct line line, int axis, int by) {
    struct model *m = d->model;
    struct graph *g = &m->graph;
    term upstream = by < 0 ? line.before : line.after, downstream = by < 0 ? line.after : line.before;
    term entering = WHERE(wall_test(m, &d->scope, axis, by), MEAN(d->here, upstream), upstream);
    term leaving = WHERE(wall_test(m, &d->scope, axis, -by),
                         outflow_value(d, side_of(axis, -by), d->here, MEAN(d->here, downstream)), d->here);
    return by < 0 ? SUB(leaving, entering) : SUB(entering, leaving);
}

static term advect(const struct derivative *d) {
    struct model *m = d->model;
    struct graph *g = &m->graph;
    term sum = TERM_ZERO;
    int axis = 0;
    for (const struct syntax *velocity = d->operand->next; velocity; velocity = velocity->next, axis++) {
        term v = syntax_expand(m, &d->scope, velocity);
        struct line line = line_of(d, axis);
        term backward = upwind_difference(d, line, axis, -1), forward = upwind_difference(d, line, axis, 1);
        sum = SUB(sum, graph_apply(g, OP_UPWIND, DIV(v, m->spacing_terms[axis]), backward, forward));
        term held = advection_held(d, velocity, v, axis, -1);
        sum = ADD(sum, MUL(ADD(held, advection_held(d, velocity, v, axis, 1)), d->here));
    }
    return sum;
}

/* An array has no condition on a wall, and keeps its slope there. */
term face_difference(const struct derivative *d, int axis, int by) {
    struct model *m = d->model;
    struct graph *g = &m->graph;
    term next = operand_beyond(d, axis, by), at_wall = wall_test(m, &d->scope, axis, by);
    if (at_wall != TERM_ZERO && d->usage.has_array && !d->usage.has_field)
        next = WHERE(at_wall, SUB(ADD(d->here, d->here), operand_beyond(d, axis, -by)), next);
    return by > 0 ? SUB(next, d->here) : SUB(d->here, next);
}

static bool is_product(const struct graph *g, term value) {
    const struct instruction *now = &g->terms[value];
    return g->status == OK && (now->op == OP_NEGATE ? is_product(g, now->in[0]) : now->op == OP_MULTIPLY);
}

static term central_difference(const struct derivative *d, int axis) {
    struct model *m = d->model;
    struct graph *g = &m->graph;
    struct line line = line_of(d, axis), open = line;
    /* A flux sets a slope that the mirror image lacks, so the slope inside is carried on. */
    term twice = ADD(d->here, d->here);
    if (d->moved && d->moved->group->sides[side_of(axis, -1)].kind == CONDITION_FLUX)
        open.before = WHERE(closed_test(d, axis, -1), SUB(twice, line.after), line.before);
    if (d->moved && d->moved->group->sides[side_of(axis, 1)].kind == CONDITION_FLUX)
        open.after = WHERE(closed_test(d, axis, 1), SUB(twice, line.before), line.after);
    term scale = DIV(NUMBER(0.5), m->spacing_terms[axis]),
         gradient = MUL(scale, SUB(open.after, open.before));
    bool is_field = g->status == OK && g->terms[d->here].op == OP_FIELD;
    if (!(d->closed >> 2 * axis & 3) || !(is_field || is_product(g, d->here))) return gradient;
    /* As a term of its own, d_dx(v*u) is the divergence of a flux, which is 0 on a closed wall. So is
     * v*d_dx(u) if v is the same everywhere. */
    term before = WHERE(closed_test(d, axis, -1), CALL(NEGATE, d->here), line.before);
    term after = WHERE(closed_test(d, axis, 1), CALL(NEGATE, d->here), line.after);
    return choice_by_use(m, is_field ? USE_IS_UNIFORM : USE_IS_LINEAR, MUL(scale, SUB(after, before)),
                         gradient);
}

/* ---- Calls. */

static struct derivative moving(struct derivative d, const struct owner *owner) {
    d.moved = owner;
    d.scope.walls |= owner->group->walls;
    for (int side = 0; side < SIDES; side++) {
        enum condition_kind kind = owner->group->sides[side].kind;
        d.closed |= (uint8_t)((kind == CONDITION_NO_FLUX || kind == CONDITION_FLUX) << side);
    }
    return d;
}

static struct derivative derivative_of(struct model *m, const struct scope *outer, const struct syntax *call,
                                       struct usage *usage) {
    bool has_coefficient = call->which == FUNCTION_DIFFUSE;
    struct derivative d = {m, *outer, .operand = has_coefficient ? call->arguments->next : call->arguments};
    d.scope.usage = usage;
    d.scope.is_nested = true;
    d.scope.across = d.scope.probed_wall = 0;
    d.scope.carried = 0;
    if (outer->is_on_face) d.scope.face = 0;
    d.scope.is_on_face = d.scope.is_material = d.scope.extrapolates = false;
    d.here = syntax_expand(m, &d.scope, d.operand);
    d.usage = *usage;
    term coefficient = has_coefficient ? syntax_expand(m, &d.scope, call->arguments) : TERM_ZERO;
    /* Arrays and positions within the operand have the walls of its fields. */
    d.scope.walls = d.usage.has_field ? d.usage.walls : usage->has_field ? usage->walls : m->walls;
    if (outer->owner && !outer->is_nested &&
        (reading_of(m, outer->owner, d.here).has_owner ||
         reading_of(m, outer->owner, coefficient).has_owner)) {
        m->has_moved_owner = true;
        return moving(d, outer->owner);
    }
    return d;
}

/* Whether the call spreads its equation's field along an axis. */
static bool is_diffusion(const struct derivative *d, const struct syntax *call, int axis) {
    if (!d->moved) return false;
    term differentiated = call->which == FUNCTION_D_DX + axis ? d->usage.differentiated : d->here;
    return (call->which == FUNCTION_LAPLACE || call->which == FUNCTION_DIFFUSE ||
            call->which == FUNCTION_D_DX + axis || call->which == FUNCTION_D2_DX2 + axis) &&
           reading_of(d->model, d->moved, differentiated).has_owner;
}

static term call_expand(const struct derivative *d, const struct scope *outer, const struct syntax *call) {
    struct model *m = d->model;
    struct graph *g = &m->graph;
    if (outer->probed_wall)
        return is_diffusion(d, call, (outer->probed_wall - 1) / 2) ? probe_placeholder(m) : TERM_ZERO;
    if (call->which == FUNCTION_LAPLACE) return laplace(d);
    if (call->which == FUNCTION_DIFFUSE) {
        term coefficient = syntax_expand(m, &d->scope, call->arguments);
        bool is_uniform = g->status || !(g->terms[coefficient].depends & ON_CELL);
        if (graph_knows(g, coefficient) && g->terms[coefficient].value == 0) return TERM_ZERO;
        return is_uniform ? MUL(coefficient, laplace(d)) : diffuse_expand(d, call->arguments);
    }
    if (call->which < FUNCTION_D_DX) {
        if (call->count > 1 + m->axes)
            return expand_refuse(m, outer, call, "%s takes one velocity for each axis, and the grid has %d",
                                 model_functions[call->which].name, m->axes);
        return call->which == FUNCTION_ADVECT ? advect(d) : transport_expand(d);
    }
    int axis = (call->which - FUNCTION_D_DX) % AXES, across = outer->across - 1;
    if (axis >= m->axes) return expand_refuse(m, outer, call, "the grid has no %c axis", 'x' + axis);
    if (call->which >= FUNCTION_D2_DX2) return second_difference(d, axis, axis);
    if (outer->across && across / 2 == axis)
        return MUL(DIV(TERM_ONE, m->spacing_terms[axis]), face_difference(d, axis, across % 2 ? 1 : -1));
    return d->usage.gradient_axes >> axis & 1 ? nested_expand(d, axis) : central_difference(d, axis);
}

static bool is_second_order(const struct derivative *d, const struct syntax *call) {
    if (call->which < FUNCTION_D_DX)
        return call->which == FUNCTION_LAPLACE || call->which == FUNCTION_DIFFUSE;
    return call->which >= FUNCTION_D2_DX2 || d->usage.gradient_axes >> (call->which - FUNCTION_D_DX) & 1;
}

term derivative_expand(struct model *m, const struct scope *outer, const struct syntax *call) {
    struct usage inner = {0};
    struct derivative d = derivative_of(m, outer, call, &inner);
    struct usage usage = {inner.walls, inner.has_field, inner.has_array, .has_derivative = true};
    if (call->which >= FUNCTION_D_DX && call->which < FUNCTION_D2_DX2) {
        usage.gradient_axes = (uint8_t)(1 << (call->which - FUNCTION_D_DX));
        usage.differentiated = d.here;
    }
    usage_merge(m, outer->usage, usage);
    term plain = call_expand(&d, outer, call);
    if (d.moved || !outer->owner || outer->is_nested || outer->probed_wall || !is_second_order(&d, call))
        return plain;
    /* The diffusion of another field is a flux of this one in cross-diffusion, but a force in a wave
     * equation. Only the first has a flux of the field's own beside it. */
    struct derivative closed = moving(d, outer->owner);
    return has_open_wall(m, closed.closed)
               ? choice_by_use(m, USE_IS_BESIDE_A_FLUX, call_expand(&closed, outer, call), plain)
               : plain;
}
