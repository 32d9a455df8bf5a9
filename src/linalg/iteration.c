#include "src/linalg/iteration.h"

void progress_note(struct progress *progress, double residual, enum stop stop) {
    /* GMRES restarts by design, and has stalled only if the residual hardly falls. */
    bool has_fallen = residual < (stop == STOP_RESTART ? 0.999 : 0.5) * progress->best;
    progress->stalls = has_fallen ? 0 : progress->stalls + 1;
    progress->best = fmin(progress->best, residual);
}

static enum status loop_open(struct iteration *it) {
    const struct attempt *attempt = it->attempt;
    struct loop *loop = &it->loop;
    bool is_diagonal = attempt->preconditioner <= PRECONDITIONER_JACOBI;
    loop->list = attempt->method == METHOD_MINRES     ? LIST_minres
                 : attempt->method == METHOD_BICGSTAB ? LIST_bicgstab
                 : is_diagonal                        ? LIST_cg
                                                      : LIST_pcg;
    loop->preconditioner_is_heavy = !is_diagonal;
    /* A constant diagonal only scales the system, and CG takes the same steps without it. */
    if (loop->list == LIST_cg && attempt->preconditioner == PRECONDITIONER_JACOBI &&
        it->op->traits.diagonal_spread > 1 + 1e-14)
        loop->vectors.inverse_diagonal = it->op->inverse_diagonal;
    real **further[] = {&loop->vectors.y, &loop->vectors.z, &loop->vectors.u, &loop->vectors.w};
    for (int k = 0; k < list_vectors(loop->list) - list_vectors(LIST_cg); k++)
        TRY(ALLOC(&it->device, *further[k], loop->columns * it->op->a.rows));
    return OK;
}

enum status iteration_open(struct iteration *it, const struct keeper *keeper) {
    it->device.pool = it->run->device->pool;
    it->host.pool = it->run->host->pool;
    it->loop.a = &it->op->a;
    it->loop.arena = &it->device;
    struct krylov_vectors *v = &it->loop.vectors;
    v->y = v->z = v->u = v->w = v->q;
    v->weight = it->op->row_weight;
    v->inverse_diagonal = NULL;
    it->loop.precondition = precondition_apply;
    it->loop.context = it;
    if (it->attempt->method == METHOD_DIRECT)
        return direct_open(it->run, &it->host, it->op, it->attempt->is_least_squares, &it->direct);
    TRY(precondition_open(it, keeper));
    return it->attempt->method == METHOD_GMRES ? gmres_open(it) : loop_open(it);
}

void iteration_close(struct iteration *it) {
    if (!it->run) return;
    it->run->backend->loop_close(it->run->stream, &it->loop);
    direct_close(&it->direct);
    arena_release(&it->device);
    arena_release(&it->host);
    *it = (struct iteration){0};
}

/* The preconditioner runs on every column, into q, which is free between iterations. */
static enum status minres_begin(struct iteration *it, struct krylov_vectors v, struct krylov_state *state) {
    struct run *run = it->run;
    int64_t rows = it->op->a.rows;
    precondition_apply(it, it->loop.vectors.r, it->loop.vectors.q);
    struct tally rz;
    TRY(RUN_FOLD(run, vector_dot, rows, &rz, v.r, v.q));
    if (!(rz.sum[0] > 0)) state->stop = STOP_BREAKDOWN;
    state->beta = state->minres.phi_bar = sqrt(rz.sum[0]);
    state->minres.cosine = -1;
    RUN_MAP(run, vector_mix, rows, v.z, 1, v.r);
    RUN_MAP(run, vector_mix, rows, v.p, 1 / state->beta, v.q);
    return OK;
}

static enum status bicgstab_begin(struct iteration *it, struct krylov_vectors v, struct krylov_state *state) {
    struct tally rho;
    RUN_MAP(it->run, vector_mix, it->op->a.rows, v.u, 1, v.r, v.weight, 2);
    TRY(RUN_FOLD(it->run, vector_dot, it->op->a.rows, &rho, v.r, v.u));
    state->rho = rho.sum[0];
    return OK;
}

enum status iteration_begin(struct iteration *it, int column, double r_squared) {
    struct krylov_state *state = &it->loop.state[column];
    struct krylov_vectors v = krylov_shifted(it->loop.vectors, column * it->op->a.rows);
    struct tally rz = {.sum = {r_squared}};
    TRY(RUN_FOLD(it->run, krylov_clear, it->op->a.rows, v.inverse_diagonal || isnan(r_squared) ? &rz : NULL,
                 v, list_vectors(it->loop.list)));
    state->sign = it->op->sign;
    state->weigh |= it->attempt->method != METHOD_CG;
    if (rz.sum[0] == 0)
        state->stop = STOP_CONVERGED;
    else if (it->loop.list == LIST_minres)
        return minres_begin(it, v, state);
    else if (it->loop.list == LIST_bicgstab)
        return bicgstab_begin(it, v, state);
    else if (it->loop.list == LIST_cg)
        state->rho = rz.sum[0];
    return OK;
}

/* One solve with the factors is an iteration, and the caller's passes are iterative refinement. */
static enum status direct_advance(struct iteration *it) {
    for (int column = 0; column < it->loop.columns; column++) {
        struct krylov_state *state = &it->loop.state[column];
        if (state->stop) continue;
        struct krylov_vectors v = krylov_shifted(it->loop.vectors, column * it->op->a.rows);
        TRY(direct_solve(it->run, &it->direct, v.r, v.x));
        iteration_end(state, it->loop.history[column][0] = 0, 0);
    }
    return OK;
}

void iteration_stop(struct iteration *it) {
    for (int column = 0; column < it->loop.columns; column++) it->loop.state[column].stop = STOP_CONVERGED;
    if (it->gmres) gmres_stop(it->gmres);
}

enum status iteration_advance(struct iteration *it) {
    if (it->attempt->method == METHOD_DIRECT) return direct_advance(it);
    return it->attempt->method == METHOD_GMRES ? gmres_advance(it)
                                               : it->run->backend->advance(it->run->stream, &it->loop);
}
