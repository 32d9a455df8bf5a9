/* Algebraic multigrid by smoothed aggregation, as a preconditioner. Set-up is in float64 and on the device.
 * The cycle smooths the finest level with the operator itself, and does all below it in float32. */
#pragma once

#include "src/linalg/operator.h"

enum { LEVELS_MAX = 32 };

/* Which rows form each coarse row. It can serve another matrix of the same pattern. */
struct coarsening {
    int count;
    struct {
        int32_t *aggregate; /* the first level's is in the user's order */
        int64_t coarse_rows;
    } level[LEVELS_MAX];
};

/* Only read once it is built. */
struct hierarchy {
    int count;
    bool symmetric;
    const real *right;        /* the coarse levels approximate A × right; NULL for the identity */
    const real *defect_scale; /* the inverse of that matrix's diagonal */
    double complexity;        /* all levels' entries, over the finest's */
    struct level {
        struct light_csr a;    /* with each row divided by its diagonal; absent on the finest level */
        struct light_csr p, r; /* from and to the next level */
        bool is_smoothed;      /* whether p is; otherwise it is constant on each aggregate */
        double radius;         /* a bound on the eigenvalues of D⁻¹A */
    } level[LEVELS_MAX];
};

/* Uses `coarsening` if it has levels, and otherwise fills it in, with its arrays in `coarsening_arena`. */
MUST_USE enum status amg_build(struct run *run, struct arena *arena, const struct linear_operator *op,
                               struct coarsening *coarsening, struct arena *coarsening_arena,
                               struct hierarchy *hierarchy);

/* The vectors for cycling on several columns at once. */
struct amg_cycle {
    struct run *run;
    const struct linear_operator *op;
    const struct hierarchy *hierarchy;
    int columns;
    real size[COLUMNS_MAX]; /* about the norm of each column's row-scaled input */
    real *spare;
    struct {
        float *b, *x, *spare;
    } level[LEVELS_MAX];
};

/* For a cycle whose first five members are set. */
MUST_USE enum status amg_cycle_alloc(struct amg_cycle *cycle, struct arena *arena);

/* out ≈ A⁻¹ in. It is symmetric and definite if A is. */
void amg_apply(struct amg_cycle *cycle, const real *in, real *out);
