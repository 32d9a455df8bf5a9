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
    bool has_empty_row;
    bool is_own_transpose; /* to rounding, pinned rows included */
    bool is_m_matrix;      /* up to its sign: the other entries oppose the diagonal, and never outweigh it */
    int digits;            /* binary, of the format that the entries came in */

    /* With each row divided by its scale, which is its largest magnitude: */
    double row_norm;       /* the ∞-norm */
    double inverse_margin; /* 1 / the least by which a diagonal outweighs the rest of its row, or infinity */
    double scale_sum;      /* of all those scales */
};

struct linear_operator {
    struct matrix a; /* 2^-exponent × the user's matrix, with its rows and columns in `order` */
    int exponent;
    real sign; /* -1 if the diagonal is negative, as in the other sign convention */
    int64_t longest_row;
    const int32_t *order; /* row i is the user's row order[i]; NULL if not renumbered */
    real *row_weight;     /* 1 / the row's largest magnitude */
    real *inverse_diagonal;
    uint8_t *pinned; /* ROW_PINNED or ROW_EMPTY, if any row is; otherwise NULL */
    struct traits traits;
};

/* A bound on the device memory that a CSR matrix and operator_build take together. */
double operator_bytes(double rows, double entries);

/* Consumes `a`, which `arena` must own, and leaves the operator there. */
MUST_USE enum status operator_build(struct run *run, struct arena *arena, struct csr a,
                                    struct linear_operator *op);

/* The same for entries that came as float32. If every row sums to zero within that precision, the diagonal is
 * changed so that each does so exactly. */
MUST_USE enum status operator_build_float32(struct run *run, struct arena *arena, struct csr a,
                                            struct linear_operator *op);

/* "float64" or "float32", whichever the entries came as. */
const char *operator_format(const struct linear_operator *op);
