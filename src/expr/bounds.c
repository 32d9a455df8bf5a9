#include "src/expr/bounds.h"

#include <stdlib.h>

#include "src/base/file.h"

static struct interval between(double a, double b) {
    return isnan(a) || isnan(b) ? ANY_NUMBER : (struct interval){fmin(a, b), fmax(a, b)};
}

static struct interval hull(struct interval a, struct interval b) {
    return (struct interval){fmin(a.low, b.low), fmax(a.high, b.high)};
}

static struct interval sum(struct interval a, struct interval b) {
    return between(a.low + b.low, a.high + b.high);
}

static struct interval negated(struct interval a) {
    return (struct interval){-a.high, -a.low};
}

static struct interval absolute(struct interval a) {
    return (struct interval){fmax(0, fmax(a.low, -a.high)), interval_magnitude(a)};
}

/* An infinite end stands for large finite numbers, so 0 times it is 0. */
static double end_product(double a, double b) {
    return a == 0 || b == 0 ? 0 : a * b;
}

static struct interval product(struct interval a, struct interval b) {
    return hull(between(end_product(a.low, b.low), end_product(a.low, b.high)),
                between(end_product(a.high, b.low), end_product(a.high, b.high)));
}

static struct interval inverse(struct interval a) {
    if (a.low >= 0) return between(1 / fabs(a.low), 1 / fabs(a.high));
    return a.high <= 0 ? negated(inverse(negated(a))) : ANY_NUMBER;
}

static struct interval truth(bool always, bool never) {
    return (struct interval){always, !never};
}

/* For an operation that is monotone in each operand. */
static struct interval at_corners(enum operation op, struct interval a, struct interval b) {
    return hull(between(operation_apply(op, a.low, b.low, 0), operation_apply(op, a.low, b.high, 0)),
                between(operation_apply(op, a.high, b.low, 0), operation_apply(op, a.high, b.high, 0)));
}

static struct interval sine(struct interval a) {
    struct interval ends = between(sin(a.low), sin(a.high));
    bool has_peak = floor((a.low - M_PI_2) / (2 * M_PI)) != floor((a.high - M_PI_2) / (2 * M_PI));
    bool has_trough = floor((a.low + M_PI_2) / (2 * M_PI)) != floor((a.high + M_PI_2) / (2 * M_PI));
    return (struct interval){has_trough ? -1 : fmax(-1, ends.low), has_peak ? 1 : fmin(1, ends.high)};
}

static struct interval remainder_of(struct interval a, struct interval b) {
    bool wraps = b.low != b.high || floor(a.low / b.low) != floor(a.high / b.low);
    return wraps ? hull(b, (struct interval){0, 0}) : at_corners(OP_MOD, a, b);
}

/* The limiter keeps a face between its two cells, and at an extremum gives the cell's own value. */
static struct interval face(struct interval a, struct interval b, struct interval c) {
    bool is_extremum = (a.low >= b.high && c.low >= b.high) || (a.high <= b.low && c.high <= b.low);
    return is_extremum ? b : hull(b, c);
}

/* A root or a logarithm of a negative number ends the run, so only the rest of its operand counts. */
static struct interval from_zero_up(struct interval a) {
    return (struct interval){fmax(a.low, 0), fmax(a.high, 0)};
}

static struct interval operation_bounds(const struct instruction *now, const struct interval *bounds) {
    struct interval a = bounds[now->in[0]], b = bounds[now->in[1]], c = bounds[now->in[2]];
    bool are_apart = a.high < b.low || b.high < a.low, are_equal = a.low == b.high && a.high == b.low;
    switch (now->op) {
    case OP_ADD: return sum(a, b);
    case OP_SUBTRACT: return sum(a, negated(b));
    case OP_MULTIPLY: return now->in[0] == now->in[1] ? product(absolute(a), absolute(a)) : product(a, b);
    case OP_DIVIDE: return product(a, inverse(b));
    case OP_RECIPROCAL: return inverse(a);
    case OP_LESS: return truth(a.high < b.low, a.low >= b.high);
    case OP_LESS_EQUAL: return truth(a.high <= b.low, a.low > b.high);
    case OP_EQUAL: return truth(are_equal, are_apart);
    case OP_UNEQUAL: return truth(are_apart, are_equal);
    case OP_WHERE: return interval_is_zero(a) ? c : a.low > 0 || a.high < 0 ? b : hull(b, c);
    case OP_UPWIND: return sum(product(from_zero_up(a), b), product(negated(from_zero_up(negated(a))), c));
    case OP_FACE: return face(a, b, c);
    case OP_ABS:
    case OP_COSH:
    case OP_HYPOT: return at_corners(now->op, absolute(a), absolute(b));
    case OP_SQRT:
    case OP_LOG:
    case OP_LOG2:
    case OP_LOG10: return at_corners(now->op, from_zero_up(a), b);
    case OP_POW:
        return a.low >= 0 || b.low != floor(b.high) ? at_corners(OP_POW, from_zero_up(a), b) : ANY_NUMBER;
    case OP_SIN: return sine(a);
    case OP_COS: return sine(sum(a, (struct interval){M_PI_2, M_PI_2}));
    case OP_MOD: return remainder_of(a, b);
    case OP_TAN:
    case OP_ATAN2:
    case OP_GAMMA: return a.low == a.high && b.low == b.high ? at_corners(now->op, a, b) : ANY_NUMBER;
    default: return at_corners(now->op, a, b);
    }
}

void closure_bounds(const struct graph *g, struct closure closure, struct leaf_bounds leaves,
                    struct interval *bounds) {
    bounds[TERM_ZERO] = (struct interval){0, 0}; /* the operands that an operation does not take */
    for (const term *k = closure.terms; k < closure.terms + closure.count; k++) {
        const struct instruction *now = &g->terms[*k];
        bounds[*k] = graph_knows(g, *k)    ? between(now->value, now->value)
                     : now->op < OP_OUTPUT ? leaves.of(leaves.context, now)
                                           : operation_bounds(now, bounds);
    }
}

struct interval graph_bounds(struct graph *g, term root, struct leaf_bounds leaves) {
    SCOPED(closure_free) struct closure closure = graph_closure(g, &root, 1);
    SCOPED(memory_free) struct interval *bounds = calloc((size_t)root + 1, sizeof *bounds);
    if (!bounds && g->status == OK) g->status = fail_memory(g->arena->pool->err);
    if (!bounds || g->status != OK) return ANY_NUMBER;
    closure_bounds(g, closure, leaves, bounds);
    return bounds[root];
}
