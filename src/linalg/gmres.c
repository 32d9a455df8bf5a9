/* Restarted flexible GMRES (Saad), which minimises the row-scaled residual. Its small matrices are on the
 * host, so it is not a list of phases. Columns share each step's preconditioner and product; one that starts
 * afresh waits for the next cycle. Basis vectors have the norm `size`, which keeps them in the range that the
 * preconditioner expects. */
#include "src/linalg/iteration.h"

#include <string.h>
#include <sys/param.h>

enum { RESTART_MIN = 10 };
#define BASIS_BYTES_MAX 8e9

struct arnoldi {
    bool is_active;
    double plain_share; /* ‖r‖² over the scaled ‖r‖², at the cycle's start; taken to hold throughout */
    double h[GMRES_RESTART][GMRES_RESTART + 1]; /* column by column, rotated to upper triangular */
    double cosine[GMRES_RESTART], sine[GMRES_RESTART], g[GMRES_RESTART + 1];
};

struct gmres {
    int restart, step;
    int64_t stride;
    real *v, *z; /* the basis, and its preconditioned images */
    struct arnoldi column[COLUMNS_MAX];
};

enum status gmres_open(struct iteration *it) {
    TRY(ALLOC(&it->host, it->gmres, 1));
    struct gmres *gmres = memset(it->gmres, 0, sizeof *gmres);
    gmres->stride = it->loop.columns * it->op->a.rows;
    gmres->restart = (int)fmax(
        RESTART_MIN, fmin(GMRES_RESTART, BASIS_BYTES_MAX / (2.0 * sizeof(real) * (double)gmres->stride)));
    TRY(ALLOC(&it->device, gmres->v, (gmres->restart + 1) * gmres->stride));
    return ALLOC(&it->device, gmres->z, gmres->restart * gmres->stride);
}

void gmres_stop(struct gmres *gmres) {
    gmres->step = 0;
    for (int column = 0; column < COLUMNS_MAX; column++) gmres->column[column].is_active = false;
}

static enum status cycle_begin(struct iteration *it, int column) {
    int64_t rows = it->op->a.rows;
    const real *r = it->loop.vectors.r + column * rows;
    struct tally plain, scaled;
    TRY(RUN_FOLD(it->run, vector_dot, rows, &plain, r, r));
    TRY(RUN_FOLD(it->run, basis_project, rows, &scaled, r, 0, 1, r, it->op->row_weight));
    struct arnoldi *arnoldi = &it->gmres->column[column];
    arnoldi->is_active = true;
    arnoldi->plain_share = plain.sum[0] / scaled.sum[0];
    arnoldi->g[0] = sqrt(scaled.sum[0]);
    RUN_MAP(it->run, vector_mix, rows, it->gmres->v + column * rows, it->size[column] / arnoldi->g[0], r);
    return OK;
}

/* Classical Gram-Schmidt on the newest vector, done again if it cancelled most of it. Fills in h[0] to
 * h[count]. */
static enum status orthogonalise(struct iteration *it, int column, int count, double *h) {
    const struct gmres *gmres = it->gmres;
    int64_t rows = it->op->a.rows;
    double size = it->size[column];
    real *basis = gmres->v + column * rows;
    struct basis_combine_args removal = {basis, gmres->stride, count, basis + count * gmres->stride,
                                         it->op->row_weight};
    memset(h, 0, sizeof *h * (size_t)count);
    for (int round = 0; round < 2; round++) {
        struct tally sums;
        double removed = 0;
        for (int j = 0; j < count; j++) {
            if (j % TALLY_SUMS == 0)
                TRY(RUN_FOLD(it->run, basis_project, rows, &sums, basis + j * gmres->stride, gmres->stride,
                             MIN(TALLY_SUMS, count - j), removal.to, removal.weight));
            removal.factor[j] = -sums.sum[j % TALLY_SUMS] / size / size;
            h[j] -= removal.factor[j];
            removed += removal.factor[j] * removal.factor[j];
        }
        TRY(it->run->backend->kernels->basis_combine(it->run->stream, &removal, rows, &sums));
        h[count] = sqrt(sums.sum[0]) / size;
        if (h[count] * h[count] > 1e-3 * removed) break;
    }
    RUN_MAP(it->run, vector_mix, rows, removal.to, h[count] > 0 ? 1 / h[count] : 0, removal.to);
    return OK;
}

/* Extends the QR factors by column k. False if that adds nothing, as with a singular matrix. */
static bool rotate(struct arnoldi *arnoldi, int k) {
    double *h = arnoldi->h[k];
    for (int j = 0; j < k; j++) {
        double upper = arnoldi->cosine[j] * h[j] + arnoldi->sine[j] * h[j + 1];
        h[j + 1] = arnoldi->cosine[j] * h[j + 1] - arnoldi->sine[j] * h[j];
        h[j] = upper;
    }
    double length = hypot(h[k], h[k + 1]);
    if (!(length > 0) || isinf(length)) return false;
    arnoldi->cosine[k] = h[k] / length;
    arnoldi->sine[k] = h[k + 1] / length;
    h[k] = length;
    arnoldi->g[k + 1] = -arnoldi->sine[k] * arnoldi->g[k];
    arnoldi->g[k] *= arnoldi->cosine[k];
    return true;
}

static enum status cycle_end(struct iteration *it, int column, int steps) {
    struct arnoldi *arnoldi = &it->gmres->column[column];
    int64_t rows = it->op->a.rows;
    struct basis_combine_args sum = {it->gmres->z + column * rows, it->gmres->stride, steps,
                                     it->loop.vectors.x + column * rows, it->op->row_weight};
    for (int k = steps - 1; k >= 0; k--) {
        double y = arnoldi->g[k] / arnoldi->h[k][k];
        for (int j = 0; j < k; j++) arnoldi->g[j] -= y * arnoldi->h[k][j];
        sum.factor[k] = y / it->size[column];
    }
    arnoldi->is_active = false;
    return it->run->backend->kernels->basis_combine(it->run->stream, &sum, rows, NULL);
}

static enum status column_step(struct iteration *it, int column, int k) {
    struct arnoldi *arnoldi = &it->gmres->column[column];
    struct krylov_state *state = &it->loop.state[column];
    TRY(orthogonalise(it, column, k + 1, arnoldi->h[k]));
    if (!rotate(arnoldi, k)) {
        state->stop = STOP_BREAKDOWN;
        return cycle_end(it, column, k);
    }
    double scaled = arnoldi->g[k + 1] * arnoldi->g[k + 1];
    iteration_end(state, it->loop.history[column][0] = scaled * arnoldi->plain_share, scaled);
    if (!state->stop && k + 1 == it->gmres->restart) state->stop = STOP_RESTART;
    return state->stop ? cycle_end(it, column, k + 1) : OK;
}

enum status gmres_advance(struct iteration *it) {
    struct gmres *gmres = it->gmres;
    int columns = it->loop.columns, k = gmres->step;
    for (int column = 0; column < columns && k == 0; column++)
        if (!it->loop.state[column].stop) TRY(cycle_begin(it, column));
    real *z = gmres->z + k * gmres->stride;
    precondition_apply(it, gmres->v + k * gmres->stride, z);
    RUN_MAP(it->run, multiply, it->op->a.rows, it->op->a, z, columns, gmres->v + (k + 1) * gmres->stride);
    gmres->step = 0;
    for (int column = 0; column < columns; column++) {
        if (gmres->column[column].is_active) TRY(column_step(it, column, k));
        if (gmres->column[column].is_active) gmres->step = k + 1;
    }
    return OK;
}
