#include "src/linalg/arnoldi.h"

#include <lapacke.h>
#include <math.h>
#include <string.h>

#include "src/linalg/host_vector.h"

static void restart(struct arnoldi *search) {
    double norm = sqrt(host_dot(search->vector, search->vector, search->length));
    for (int64_t i = 0; i < search->length; i++) search->basis[i] = search->vector[i] / norm;
    memset(search->hessenberg, 0, sizeof search->hessenberg);
    search->size = 0;
}

enum status arnoldi_open(struct arnoldi *search, struct arena *host, double *vector, int64_t length) {
    *search = (struct arnoldi){length, vector};
    TRY(ALLOC(host, search->basis, (ARNOLDI_SIZE + 1) * length));
    restart(search);
    return OK;
}

const double *arnoldi_operand(const struct arnoldi *search) {
    return search->basis + search->size * search->length;
}

/* Gives the coordinates of the Ritz vector; for a complex pair, those of its real part. */
static void ritz_find(struct arnoldi *search, double *coordinates) {
    int size = search->size, top = 0;
    double matrix[ARNOLDI_SIZE][ARNOLDI_SIZE + 1], vectors[ARNOLDI_SIZE][ARNOLDI_SIZE],
        real_part[ARNOLDI_SIZE], imaginary_part[ARNOLDI_SIZE], work[8 * ARNOLDI_SIZE];
    memcpy(matrix, search->hessenberg, sizeof matrix);
    bool failed =
        LAPACKE_dgeev_work(LAPACK_COL_MAJOR, 'N', 'V', size, matrix[0], ARNOLDI_SIZE + 1, real_part,
                           imaginary_part, NULL, 1, vectors[0], ARNOLDI_SIZE, work, COUNT_OF(work)) != 0;
    for (int k = 1; k < size && !failed; k++)
        if (real_part[k] > real_part[top]) top = k;
    search->value = failed ? (double)NAN : real_part[top];
    if (failed) return;
    memcpy(coordinates, vectors[top], sizeof *coordinates * (size_t)size);
    search->residual =
        search->hessenberg[size - 1][size] *
        hypot(vectors[top][size - 1], imaginary_part[top] > 0 ? vectors[top + 1][size - 1] : 0);
}

bool arnoldi_step(struct arnoldi *search, const double *product, double tolerance) {
    int64_t n = search->length;
    double *column = search->hessenberg[search->size], *next = search->basis + ++search->size * n,
           coordinates[ARNOLDI_SIZE] = {0};
    memcpy(next, product, sizeof *next * (size_t)n);
    /* Gram-Schmidt twice leaves the basis orthogonal to rounding. */
    for (int k = 0; k < 2 * search->size; k++) {
        double share = host_dot(search->basis + k % search->size * n, next, n);
        host_add(next, -share, search->basis + k % search->size * n, n);
        column[k % search->size] += share;
    }
    double norm = column[search->size] = sqrt(host_dot(next, next, n));
    search->value = NAN;
    if (isfinite(norm)) ritz_find(search, coordinates);
    if (isnan(search->value)) return true;
    bool is_over = search->residual <= tolerance * fmax(1, fabs(search->value));
    if (!is_over && search->size < ARNOLDI_SIZE) {
        for (int64_t i = 0; i < n; i++) next[i] /= norm;
        return false;
    }
    memset(search->vector, 0, sizeof *search->vector * (size_t)n);
    for (int k = 0; k < search->size; k++) host_add(search->vector, coordinates[k], search->basis + k * n, n);
    restart(search);
    return is_over;
}
