/* Bodies that look over one level of multigrid. A coupling is an entry off the diagonal, with the sign that
 * makes diffusion's positive. */
#pragma once

#include "kernels/matrix.h"

BODY uint32_t index_scrambled(int64_t i) {
    uint32_t x = (uint32_t)i; /* each step is one-to-one on 31 bits, so no two rows tie */
    x = (x ^ x >> 16) * 0x7feb352dU & 0x7fffffff;
    x = (x ^ x >> 15) * 0x846ca68bU & 0x7fffffff;
    return x ^ x >> 16;
}

/* ---- Whether the matrix was scaled, so that constants are no longer what it nearly annihilates. */

struct scaling_survey_args {
    struct matrix a;
    const real *inverse_diagonal;
    const uint8_t *pinned;
    bool symmetric;
};

/* How badly the matrix fits, as it is and with the diagonal's scale taken out: by its row sums if it is
 * symmetric, and by its asymmetry if not. */
enum { MISFIT_AS_IS, MISFIT_RESCALED };

BODY real mismatch(real a, real b) {
    return a == b ? 0 : fabs(a - b) / (fabs(a) + fabs(b));
}

/* Every SCALING_STRIDE'th row is enough. */
enum { SCALING_STRIDE = 17 };

BODY void scaling_survey_at(const struct scaling_survey_args *k, int64_t sample, struct tally *t) {
    int64_t i = sample * SCALING_STRIDE;
    real own = fabs(k->inverse_diagonal[i]), as_is = 0, rescaled = 0;
    for (struct row_walk walk = row_walk_of(&k->a, i); row_walk_next(&k->a, &walk);) {
        if (walk.value == 0 || (k->pinned && k->pinned[walk.column])) continue;
        real other = fabs(k->inverse_diagonal[walk.column]),
             mirror = k->symmetric ? 0 : matrix_entry(&k->a, walk.column, i);
        as_is += k->symmetric ? walk.value * own : mismatch(walk.value, mirror);
        rescaled +=
            k->symmetric ? walk.value * sqrt(own) * sqrt(other) : mismatch(walk.value * own, mirror * other);
    }
    t->sum[MISFIT_AS_IS] += k->symmetric ? fmin(1.0, fabs(as_is)) : as_is;
    t->sum[MISFIT_RESCALED] += k->symmetric ? fmin(1.0, fabs(rescaled)) : rescaled;
}

struct scaling_make_args {
    const real *inverse_diagonal;
    real *root, *defect_scale;
};

BODY void scaling_make_at(const struct scaling_make_args *k, int64_t i) {
    k->root[i] = sqrt(fabs(k->inverse_diagonal[i]));
    k->defect_scale[i] = k->inverse_diagonal[i] / k->root[i];
}

/* How far sampled rows are from their mirror images, each from 0 to 1, and their number. It grows with the
 * cell Péclet number. */
struct asymmetry_sample_args {
    struct csr a;
};

BODY void asymmetry_sample_at(const struct asymmetry_sample_args *k, int64_t sample, struct tally *t) {
    enum { SEARCHED_MAX = 256 };
    const struct csr *a = &k->a;
    int64_t i = sample * SCALING_STRIDE;
    real difference = 0, size = 0;
    for (int64_t e = a->row_start[i]; e < a->row_start[i + 1] && e < a->row_start[i] + SEARCHED_MAX; e++) {
        int64_t j = a->column[e], f = a->row_start[j], end = a->row_start[j + 1];
        if (j == i || end - f > SEARCHED_MAX) continue;
        while (f < end && a->column[f] != i) f++;
        real mirror = f < end ? a->value[f] : 0;
        difference += fabs(a->value[e] - mirror);
        size += fabs(a->value[e]) + fabs(mirror);
    }
    if (size > 0) t->sum[0] += difference / size, t->sum[1]++;
}

/* ---- What each row is like. */

struct rows {
    real *diagonal; /* 0 where it has cancelled to rounding, as the constant of a singular matrix does */
    real *row_sum;
    real *magnitude;    /* what the diagonal would be without cancellation */
    float *strongest;   /* coupling, relative to the diagonal; 0 for a row that smoothing alone solves */
    uint8_t *component; /* which of a node's unknowns it is; NULL for one to a node */
};

struct rows_measure_args {
    struct csr a;
    struct rows rows;
    bool is_finest;
    real *power_start;
};

enum { ROWS_GERSHGORIN, ROWS_LONGEST };

BODY real coupling_of(const struct csr *a, const struct rows *rows, int64_t i, int64_t e) {
    int32_t j = a->column[e];
    return j == i || (rows->component && rows->component[j] != rows->component[i]) ? 0 : -a->value[e];
}

BODY void rows_measure_at(const struct rows_measure_args *k, int64_t i, struct tally *t) {
    real diagonal = 0, sum = 0, absolute = 0, highest = 0, lowest = 0;
    for (int64_t e = k->a.row_start[i]; e < k->a.row_start[i + 1]; e++) {
        real value = k->a.value[e], coupling = coupling_of(&k->a, &k->rows, i, e);
        if (k->a.column[e] == i) diagonal = value;
        sum += value;
        absolute += fabs(value);
        highest = larger(highest, coupling);
        lowest = larger(lowest, -coupling);
    }
    if (k->is_finest) k->rows.magnitude[i] = fabs(diagonal);
    if (!(fabs(diagonal) > 1e-13 * k->rows.magnitude[i])) diagonal = 0;
    real size = fabs(diagonal);
    k->rows.diagonal[i] = diagonal;
    k->rows.row_sum[i] = sum;
    k->rows.strongest[i] =
        size > 0 && absolute > 1.2 * size ? (float)((diagonal > 0 ? highest : lowest) / size) : 0;
    k->power_start[i] = size > 0 ? ((real)index_scrambled(i) - 0x1p30) / sqrt(size) * 0x1p-30 : 0;
    if (size > 0) tally_max(t, ROWS_GERSHGORIN, absolute / size);
    tally_max(t, ROWS_LONGEST, (double)(k->a.row_start[i + 1] - k->a.row_start[i]));
}

/* The squared norms of two successive vectors of the power method. */
struct power_ratio_args {
    const real *diagonal, *before, *after;
};

BODY void power_ratio_at(const struct power_ratio_args *k, int64_t i, struct tally *t) {
    t->sum[0] += fabs(k->diagonal[i]) * k->before[i] * k->before[i];
    t->sum[1] += fabs(k->diagonal[i]) * k->after[i] * k->after[i];
}

/* What turns a row's couplings into shares of its strongest. */
BODY real strength_scale(const struct rows *rows, int64_t i) {
    return rows->strongest[i] > 0 ? 1 / (rows->diagonal[i] * (real)rows->strongest[i]) : 0;
}

struct components_deal_args {
    const int32_t *order;
    int per_node;
    uint8_t *component;
};

BODY void components_deal_at(const struct components_deal_args *k, int64_t i) {
    k->component[i] = (uint8_t)((k->order ? k->order[i] : i) % k->per_node);
}

// clang-format off
#define LEVEL_KERNELS(MAP, FOLD) \
    FOLD(scaling_survey) MAP(scaling_make) FOLD(asymmetry_sample) FOLD(rows_measure) \
    FOLD(power_ratio) MAP(components_deal)
// clang-format on
