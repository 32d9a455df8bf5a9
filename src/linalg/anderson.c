#include "src/linalg/anderson.h"

#include <lapacke.h>
#include <math.h>
#include <sys/param.h>

#include "src/linalg/host_vector.h"

/* Keeps nearly dependent differences from blowing up rounding errors. */
#define RIDGE 1e-13

enum status anderson_open(struct anderson *mixer, struct arena *host, int64_t length) {
    *mixer = (struct anderson){length};
    TRY(ALLOC(host, mixer->weights, (2 * (ANDERSON_DEPTH + 1) + 1) * length));
    mixer->residuals = mixer->weights + length;
    mixer->iterates = mixer->residuals + (ANDERSON_DEPTH + 1) * length;
    return OK;
}

void anderson_step(struct anderson *mixer, double *x, const double *residual, double damping) {
    int64_t n = mixer->length;
    int depth = (int)MIN(mixer->taken, ANDERSON_DEPTH),
        newest = (int)((mixer->taken++ + ANDERSON_DEPTH - 1) % ANDERSON_DEPTH);
    double *last_residual = mixer->residuals + ANDERSON_DEPTH * n,
           *last_iterate = mixer->iterates + ANDERSON_DEPTH * n;
    for (int64_t i = 0; i < n; i++) {
        double weighted = mixer->weights[i] * residual[i];
        x[i] += damping * residual[i];
        if (depth)
            mixer->residuals[newest * n + i] = weighted - last_residual[i],
                                          mixer->iterates[newest * n + i] = x[i] - last_iterate[i];
        last_residual[i] = weighted, last_iterate[i] = x[i];
    }
    double normal[ANDERSON_DEPTH][ANDERSON_DEPTH], shares[ANDERSON_DEPTH];
    for (int k = 0; k < depth; k++) {
        mixer->products[k][newest] = mixer->products[newest][k] =
            host_dot(mixer->residuals + k * n, mixer->residuals + newest * n, n);
        shares[k] = host_dot(mixer->residuals + k * n, last_residual, n);
    }
    for (int k = 0; k < depth; k++)
        for (int j = 0; j < depth; j++) normal[k][j] = mixer->products[k][j] * (k == j ? 1 + RIDGE : 1);
    if (depth && LAPACKE_dposv_work(LAPACK_COL_MAJOR, 'L', depth, 1, normal[0], ANDERSON_DEPTH, shares,
                                    ANDERSON_DEPTH) != 0)
        mixer->taken = 1, depth = 0;
    for (int k = 0; k < depth; k++) host_add(x, -shares[k], mixer->iterates + k * n, n);
}
