/* Expressions as one graph of instructions, in which equal terms are the same term. A term comes after its
 * operands. Building never fails aloud: after a failure every call gives 0, and `status` says why. */
#pragma once

#include "kernels/grid/program.h"
#include "src/base/arena.h"

typedef int32_t term;

enum { TERM_ZERO, TERM_ONE };

struct graph {
    struct arena *arena;
    struct instruction *terms; /* of one that depends only on parameters, `value` is known */
    int32_t count, room, limit;
    term *table; /* 2 × room places, hashed; -1 where empty */
    enum status status;
};

void graph_open(struct graph *graph, struct arena *arena, int32_t limit);

term graph_literal(struct graph *graph, double value);
/* A parameter, which a kernel takes as an argument. Each call gives another. */
term graph_constant(struct graph *graph, double value);
term graph_leaf(struct graph *graph, enum operation op, int32_t which, struct offset offset, double value);

/* Simplifies where it can. Operands that the operation does not take are 0. */
term graph_apply(struct graph *graph, enum operation op, term a, term b, term c);

/* Whether its value is known now. */
static inline bool graph_knows(const struct graph *graph, term a) {
    return graph->status == OK && graph->terms[a].depends <= ON_PARAMETER;
}

/* For formulas in code that has a `struct graph *g`. */
#define NUMBER(value) graph_literal(g, value)
#define CALL(name, a) graph_apply(g, OP_##name, a, 0, 0)
#define ADD(a, b) graph_apply(g, OP_ADD, a, b, 0)
#define SUB(a, b) graph_apply(g, OP_SUBTRACT, a, b, 0)
#define MUL(a, b) graph_apply(g, OP_MULTIPLY, a, b, 0)
#define DIV(a, b) graph_apply(g, OP_DIVIDE, a, b, 0)
#define LESS(a, b) graph_apply(g, OP_LESS, a, b, 0)
#define WHERE(condition, a, b) graph_apply(g, OP_WHERE, condition, a, b)
#define APPLY(name, a, b) graph_apply(g, OP_##name, a, b, 0)
#define MEAN(a, b) MUL(NUMBER(0.5), ADD(a, b))

/* Terms in rising order, so that each comes after its operands. Release `terms` with free. */
struct closure {
    term *terms;
    int32_t count;
};

/* The roots and all that they are computed from. It is empty after a failure. */
struct closure graph_closure(struct graph *graph, const term *roots, int32_t count);
void closure_free(struct closure *closure);

/* `root`, with each leaf replaced by what `replace` gives for it. */
term graph_substitute(struct graph *graph, term root, term (*replace)(void *context, term leaf),
                      void *context);

/* How `root` changes when field `field` changes in a diagonal wave: by wave[k] in the cells whose
 * offsets add up to k, modulo 4. */
term graph_derivative(struct graph *graph, term root, int32_t field, const double wave[4]);

/* The derivative of `root` with respect to each OP_FIELD leaf that it reads. */
struct gradient {
    struct partial {
        term leaf, value;
    } * partials;
    int32_t count;
};
MUST_USE enum status graph_gradient(struct graph *graph, term root, struct arena *arena,
                                    struct gradient *gradient);

/* Terms that were taken out of programs, to be computed once. Several programs may share a list, which starts
 * zeroed. */
struct hoisted {
    term *terms;
    int32_t count;
};

/* The program whose outputs are `roots`. With `hoisted`, what is costly and varies only from place to
 * place is read from arrays: each is an OP_MAP at no offset, and is listed there. */
MUST_USE enum status graph_schedule(struct graph *graph, const term *roots, int32_t count,
                                    struct hoisted *hoisted, struct program *program);
