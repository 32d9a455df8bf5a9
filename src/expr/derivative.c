#include "src/expr/graph.h"

#include <math.h>
#include <stdlib.h>

#include "src/base/file.h"

/* Of f = op(a) with respect to a. It is 0 for a step, and for gamma, whose derivative we do not have. */
static term slope_of(struct graph *g, enum operation op, term f, term a) {
    switch (op) {
    case OP_NEGATE: return NUMBER(-1);
    case OP_ABS: return CALL(SIGN, a);
    case OP_RECIPROCAL: return CALL(NEGATE, MUL(f, f));
    case OP_SQRT: return DIV(NUMBER(0.5), f);
    case OP_CBRT: return DIV(NUMBER(1.0 / 3), MUL(f, f));
    case OP_EXP: return f;
    case OP_EXPM1: return ADD(f, TERM_ONE);
    case OP_LOG: return DIV(TERM_ONE, a);
    case OP_LOG1P: return DIV(TERM_ONE, ADD(a, TERM_ONE));
    case OP_LOG2: return DIV(NUMBER(M_LOG2E), a);
    case OP_LOG10: return DIV(NUMBER(M_LOG10E), a);
    case OP_SIN: return CALL(COS, a);
    case OP_COS: return CALL(NEGATE, CALL(SIN, a));
    case OP_TAN: return ADD(TERM_ONE, MUL(f, f));
    case OP_ASIN: return DIV(TERM_ONE, CALL(COS, f));
    case OP_ACOS: return DIV(NUMBER(-1), CALL(SIN, f));
    case OP_ATAN: return DIV(TERM_ONE, ADD(TERM_ONE, MUL(a, a)));
    case OP_SINH: return CALL(COSH, a);
    case OP_COSH: return CALL(SINH, a);
    case OP_TANH: return SUB(TERM_ONE, MUL(f, f));
    case OP_ASINH: return DIV(TERM_ONE, CALL(COSH, f));
    case OP_ACOSH: return DIV(TERM_ONE, CALL(SINH, f));
    case OP_ATANH: return DIV(TERM_ONE, SUB(TERM_ONE, MUL(a, a)));
    case OP_ERF:
    case OP_ERFC:
        return MUL(NUMBER(op == OP_ERF ? M_2_SQRTPI : -M_2_SQRTPI), CALL(EXP, CALL(NEGATE, MUL(a, a))));
    default: return TERM_ZERO;
    }
}

/* The change of `f`, from those of its operands. */
static term chain(struct graph *g, term f, term da, term db, term dc) {
    const struct instruction now = g->terms[f];
    term a = now.in[0], b = now.in[1];
    if (da == TERM_ZERO && db == TERM_ZERO && dc == TERM_ZERO) return TERM_ZERO;
    switch (now.op) {
    case OP_ADD: return ADD(da, db);
    case OP_SUBTRACT: return SUB(da, db);
    case OP_MULTIPLY: return ADD(MUL(da, b), MUL(a, db));
    case OP_WHERE: return WHERE(a, db, dc);
    case OP_UPWIND:
        return ADD(MUL(da, WHERE(LESS(TERM_ZERO, a), b, now.in[2])), graph_apply(g, OP_UPWIND, a, db, dc));
    /* As if unlimited: the limiter's branches differ from cell to cell, so none describes a wave. */
    case OP_FACE: return ADD(db, MUL(NUMBER(0.25), SUB(dc, da)));
    case OP_MIN: return WHERE(LESS(a, b), da, db);
    case OP_MAX: return WHERE(LESS(b, a), da, db);
    case OP_MOD: return SUB(da, MUL(db, CALL(FLOOR, DIV(a, b))));
    case OP_HYPOT: return DIV(ADD(MUL(a, da), MUL(b, db)), f);
    case OP_ATAN2: return DIV(SUB(MUL(b, da), MUL(a, db)), ADD(MUL(a, a), MUL(b, b)));
    case OP_POW:
        return ADD(MUL(da, MUL(b, graph_apply(g, OP_POW, a, SUB(b, TERM_ONE), 0))),
                   MUL(db, MUL(f, CALL(LOG, a))));
    default: return MUL(da, slope_of(g, now.op, f, a));
    }
}

term graph_derivative(struct graph *g, term root, int32_t field, const double wave[4]) {
    SCOPED(memory_free) term *changes = calloc((size_t)root + 1, sizeof *changes);
    if (!changes && g->status == OK) g->status = fail_memory(g->arena->pool->err);
    if (!changes || g->status != OK) return TERM_ZERO;
    /* First it marks the terms that the root needs. */
    changes[root] = g->terms[root].depends & ON_STATE;
    for (term k = root; k > 0; k--)
        for (int j = 0; changes[k] && j < 3; j++)
            changes[g->terms[k].in[j]] = g->terms[g->terms[k].in[j]].depends & ON_STATE;
    for (term k = 0; k <= root; k++) {
        const struct instruction now = g->terms[k];
        unsigned phase = (unsigned)(now.offset.along[0] + now.offset.along[1] + now.offset.along[2]) % 4;
        if (!changes[k]) continue;
        changes[k] = now.op != OP_FIELD
                         ? chain(g, k, changes[now.in[0]], changes[now.in[1]], changes[now.in[2]])
                     : now.which != field ? TERM_ZERO
                                          : NUMBER(wave[phase]);
    }
    return changes[root];
}

/* In reverse: each term passes the root's derivative with respect to itself on to its operands. */
enum status graph_gradient(struct graph *g, term root, struct arena *arena, struct gradient *gradient) {
    SCOPED(closure_free) struct closure closure = graph_closure(g, &root, 1);
    SCOPED(memory_free) term *adjoints = calloc((size_t)root + 1, sizeof *adjoints);
    if (!adjoints) return fail_memory(arena->pool->err);
    int32_t leaves = 0;
    for (int32_t k = 0; k < closure.count; k++) leaves += g->terms[closure.terms[k]].op == OP_FIELD;
    *gradient = (struct gradient){0};
    TRY(ALLOC(arena, gradient->partials, leaves));
    adjoints[root] = TERM_ONE;
    for (int32_t k = closure.count; k-- > 0;) {
        term f = closure.terms[k];
        const struct instruction now = g->terms[f];
        if (adjoints[f] == TERM_ZERO) continue;
        if (now.op == OP_FIELD) gradient->partials[gradient->count++] = (struct partial){f, adjoints[f]};
        for (int j = 0; j < operation_operands(now.op); j++) {
            if (!(g->terms[now.in[j]].depends & ON_STATE)) continue;
            term seeds[3] = {TERM_ZERO, TERM_ZERO, TERM_ZERO};
            seeds[j] = adjoints[f];
            adjoints[now.in[j]] = ADD(adjoints[now.in[j]], chain(g, f, seeds[0], seeds[1], seeds[2]));
        }
    }
    return g->status;
}
