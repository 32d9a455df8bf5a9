/* Bodies for GMRES, which works on several basis vectors in each pass. They lie `stride` apart. */
#pragma once

#include "kernels/matrix.h"

enum { GMRES_RESTART = 40 };

/* The weighted products of `with` and up to TALLY_SUMS basis vectors. */
struct basis_project_args {
    const real *basis;
    int64_t stride;
    int count;
    const real *with, *weight;
};

BODY void basis_project_at(const struct basis_project_args *k, int64_t i, struct tally *t) {
    real weighted = k->with[i] * k->weight[i] * k->weight[i];
    UNROLL
    for (int j = 0; j < TALLY_SUMS; j++)
        if (j < k->count) t->sum[j] += weighted * k->basis[j * k->stride + i];
}

/* to += Σ factor[j] × basis[j]; the tally's first sum is its weighted norm, squared. */
struct basis_combine_args {
    const real *basis;
    int64_t stride;
    int count;
    real *to;
    const real *weight;
    real factor[GMRES_RESTART];
};

BODY void basis_combine_at(const struct basis_combine_args *k, int64_t i, struct tally *t) {
    real sum = k->to[i];
    UNROLL_SOME
    for (int j = 0; j < k->count; j++) sum += k->factor[j] * k->basis[j * k->stride + i];
    k->to[i] = sum;
    t->sum[0] += (k->weight[i] * sum) * (k->weight[i] * sum);
}

#define GMRES_KERNELS(MAP, FOLD)                                                                             \
    FOLD(basis_project)                                                                                      \
    FOLD(basis_combine)
