/* Bodies that find out how far an answer can be trusted. They run outside the iteration, and all but the
 * first only for matrices that are ill conditioned or singular. */
#pragma once

#include <string.h>

#include "kernels/survey.h"

/* A number in [-1, 1) that depends on `key` alone (the finaliser of SplitMix64). */
BODY real noise_of(uint64_t key) {
    key += UINT64_C(0x9e3779b97f4a7c15);
    key = (key ^ key >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    key = (key ^ key >> 27) * UINT64_C(0x94d049bb133111eb);
    return (real)((key ^ key >> 31) >> 11) * 0x1p-52 - 1;
}

/* ---- A test vector: mean + spread × noise, and 0 in pinned rows. With `weight` it is a right-hand side, and
 * each element is multiplied by its row's scale. Without, it is a first guess, also at an empty row's
 * unknown. */

struct probe_fill_args {
    real mean, spread;
    const real *weight;
    const uint8_t *pinned;
    real *to;
};

BODY void probe_fill_at(const struct probe_fill_args *k, int64_t i) {
    bool is_known = k->pinned && (k->weight ? k->pinned[i] != ROW_FREE : k->pinned[i] == ROW_PINNED);
    k->to[i] = is_known ? 0 : (k->mean + k->spread * noise_of((uint64_t)i)) / (k->weight ? k->weight[i] : 1);
}

/* ---- r = b - A x as if in twice the precision (Ogita, Rump and Oishi's Dot2), where no b counts as 0. */

struct exact_residual_args {
    struct matrix a;
    const real *b, *x, *weight;
    const uint8_t *pinned;
    real *r;
};

/* The sums of r and of the squares of the row-scaled terms of A x. */
enum { EXACT_SUM, EXACT_TERMS };

/* CUDA would otherwise fuse the product into the next sum, and its rounding error would be counted twice. */
BODY real rounded_product(real a, real b) {
#ifdef __CUDACC__
    return __dmul_rn(a, b);
#else
    return a * b;
#endif
}

/* What a pinned unknown lost when b / diagonal was rounded. */
BODY real pinned_remainder(const struct exact_residual_args *k, int64_t j) {
    if (!k->b || !k->pinned || k->pinned[j] != ROW_PINNED) return 0;
    real diagonal = matrix_entry(&k->a, j, j);
    return fma(-diagonal, k->x[j], k->b[j]) / diagonal;
}

BODY void exact_residual_at(const struct exact_residual_args *k, int64_t i, struct tally *t) {
    k->r[i] = 0;
    if (k->pinned && k->pinned[i]) return;
    real high = k->b ? k->b[i] : 0, low = 0;
    for (struct row_walk walk = row_walk_of(&k->a, i); row_walk_next(&k->a, &walk);) {
        real x = k->x[walk.column], product = rounded_product(-walk.value, x);
        real sum = high + product, added = sum - high;
        low += (high - (sum - added)) + (product - added) + fma(-walk.value, x, -product);
        low -= walk.value * pinned_remainder(k, walk.column);
        high = sum;
        t->sum[EXACT_TERMS] += (k->weight[i] * product) * (k->weight[i] * product);
    }
    k->r[i] = high + low;
    t->sum[EXACT_SUM] += k->r[i];
}

/* ---- What rounding the entries of A and b may have done to b - A x. Equal rows were rounded alike, so their
 * errors add up. A number that uses at most half of its digits was not rounded at all, and a row whose
 * entries differ only by powers of two was rounded as a whole, which changes nothing. */

struct rounding_effect_args {
    struct matrix a;
    const real *b, *x; /* b may be absent */
    const uint8_t *pinned;
    int digits; /* binary, of the format that the entries came in */
    uint64_t seed;
    real *r;
};

BODY uint64_t fraction_bits(real value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits << 12;
}

/* Of either sign, from a half to one unit of roundoff; 0 if the fractions that `bits` joins are short. */
BODY real rounding_error_of(const struct rounding_effect_args *k, uint64_t bits, uint64_t key) {
    real noise = noise_of(key + k->seed);
    return bits << k->digits / 2 ? ldexp(noise + copysign(1.0, noise), -k->digits - 1) : 0;
}

BODY void rounding_effect_at(const struct rounding_effect_args *k, int64_t i, struct tally *t) {
    k->r[i] = 0;
    if (k->pinned && k->pinned[i]) return;
    uint64_t in_any = 0, in_all = UINT64_MAX, key = 0;
    real terms = 0;
    for (struct row_walk walk = row_walk_of(&k->a, i); row_walk_next(&k->a, &walk);) {
        if (walk.value == 0) continue;
        uint64_t fraction = fraction_bits(walk.value);
        in_any |= fraction;
        in_all &= fraction;
        key += fraction;
        terms = hypot(terms, walk.value * k->x[walk.column]);
    }
    real b = k->b ? k->b[i] : 0;
    k->r[i] = terms * rounding_error_of(k, in_any == in_all ? 0 : in_any, key) +
              fabs(b) * rounding_error_of(k, fraction_bits(b), fraction_bits(b));
    t->sum[EXACT_SUM] += k->r[i];
}

/* ---- The largest magnitude in each column of the row-scaled matrix, looked for where the row of the same
 * number has entries. Also divides x by it. */

struct columns_scale_args {
    struct matrix a;
    const real *weight;
    real *scale, *x;
};

BODY void columns_scale_at(const struct columns_scale_args *k, int64_t j) {
    real largest = 0;
    for (struct row_walk walk = row_walk_of(&k->a, j); row_walk_next(&k->a, &walk);)
        largest = larger(largest, k->weight[walk.column] * fabs(matrix_entry(&k->a, walk.column, j)));
    k->scale[j] = largest > 0 ? largest : 1;
    k->x[j] /= k->scale[j];
}

/* ---- Looks over a supposed null vector x. An element counts as 0 if it is `negligible` once it is
 * multiplied by `scale`, which may be absent. So does a row whose scaled terms are all within `noise`. */

struct null_survey_args {
    struct matrix a;
    const real *x, *weight, *scale;
    const uint8_t *pinned;
    real negligible, noise;
};

/* The largest share of a row's terms that fails to cancel, and the extremes of the rows' scales where x is
 * not 0. */
enum { NULL_UNCANCELLED, NULL_LARGEST_WEIGHT, NULL_LARGEST_SCALE };

BODY real null_element(const struct null_survey_args *k, int64_t i) {
    return fabs(k->x[i]) * (k->scale ? k->scale[i] : 1) > k->negligible ? k->x[i] : 0;
}

BODY void null_survey_at(const struct null_survey_args *k, int64_t i, struct tally *t) {
    if (k->pinned && k->pinned[i]) return;
    real sum = 0, magnitude = 0;
    for (struct row_walk walk = row_walk_of(&k->a, i); row_walk_next(&k->a, &walk);) {
        real product = walk.value * null_element(k, walk.column);
        sum += product;
        magnitude += fabs(product);
    }
    if (k->weight[i] * magnitude > k->noise) tally_max(t, NULL_UNCANCELLED, fabs(sum) / magnitude);
    if (null_element(k, i) == 0) return;
    tally_max(t, NULL_LARGEST_WEIGHT, k->weight[i]);
    tally_max(t, NULL_LARGEST_SCALE, 1 / k->weight[i]);
}

/* ---- y·b, where element i of y goes with element order[i] of b. */

struct ordered_dot_args {
    const real *y, *b;
    const int32_t *order;
};

BODY void ordered_dot_at(const struct ordered_dot_args *k, int64_t i, struct tally *t) {
    t->sum[0] += k->y[i] * k->b[k->order ? k->order[i] : i];
}

#define ACCURACY_KERNELS(MAP, FOLD)                                                                          \
    MAP(probe_fill)                                                                                          \
    MAP(columns_scale)                                                                                       \
    FOLD(exact_residual)                                                                                     \
    FOLD(rounding_effect)                                                                                    \
    FOLD(null_survey)                                                                                        \
    FOLD(ordered_dot)
