#include "src/expr/evaluate.h"

#include <string.h>

#include "kernels/grid/interpret.h"
#include "src/expr/graph.h"

static term tree_expand(struct graph *g, const struct syntax *tree) {
    if (tree->kind == SYNTAX_NUMBER) return NUMBER(tree->value);
    if (tree->kind == SYNTAX_NAME) return graph_leaf(g, OP_MAP, tree->which, (struct offset){0}, 0);
    enum operation op = (enum operation)tree->which;
    const struct syntax *next = tree->arguments->next;
    term value = tree_expand(g, tree->arguments);
    if (!next) return graph_apply(g, op, value, 0, 0);
    if (op == OP_WHERE) return WHERE(value, tree_expand(g, next), tree_expand(g, next->next));
    for (; next; next = next->next) value = graph_apply(g, op, value, tree_expand(g, next), 0);
    return value;
}

static void values_store(void *all, int output, int64_t first, int count, const void *values) {
    (void)output;
    memcpy((double *)all + first, values, sizeof(double) * (size_t)count);
}

enum status formula_compile(struct arena *arena, const struct formula *formula, struct program *program) {
    struct graph graph;
    graph_open(&graph, arena, 4 * FORMULA_BYTES_MAX);
    term root = tree_expand(&graph, formula->tree);
    return graph_schedule(&graph, &root, 1, NULL, program);
}

enum status formula_evaluate(struct run *run, const struct formula *formula, const double *columns,
                             int32_t count, double *values) {
    SCRATCH(scratch, run->host);
    struct program program;
    TRY(formula_compile(&scratch, formula, &program));
    return interpret(&(struct interpretation){&program, (int32_t[]){count, 1, 1}, .maps = {columns},
                                              .sink = values_store, .context = values, .run = run},
                     run->err);
}
