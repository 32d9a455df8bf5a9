/* Repacks a CSR matrix without loss, if a layout suits its structure. */
#pragma once

#include <float.h>

#include "kernels/backend.h"
#include "src/base/run.h"

struct packing {
    struct csr a;
    int64_t longest_row, longest_length;
    bool is_scattered; /* neighbouring rows read distant parts of x */
    int exponent;
    real scale; /* 2^-exponent, which brings the largest entry near 1; applied to every entry */
};

static inline void packing_scale(struct packing *packing, double largest) {
    packing->exponent = largest > DBL_MIN ? ilogb(largest) : DBL_MIN_EXP;
    packing->scale = ldexp(1, -packing->exponent);
}

/* Each sets packed->layout only if its layout suits the matrix, and then frees packing->a from `arena`.
 * pack_diagonals sets the scale, and pack_slices needs it set. *order stays NULL unless the rows are
 * renumbered. */
MUST_USE enum status pack_diagonals(struct run *run, struct arena *arena, struct packing *packing,
                                    struct matrix *packed);
MUST_USE enum status pack_slices(struct run *run, struct arena *arena, const struct packing *packing,
                                 struct matrix *packed, const int32_t **order);

enum { CACHED_ROWS = 50000 }; /* a shorter vector is as quick to read in any order */

/* An order of the rows that evens out their lengths, and if they are `scattered`, brings neighbours together.
 */
MUST_USE enum status order_find(struct run *run, struct arena *arena, const struct csr *a, bool scattered,
                                int32_t **order);

/* The diagonal as far on the other side of the main one, or -1. */
int diagonals_mirror(const struct diagonals *diagonals, int d);

/* For a matrix that is symmetric to the last bit: frees the lower diagonals' values, and lets the upper ones
 * serve. */
void diagonals_share(struct arena *arena, struct diagonals *diagonals);
