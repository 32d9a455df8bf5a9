#include "src/expr/graph.h"

#include <math.h>
#include <string.h>

#include "src/base/mix.h"

enum { FIRST_ROOM = 256, WHOLE_POWER_MAX = 16 };

/* What tells terms apart. A computed value does not: it follows from the operands. */
struct identity {
    unsigned long long words[4];
};

static struct identity identity_of(const struct instruction *a) {
    struct identity id = {{(uint64_t)a->op << 32 | (uint32_t)a->which,
                           (uint64_t)a->in[0] << 32 | (uint32_t)a->in[1], (uint64_t)a->in[2] << 32}};
    for (int axis = 0; axis < AXES; axis++)
        id.words[2] |= (uint64_t)(uint8_t)a->offset.along[axis] << 8 * axis;
    if (a->op < OP_OUTPUT) memcpy(&id.words[3], &a->value, sizeof a->value);
    return id;
}

static term *place_of(const struct graph *g, const struct instruction *wanted) {
    struct identity id = identity_of(wanted);
    unsigned long long hash = 0;
    for (int k = 0; k < COUNT_OF(id.words); k++) hash = random_mix(hash + id.words[k]);
    for (;; hash++) {
        term *place = &g->table[hash & (2 * (uint64_t)g->room - 1)];
        if (*place < 0) return place;
        struct identity other = identity_of(&g->terms[*place]);
        if (memcmp(&id, &other, sizeof id) == 0) return place;
    }
}

static enum status grow(struct graph *g) {
    int32_t room = g->room ? 2 * g->room : FIRST_ROOM;
    struct instruction *terms;
    term *table;
    TRY(ALLOC(g->arena, terms, room));
    TRY(ALLOC(g->arena, table, 2 * (int64_t)room));
    if (g->count) memcpy(terms, g->terms, sizeof *terms * (size_t)g->count);
    memset(table, -1, 2 * sizeof *table * (size_t)room);
    arena_free(g->arena, g->terms);
    arena_free(g->arena, g->table);
    g->terms = terms, g->table = table, g->room = room;
    for (term k = 0; k < g->count; k++) *place_of(g, &terms[k]) = k;
    return OK;
}

static term intern(struct graph *g, struct instruction wanted) {
    if (g->status == OK && g->count == g->limit)
        g->status = fail(g->arena->pool->err, ERR_TOO_LARGE,
                         "the model has more than the limit of %d operations for each cell", g->limit);
    if (g->status == OK && g->count == g->room) g->status = grow(g);
    if (g->status != OK) return TERM_ZERO;
    term *place = place_of(g, &wanted);
    if (*place < 0) g->terms[ *place = g->count++] = wanted;
    return *place;
}

void graph_open(struct graph *g, struct arena *arena, int32_t limit) {
    *g = (struct graph){.arena = arena, .limit = limit};
    NUMBER(0), NUMBER(1);
}

term graph_literal(struct graph *g, double value) {
    return isfinite(value) ? intern(g, (struct instruction){OP_LITERAL, .value = value + 0.0})
                           : graph_constant(g, value);
}

term graph_constant(struct graph *g, double value) {
    return intern(
        g, (struct instruction){OP_CONSTANT, .which = g->count, .depends = ON_PARAMETER, .value = value});
}

term graph_leaf(struct graph *g, enum operation op, int32_t which, struct offset offset, double value) {
    uint8_t depends = op == OP_TIME || op == OP_STEP_LENGTH ? ON_TIME
                      : op == OP_FIELD || op == OP_NOISE    ? ON_STATE
                                                            : ON_PLACE;
    return intern(
        g, (struct instruction){op, .which = which, .offset = offset, .depends = depends, .value = value});
}

static term whole_power(struct graph *g, term base, int exponent) {
    if (exponent < 0) return CALL(RECIPROCAL, whole_power(g, base, -exponent));
    if (exponent == 0) return TERM_ONE;
    term half = whole_power(g, base, exponent / 2), square = MUL(half, half);
    return exponent % 2 ? MUL(square, base) : square;
}

/* A simpler term with the same value, or -1. In a sum or a product, what is known comes first. */
static term simplified(struct graph *g, enum operation op, term a, term b, term c) {
    const struct instruction first = g->terms[a], second = g->terms[b];
    switch (op) {
    case OP_ADD:
        if (a == TERM_ZERO) return b;
        return first.op == OP_NEGATE    ? SUB(b, first.in[0])
               : second.op == OP_NEGATE ? SUB(a, second.in[0])
                                        : -1;
    case OP_SUBTRACT: return b == TERM_ZERO ? a : a == TERM_ZERO ? CALL(NEGATE, b) : -1;
    case OP_NEGATE: return first.op == OP_NEGATE ? first.in[0] : -1;
    case OP_MULTIPLY:
        if (a == TERM_ZERO || a == TERM_ONE) return a == TERM_ZERO ? a : b;
        if (graph_knows(g, a) && second.depends & ON_STATE && second.op == OP_MULTIPLY &&
            graph_knows(g, second.in[0]))
            return MUL(MUL(a, second.in[0]), second.in[1]);
        return -1;
    case OP_DIVIDE:
        if (b == TERM_ONE) return a;
        /* Species share the reciprocal. Positions and times divide exactly, for the sake of floor and mod. */
        return (first.depends | second.depends) & ON_STATE ? MUL(a, CALL(RECIPROCAL, b)) : -1;
    case OP_WHERE: return b == c ? b : !graph_knows(g, a) ? -1 : first.value != 0 ? b : c;
    case OP_UPWIND: return graph_knows(g, a) ? MUL(a, first.value > 0 ? b : c) : b == c ? MUL(a, b) : -1;
    case OP_FACE: return a == b || b == c ? b : -1;
    case OP_POW:
        if (graph_knows(g, a) || !graph_knows(g, b)) return -1;
        if (second.value == 0.5) return CALL(SQRT, a);
        return fabs(second.value) <= WHOLE_POWER_MAX && second.value == floor(second.value)
                   ? whole_power(g, a, (int)second.value)
                   : -1;
    default: return -1;
    }
}

static int64_t rank_of(const struct graph *g, term a) {
    return (graph_knows(g, a) ? 0 : INT32_MAX) + (int64_t)a;
}

term graph_apply(struct graph *g, enum operation op, term a, term b, term c) {
    if (g->status != OK) return TERM_ZERO;
    if ((op == OP_ADD || op == OP_MULTIPLY) && rank_of(g, b) < rank_of(g, a))
        return graph_apply(g, op, b, a, c);
    struct instruction made = {
        op, {a, b, c}, .depends = g->terms[a].depends | g->terms[b].depends | g->terms[c].depends};
    if (made.depends <= ON_PARAMETER)
        made.value = operation_apply(op, g->terms[a].value, g->terms[b].value, g->terms[c].value);
    if (made.depends == 0) return NUMBER(made.value);
    term simpler = simplified(g, op, a, b, c);
    return simpler >= 0 ? simpler : intern(g, made);
}
