/* The true residual of any x, and what it says about the error in x. W scales each row to a largest entry
 * of 1.
 */
#pragma once

#include <float.h>

#include "src/linalg/operator.h"

#define ROUNDOFF (DBL_EPSILON / 2)

struct norms {
    double two, largest;
};

struct residual {
    double plain;        /* ‖r‖₂ */
    struct norms scaled; /* of W r */
    struct norms x;
    /* The largest |r| / |A x| and |x| / |W A x| of any row; infinite unless A x has one sign throughout. */
    double r_share, x_share;
};

/* How much a residual may understate the error: ‖A⁻¹ r‖∞ ≤ gain × ‖W r‖. */
struct condition {
    double gain;        /* 0 while it is not known */
    bool is_of_largest; /* that norm is the ∞-norm, and not the 2-norm */
    bool is_singular;   /* the error is then the distance to a solution */
};

/* On ‖x - exact‖∞ / ‖x‖∞. No iteration can lower the part that is due to rounding. */
struct error_bound {
    double total, rounding;
};

/* Sets r = b - A x and measures it, and then leaves in r only what an iteration can remove. */
MUST_USE enum status residual_compute(struct run *run, const struct linear_operator *op, const real *b,
                                      const real *x, real *r, struct residual *measured);

/* No x changes the sum of a floating system's residual. This takes it out of r, from each row by its scale.
 */
void residual_project(struct run *run, const struct linear_operator *op, real *r, double sum);

/* `weight` may be NULL. `sum` may be too, and otherwise gets the sum of the elements. */
MUST_USE enum status vector_measure(struct run *run, int64_t rows, const real *vector, const real *weight,
                                    struct norms *norms, double *sum);

/* Subtracts the mean. */
MUST_USE enum status vector_centre(struct run *run, int64_t rows, real *vector);

/* About the ‖W r‖₂ that rounding x to float64 leaves. */
double residual_floor(const struct linear_operator *op, struct norms x);

/* Turns an effect of rounding to float64 into that of rounding to the format that the entries came in. */
static inline double at_input_precision(const struct linear_operator *op, double effect) {
    return ldexp(effect, DBL_MANT_DIG - op->traits.digits);
}

struct error_bound error_bound_by(const struct condition *condition, const struct linear_operator *op,
                                  const struct residual *measured);

/* The best of that and of the bounds that the matrix's structure gives at no cost. Infinite if there is none.
 */
struct error_bound error_bound_best(const struct condition *condition, const struct linear_operator *op,
                                    const struct residual *measured);
