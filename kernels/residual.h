/* Bodies around an iteration: they bring a column into the solver's scale and order and back, and judge it by
 * its true residual. */
#pragma once

#include "kernels/survey.h"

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

/* The sums and maxima of the folds below. Norms are squared. */
enum { NORM_PLAIN, NORM_SCALED, PLAIN_SUM, NORM_X, NORM_IN_EMPTY_ROWS = NORM_X };
enum { LARGEST_X, LARGEST_R, R_SHARE, X_SHARE };

BODY void tally_norms(struct tally *t, real value, real weight) {
    t->sum[NORM_PLAIN] += value * value;
    t->sum[NORM_SCALED] += (weight * value) * (weight * value);
    t->sum[PLAIN_SUM] += value;
}

/* Sets b and x, solving the rows that have only a diagonal, and r as if x were 0. Tallies b's norms, and the
 * first empty row in which b is not 0. */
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
    int role = k->pinned ? k->pinned[i] : ROW_FREE;
    k->x[i] = role == ROW_PINNED ? b * k->inverse_diagonal[i] : user_element(&k->from_x, k->order, i);
    tally_norms(t, b, k->weight[i]);
    if (role != ROW_EMPTY || b == 0) return;
    t->sum[NORM_IN_EMPTY_ROWS] += b * b;
    tally_first(t, 0, i);
}

/* to = x + correction + owed × direction, where the last two may be absent. Tallies its largest magnitude.
 */
struct solution_sum_args {
    const real *x, *correction, *direction;
    real owed;
    const int32_t *order;
    struct user_column to;
};

BODY void solution_sum_at(const struct solution_sum_args *k, int64_t i, struct tally *t) {
    real change = k->correction ? k->correction[i] + (k->owed != 0 ? k->owed * k->direction[i] : 0) : 0;
    real value = ((k->x ? k->x[i] : 0) + change) * k->to.half_scale[0] * k->to.half_scale[1];
    k->to.values[(k->order ? k->order[i] : i) * k->to.stride] = value;
    tally_max(t, LARGEST_X, fabs(value));
}

/* Turns A x, which r holds, into b - A x, and tallies what struct residual holds. A pinned row is solved, so
 * r is left 0 there. */
struct residual_args {
    const real *b, *x, *weight;
    const uint8_t *pinned;
    real sign; /* of the diagonal in the rows that are not pinned */
    real *r;
};

/* Of A x, with each row's diagonal made positive. */
enum { SOME_POSITIVE = 1, SOME_NEGATIVE = 2 };

BODY void residual_at(const struct residual_args *k, int64_t i, struct tally *t) {
    real product = k->r[i], r = k->b[i] - product, x = k->x[i], weight = k->weight[i];
    bool is_pinned = k->pinned && k->pinned[i];
    k->r[i] = is_pinned ? 0 : r;
    tally_norms(t, r, weight);
    t->sum[NORM_X] += x * x;
    tally_max(t, LARGEST_X, fabs(x));
    tally_max(t, LARGEST_R, fabs(weight * r));
    real signed_product = is_pinned ? x : k->sign * product;
    t->bits |= (signed_product > 0 ? SOME_POSITIVE : 0) | (signed_product < 0 ? SOME_NEGATIVE : 0);
    if (is_pinned) return;
    if (product == 0) t->bits |= SOME_POSITIVE | SOME_NEGATIVE;
    real inverse = 1 / fabs(weight * product);
    tally_max(t, R_SHARE, fabs(weight * r) * inverse);
    tally_max(t, X_SHARE, fabs(x) * inverse);
}

/* Tallies the norms of a vector, and of weight × vector, where no weight counts as 1. */
struct vector_norms_args {
    const real *vector, *weight;
};

BODY void vector_norms_at(const struct vector_norms_args *k, int64_t i, struct tally *t) {
    real weight = k->weight ? k->weight[i] : 1;
    tally_norms(t, k->vector[i], weight);
    tally_max(t, LARGEST_R, fabs(weight * k->vector[i]));
}

/* to += by / weight, where no weight counts as 1. */
struct vector_shift_args {
    real *to, by;
    const real *weight;
};

BODY void vector_shift_at(const struct vector_shift_args *k, int64_t i) {
    k->to[i] += k->weight ? k->by / k->weight[i] : k->by;
}

/* The componentwise backward error of Oettli and Prager, max |r| / (|A| |x| + |b|). */
struct backward_error_args {
    struct matrix a;
    const real *b, *x, *r;
};

BODY void backward_error_at(const struct backward_error_args *k, int64_t i, struct tally *t) {
    real magnitude = 0;
    int64_t length = 0;
    for (struct row_walk walk = row_walk_of(&k->a, i); row_walk_next(&k->a, &walk); length++)
        magnitude += fabs(walk.value * k->x[walk.column]);
    /* Summing a long row rounds by more, whatever x is. */
    if (k->r[i] != 0)
        tally_max(t, 0, fabs(k->r[i]) / (magnitude + fabs(k->b[i])) / larger(1, (real)length / 100));
}

#define RESIDUAL_KERNELS(MAP, FOLD)                                                                          \
    FOLD(column_largest)                                                                                     \
    FOLD(column_import)                                                                                      \
    FOLD(solution_sum)                                                                                       \
    FOLD(residual)                                                                                           \
    FOLD(vector_norms)                                                                                       \
    MAP(vector_shift)                                                                                        \
    FOLD(backward_error)
