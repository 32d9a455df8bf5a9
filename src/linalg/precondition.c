/* Finds an iteration's preconditioner with the keeper, or builds it there, and applies it. */
#include "src/linalg/iteration.h"

#include <string.h>

enum status keeper_store(const struct keeper *keeper, struct cached *cached, enum status built,
                         const void *value, size_t bytes) {
    if (built == OK) built = arena_alloc(&cached->host, 1, bytes, &cached->value);
    if (built == OK) memcpy(cached->value, value, bytes);
    if (built != OK) arena_release(&cached->device), arena_release(&cached->host), cached->value = NULL;
    TRY(keeper->publish(keeper->context, cached));
    return built;
}

/* The first coarsening of a pattern is kept, whether or not this job may reuse one. */
static enum status hierarchy_build(struct iteration *it, const struct keeper *keeper, struct cached *home,
                                   struct hierarchy *hierarchy) {
    struct cached *kept;
    TRY(keeper->open(keeper->context, KEEP_COARSENING, &kept));
    struct coarsening coarsening = {0};
    if (kept->value && keeper->may_reuse_coarsening) coarsening = *(const struct coarsening *)kept->value;
    it->reused_coarsening = coarsening.count > 0;
    SCRATCH(scratch, &it->device);
    enum status built = amg_build(it->run, &home->device, it->op, &coarsening,
                                  kept->value ? &scratch : &kept->device, hierarchy);
    return kept->value ? built : keeper_store(keeper, kept, built, &coarsening, sizeof coarsening);
}

static enum status amg_open(struct iteration *it, const struct keeper *keeper) {
    struct cached *cached;
    TRY(keeper->open(keeper->context, KEEP_HIERARCHY, &cached));
    struct hierarchy built;
    if (!cached->value)
        TRY(keeper_store(keeper, cached, hierarchy_build(it, keeper, cached, &built), &built, sizeof built));
    it->cycle = (struct amg_cycle){it->run, it->op, cached->value, it->loop.columns};
    memcpy(it->cycle.size, it->size, sizeof it->size);
    it->attempt->levels = it->cycle.hierarchy->count;
    it->attempt->complexity = it->cycle.hierarchy->complexity;
    return amg_cycle_alloc(&it->cycle, &it->device);
}

static enum status ilu_open(struct iteration *it, const struct keeper *keeper) {
    struct cached *cached;
    TRY(keeper->open(keeper->context, KEEP_ILU, &cached));
    struct ilu built;
    if (!cached->value)
        TRY(keeper_store(keeper, cached, ilu_build(it->run, &cached->host, &cached->device, it->op, &built),
                         &built, sizeof built));
    it->ilu = cached->value;
    return OK;
}

enum status precondition_open(struct iteration *it, const struct keeper *keeper) {
    if (it->attempt->preconditioner == PRECONDITIONER_AMG) return amg_open(it, keeper);
    return it->attempt->preconditioner == PRECONDITIONER_ILU ? ilu_open(it, keeper) : OK;
}

void precondition_apply(void *iteration, const real *in, real *out) {
    struct iteration *it = iteration;
    const struct linear_operator *op = it->op;
    int columns = it->loop.columns;
    /* MINRES needs a positive preconditioner, so its Jacobi takes each row's largest magnitude. */
    bool must_be_positive = it->attempt->method == METHOD_MINRES;
    const real *scale = must_be_positive ? op->row_weight : op->inverse_diagonal;
    if (it->attempt->preconditioner <= PRECONDITIONER_JACOBI) {
        RUN_MAP(it->run, relax, op->a.rows, op->a, NULL, columns, in,
                it->attempt->preconditioner == PRECONDITIONER_JACOBI ? scale : NULL, 1, out);
        return;
    }
    if (it->ilu)
        ilu_apply(it->run, it->ilu, columns, in, out);
    else
        amg_apply(&it->cycle, in, out);
    if (must_be_positive && op->sign < 0) RUN_MAP(it->run, vector_mix, columns * op->a.rows, out, -1, out);
}
