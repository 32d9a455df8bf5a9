/* Walks over the terms that some roots need. */
#include "src/expr/graph.h"

#include <stdlib.h>

#include "src/base/file.h"

struct closure graph_closure(struct graph *g, const term *roots, int32_t count) {
    term last = 0;
    for (int32_t k = 0; k < count; k++) last = roots[k] > last ? roots[k] : last;
    SCOPED(memory_free) bool *is_needed = calloc((size_t)last + 1, sizeof *is_needed);
    struct closure closure = {.terms = malloc(sizeof *closure.terms * ((size_t)last + 1))};
    if ((!is_needed || !closure.terms) && g->status == OK) g->status = fail_memory(g->arena->pool->err);
    if (!is_needed || !closure.terms || g->status != OK) return closure;
    for (int32_t k = 0; k < count; k++) is_needed[roots[k]] = true;
    for (term k = last; k > 0; k--)
        for (int j = 0; is_needed[k] && j < operation_operands(g->terms[k].op); j++)
            is_needed[g->terms[k].in[j]] = true;
    for (term k = 0; k <= last; k++)
        if (is_needed[k]) closure.terms[closure.count++] = k;
    return closure;
}

void closure_free(struct closure *closure) {
    free(closure->terms);
    *closure = (struct closure){0};
}

term graph_substitute(struct graph *g, term root, term (*replace)(void *context, term leaf), void *context) {
    SCOPED(closure_free) struct closure closure = graph_closure(g, &root, 1);
    SCOPED(memory_free) term *made = calloc((size_t)root + 1, sizeof *made);
    if (!made && g->status == OK) g->status = fail_memory(g->arena->pool->err);
    if (!made) return TERM_ZERO;
    for (int32_t k = 0; k < closure.count; k++) {
        term old = closure.terms[k];
        const struct instruction now = g->terms[old];
        made[old] = now.op < OP_OUTPUT
                        ? replace(context, old)
                        : graph_apply(g, now.op, made[now.in[0]], made[now.in[1]], made[now.in[2]]);
    }
    return made[root];
}
