/* A square sparse matrix made ready for solving: looked over, scaled, renumbered and repacked on the
 * device. It depends on the matrix alone, and is only read afterwards, so jobs may share it. */
#pragma once

#include "kernels/backend.h"
#include "src/base/run.h"

#define ROWS_MAX 2000000000

/* What decides which methods apply. Rows count from 0 in the user's order; -1 means that there is none. */
struct traits {
    int64_t zero_diagonal_row;
    int64_t positive_row, negative_row; /* by the sign of the diagonal, pinned rows aside */
    struct {
        int64_t row, column;
    } asymmetry;            /* the first entry that differs from its mirror image by more than rounding */
    double excess;          /* the share of rows whose sums are far from zero, unlike diffusion's */
    double diagonal_spread; /* the largest magnitude on the diagonal over the smallest */
    bool is_floating;       /* symmetric, with rows that all sum to zero: constants are its null vectors */
    int unknowns_per_node;  /* by the pattern: consecutive rows with the same columns, as in elasticity */
};

struct linear_operator {
    struct matrix a; /* 2^-exponent × the user's matrix, with its rows and columns in `order` */
    int exponent;
    real sign; /* -1 if the diagonal is negative, as in the other sign convention */
    int64_t longest_row;
    const int32_t *order; /* row i is the user's row order[i]; NULL if not renumbered */
    real *row_weight;     /* 1 / the row's largest magnitude */
    real *inverse_diagonal;
    uint8_t *pinned; /* rows with nothing but a diagonal; NULL if there are none */
    struct traits traits;
};

/* A bound on the device memory that a CSR matrix and operator_build take together. */
double operator_bytes(double rows, double entries);

/* Consumes `a`, which `arena` must own, and leaves the operator there. An empty row is ERR_INVALID. */
MUST_USE enum status operator_build(struct run *run, struct arena *arena, struct csr a,
                                    struct linear_operator *op);
