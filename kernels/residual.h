/* Bodies around an iteration: they bring vectors into the solver's scale and order and back, and judge
 * an answer by its true residual. */
#pragma once

#include "kernels/matrix.h"

/* to = 2^exponent × from, where no `from` means `fill` everywhere. Tallies ‖to‖² and ‖weight × to‖². */
struct vector_import_args {
    const real *from, *weight;
    real fill;
    const int32_t *order;
    int exponent;
    real sign;
    real *to;
};

enum { NORM_PLAIN, NORM_SCALED };

BODY void tally_norms(struct tally *t, real value, real weight) {
    t->sum[NORM_PLAIN] += value * value;
    t->sum[NORM_SCALED] += (weight * value) * (weight * value);
}

BODY void vector_import_at(const struct vector_import_args *k, int64_t i, struct tally *t) {
    real value = k->sign * ldexp(k->from ? k->from[k->order ? k->order[i] : i] : k->fill, k->exponent);
    k->to[i] = value;
    tally_norms(t, value, k->weight[i]);
}

/* to = 2^exponent × (x + correction + step × direction), in the user's order. The iteration applies each
 * step one pass late, so the last is still owed. Tallies the largest magnitude. */
struct solution_sum_args {
    const real *x, *correction, *direction;
    real step;
    const int32_t *order;
    int exponent;
    real *to;
};

BODY void solution_sum_at(const struct solution_sum_args *k, int64_t i, struct tally *t) {
    real value = k->x[i];
    if (k->correction) value += k->correction[i] + k->step * k->direction[i];
    if (k->exponent) value = ldexp(value, k->exponent);
    k->to[k->order ? k->order[i] : i] = value;
    tally_max(t, 0, fabs(value));
}

/* Solves the rows that have only a diagonal. */
struct solution_pin_args {
    const uint8_t *pinned;
    const real *b, *inverse_diagonal;
    real *x;
};

BODY void solution_pin_at(const struct solution_pin_args *k, int64_t i) {
    if (k->pinned[i]) k->x[i] = k->b[i] * k->inverse_diagonal[i];
}

/* r = b - A x, with both norms. A pinned row counts in the norms, and is 0 in r so that it stays put. */
struct residual_args {
    struct matrix a;
    const real *b, *x, *weight;
    const uint8_t *pinned;
    real *r;
};

BODY void residual_at(const struct residual_args *k, int64_t i, struct tally *t) {
    real r = k->b[i] - row_product(&k->a, k->a.layout, k->x, i, false);
    tally_norms(t, r, k->weight[i]);
    k->r[i] = k->pinned && k->pinned[i] ? 0 : r;
}

/* The componentwise backward error of Oettli and Prager, max |r| / (|A| |x| + |b|), and both sides of
 * x·b ≤ |x|·|A| |x|. */
struct backward_error_args {
    struct matrix a;
    const real *b, *x, *r;
};

enum { ENERGY, ENERGY_BOUND };

BODY void backward_error_at(const struct backward_error_args *k, int64_t i, struct tally *t) {
    real magnitude = row_product(&k->a, k->a.layout, k->x, i, true);
    if (k->r[i] != 0) tally_max(t, 0, fabs(k->r[i]) / (magnitude + fabs(k->b[i])));
    t->sum[ENERGY] += k->x[i] * k->b[i];
    t->sum[ENERGY_BOUND] += fabs(k->x[i]) * magnitude;
}

#define RESIDUAL_KERNELS(MAP, FOLD)                                                                          \
    FOLD(vector_import)                                                                                      \
    FOLD(solution_sum)                                                                                       \
    MAP(solution_pin)                                                                                        \
    FOLD(residual)                                                                                           \
    FOLD(backward_error)
