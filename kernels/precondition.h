/* Bodies that apply preconditioners to several columns at once, so that they share each pass over a matrix.
 *
 * A sweep's NAME_at(k, i, column, product) gets row i of k->a times that column of k->x, or 0 if there is no
 * k->x. In a rows kernel, k->lanes threads each give NAME_part(k, i, column, lane, lanes), and
 * NAME_finish(k, i, column, sum) gets their sum. Both have k->columns. */
#pragma once

#include "kernels/method.h"

/* ---- On the user's matrix, in float64. */

/* to = x + omega × scale × (b - A x), where `scale` may be absent. With no x this is Jacobi. */
struct relax_args {
    struct matrix a;
    const real *x;
    int columns;
    const real *b, *scale;
    real omega;
    real *to;
};

BODY void relax_at(const struct relax_args *k, int64_t i, int column, real product) {
    int64_t at = column * k->a.rows + i;
    k->to[at] = (k->x ? k->x[at] : 0) + k->omega * (k->scale ? k->scale[i] : 1) * (k->b[at] - product);
}

struct multiply_args {
    struct matrix a;
    const real *x;
    int columns;
    real *to;
};

BODY void multiply_at(const struct multiply_args *k, int64_t i, int column, real product) {
    k->to[column * k->a.rows + i] = product;
}

/* What is left for the coarse levels: size × scale × (b - A x), where both factors bring it within float32's
 * range. */
struct defect_args {
    struct matrix a;
    const real *x;
    int columns;
    const real *b, *scale;
    float *to;
    real size[COLUMNS_MAX];
};

BODY void defect_at(const struct defect_args *k, int64_t i, int column, real product) {
    int64_t at = column * k->a.rows + i;
    k->to[at] = (float)(k->size[column] * k->scale[i] * (k->b[at] - product));
}

/* ---- Multigrid's transfers and coarse levels, in float32. */

struct __attribute__((aligned(8))) light_entry {
    int32_t column;
    float value;
};

struct light_csr {
    int32_t rows, width;
    int lanes;
    uint32_t *row_start;
    struct light_entry *entry;
};

/* With `differences`, a row's own entry holds the row's sum, and the others multiply x[j] - x[i]. Rounding
 * then changes each coupling by a small share, and never ties a floating region of the mesh to zero. */
BODY float light_part(const struct light_csr *m, const float *x, int64_t i, int lane, int lanes,
                      bool differences) {
    float own = differences ? x[i] : 0, sum = 0;
    UNROLL_SOME
    for (uint32_t e = m->row_start[i] + (uint32_t)lane, end = m->row_start[i + 1]; e < end;
         e += (uint32_t)lanes) {
        struct light_entry entry = m->entry[e];
        sum += entry.value * (differences && entry.column != i ? x[entry.column] - own : x[entry.column]);
    }
    return sum;
}

/* to = keep × x + omega (b - A x), for a matrix whose rows are divided by their diagonals. */
struct coarse_relax_args {
    int lanes, columns;
    struct light_csr a;
    const float *x, *b;
    float keep, omega;
    float *to;
};

BODY float coarse_relax_part(const struct coarse_relax_args *k, int64_t i, int column, int lane, int lanes) {
    return light_part(&k->a, k->x + (int64_t)column * k->a.rows, i, lane, lanes, true);
}

BODY void coarse_relax_finish(const struct coarse_relax_args *k, int64_t i, int column, float sum) {
    int64_t at = (int64_t)column * k->a.rows + i;
    k->to[at] = k->keep * k->x[at] + k->omega * (k->b[at] - sum);
}

/* Down: b = R from, and the first sweep from zero, x = omega b. Up, with no b: x += P from, or the same for
 * `fine`. */
struct transfer_args {
    int lanes, columns;
    struct light_csr m;
    const float *from;
    float *b, *x;
    float omega;
    real *fine;
    const real *fine_scale;
    real fine_size[COLUMNS_MAX];
};

BODY float transfer_part(const struct transfer_args *k, int64_t i, int column, int lane, int lanes) {
    return light_part(&k->m, k->from + (int64_t)column * k->m.width, i, lane, lanes, false);
}

BODY void transfer_finish(const struct transfer_args *k, int64_t i, int column, float sum) {
    int64_t at = (int64_t)column * k->m.rows + i;
    if (k->b)
        k->b[at] = sum, k->x[at] = k->omega * sum;
    else if (k->x)
        k->x[at] += sum;
    else
        k->fine[at] += (k->fine_scale ? k->fine_scale[i] : 1) * k->fine_size[column] * (real)sum;
}

/* ---- One level of a triangular solve: rows `first` and on of the factor, which are unknowns `row`. They
 * read only unknowns of earlier levels. */

struct triangle_solve_args {
    int lanes, columns;
    struct csr factor;
    int64_t first;
    const int32_t *row;
    const real *b, *scale;
    real *x;
};

BODY real csr_part(const struct csr *a, const real *x, int64_t i, int lane, int lanes) {
    real sum = 0;
    UNROLL_SOME
    for (int64_t e = a->row_start[i] + lane, end = a->row_start[i + 1]; e < end; e += lanes)
        sum += a->value[e] * x[a->column[e]];
    return sum;
}

BODY real triangle_solve_part(const struct triangle_solve_args *k, int64_t i, int column, int lane,
                              int lanes) {
    return csr_part(&k->factor, k->x + column * k->factor.rows, k->first + i, lane, lanes);
}

BODY void triangle_solve_finish(const struct triangle_solve_args *k, int64_t i, int column, real sum) {
    int64_t at = column * k->factor.rows + k->row[k->first + i];
    k->x[at] = (k->scale ? k->scale[k->first + i] : 1) * (k->b[at] - sum);
}

/* ---- One step of the power method on D⁻¹A. */

struct power_step_args {
    int lanes, columns;
    struct csr a;
    const real *diagonal, *x;
    real *to;
};

BODY real power_step_part(const struct power_step_args *k, int64_t i, int column, int lane, int lanes) {
    (void)column;
    return csr_part(&k->a, k->x, i, lane, lanes);
}

BODY void power_step_finish(const struct power_step_args *k, int64_t i, int column, real sum) {
    (void)column;
    k->to[i] = k->diagonal[i] != 0 ? sum / k->diagonal[i] : 0;
}

#define SWEEP_KERNELS(X)                                                                                     \
    X(relax)                                                                                                 \
    X(multiply)                                                                                              \
    X(defect)
#define PRECONDITION_ROWS(X)                                                                                 \
    X(coarse_relax)                                                                                          \
    X(transfer)                                                                                              \
    X(triangle_solve)                                                                                        \
    X(power_step)
