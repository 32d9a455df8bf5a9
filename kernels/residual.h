/* Bodies around an iteration: they bring a column into the solver's scale and order and back, and judge it by
 * its true residual. */
#pragma once

#include "kernels/matrix.h"

/* One column of the user's row-major array; with no `values`, every element is `fill`. */
struct user_column {
    real *values;
    int64_t stride;
    real fill;
    real half_scale[2]; /* two powers of two, since their product may be out of range */
};

BODY real user_element(const struct user_column *column, const int32_t *order, int64_t i) {
    real value = column->values ? column->values[(order ? order[i] : i) * column->stride] : column->fill;
    return value * column->half_scale[0] * column->half_scale[1];
}

struct column_largest_args {
    struct user_column column;
};

BODY void column_largest_at(const struct column_largest_args *k, int64_t i, struct tally *t) {
    tally_max(t, 0, fabs(k->column.values[i * k->column.stride]));
}

enum { NORM_PLAIN, NORM_SCALED, PLAIN_SUM };

BODY void tally_norms(struct tally *t, real value, real weight) {
    t->sum[NORM_PLAIN] += value * value;
    t->sum[NORM_SCALED] += (weight * value) * (weight * value);
    t->sum[PLAIN_SUM] += value;
}

/* Sets b and x, solving the rows that have only a diagonal, and r as if x were 0. Tallies b's norms. */
struct column_import_args {
    struct user_column from_b, from_x;
    const int32_t *order;
    const real *weight, *inverse_diagonal;
    const uint8_t *pinned;
    real *b, *x, *r;
};

BODY void column_import_at(const struct column_import_args *k, int64_t i, struct tally *t) {
    real b = user_element(&k->from_b, k->order, i);
    k->b[i] = k->r[i] = b;
    k->x[i] = k->pinned && k->pinned[i] ? b * k->inverse_diagonal[i] : user_element(&k->from_x, k->order, i);
    tally_norms(t, b, k->weight[i]);
}

/* to = x + correction + owed × direction, where the last two may be absent. Tallies the largest magnitudes.
 */
struct solution_sum_args {
    const real *x, *correction, *direction;
    real owed;
    const int32_t *order;
    struct user_column to;
};

enum { LARGEST_X, LARGEST_CHANGE };

BODY void solution_sum_at(const struct solution_sum_args *k, int64_t i, struct tally *t) {
    real change = k->correction ? k->correction[i] + (k->owed != 0 ? k->owed * k->direction[i] : 0) : 0;
    real value = ((k->x ? k->x[i] : 0) + change) * k->to.half_scale[0] * k->to.half_scale[1];
    k->to.values[(k->order ? k->order[i] : i) * k->to.stride] = value;
    tally_max(t, LARGEST_X, fabs(value));
    tally_max(t, LARGEST_CHANGE, fabs(change));
}

/* Turns A x, which r holds, into b - A x, and tallies its norms. What stays in r is only what an iteration
 * can remove: 0 in a pinned row, and elsewhere without `unreachable`. */
struct residual_args {
    const real *b, *weight;
    const uint8_t *pinned;
    real unreachable;
    real *r;
};

BODY void residual_at(const struct residual_args *k, int64_t i, struct tally *t) {
    real r = k->b[i] - k->r[i];
    tally_norms(t, r, k->weight[i]);
    k->r[i] = k->pinned && k->pinned[i] ? 0 : r - k->unreachable;
}

/* The componentwise backward error of Oettli and Prager, max |r| / (|A| |x| + |b|); the largest row-scaled
 * |r| and |A| |x|; and both sides of x·b ≤ |x|·|A| |x|. */
struct backward_error_args {
    struct matrix a;
    const real *b, *x, *r, *weight;
};

enum { BACKWARD_ERROR, LARGEST_R, LARGEST_TERMS };
enum { ENERGY, ENERGY_BOUND };

BODY void backward_error_at(const struct backward_error_args *k, int64_t i, struct tally *t) {
    real magnitude = 0;
    int64_t length = 0;
    for (struct row_walk walk = row_walk_of(&k->a, i); row_walk_next(&k->a, &walk); length++)
        magnitude += fabs(walk.value * k->x[walk.column]);
    /* Summing a long row rounds by more, whatever x is. */
    if (k->r[i] != 0)
        tally_max(t, BACKWARD_ERROR,
                  fabs(k->r[i]) / (magnitude + fabs(k->b[i])) / larger(1, (real)length / 100));
    tally_max(t, LARGEST_R, k->weight[i] * fabs(k->r[i]));
    tally_max(t, LARGEST_TERMS, k->weight[i] * magnitude);
    t->sum[ENERGY] += k->x[i] * k->b[i];
    t->sum[ENERGY_BOUND] += fabs(k->x[i]) * magnitude;
}

#define RESIDUAL_KERNELS(MAP, FOLD)                                                                          \
    FOLD(column_largest)                                                                                     \
    FOLD(column_import)                                                                                      \
    FOLD(solution_sum)                                                                                       \
    FOLD(residual)                                                                                           \
    FOLD(backward_error)
