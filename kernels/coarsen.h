/* Bodies that build one level of smoothed aggregation (Vaněk, Mandel and Brezina), with aggregates around a
 * maximal set of roots that are at least three steps apart (Bell, Dalton and Olson).
 *
 * A coupling is an entry off the diagonal, with the sign that makes diffusion's positive. */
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

/* ---- Roots. Two rows are neighbours if their coupling is strong for both. A row with no neighbour is no
 * root: it follows a stiffer one. */

#define STANDING_OUT 0U
#define STANDING_ROOT UINT32_MAX

struct neighbours_find_args {
    struct csr a;
    struct rows rows;
    real threshold;
    int32_t *neighbour; /* each row's, in its place among the entries, ended by -1; the diagonal's place
                           leaves room */
    uint32_t *standing, *nearby;
};

BODY void neighbours_find_at(const struct neighbours_find_args *k, int64_t i) {
    int64_t start = k->a.row_start[i], end = k->a.row_start[i + 1], next = start;
    real scale = strength_scale(&k->rows, i);
    for (int64_t e = start; e < end; e++) {
        int32_t j = k->a.column[e];
        if (scale * coupling_of(&k->a, &k->rows, i, e) < k->threshold || k->rows.strongest[j] == 0) continue;
        if (fabs(k->a.value[e]) >= k->threshold * fabs(k->rows.diagonal[j]) * (real)k->rows.strongest[j])
            k->neighbour[next++] = j;
    }
    if (next < end) k->neighbour[next] = -1;
    k->standing[i] = next > start ? 1 + index_scrambled(i) : STANDING_OUT;
    k->nearby[i] = STANDING_OUT;
}

struct roots_args {
    struct csr a;
    const int32_t *neighbour;
    uint32_t *standing, *nearby;
};

BODY uint32_t highest_around(const struct roots_args *k, const uint32_t *values, int64_t i) {
    uint32_t highest = values[i];
    for (int64_t e = k->a.row_start[i], end = k->a.row_start[i + 1]; e < end && k->neighbour[e] >= 0; e++)
        if (values[k->neighbour[e]] > highest) highest = values[k->neighbour[e]];
    return highest;
}

struct roots_spread_args {
    struct roots_args roots;
};

BODY void roots_spread_at(const struct roots_spread_args *k, int64_t i) {
    if (k->roots.nearby[i] != STANDING_ROOT)
        k->roots.nearby[i] = highest_around(&k->roots, k->roots.standing, i);
}

/* The highest within two steps becomes a root, and those within two steps of a root drop out. Tallies the
 * undecided. */
struct roots_decide_args {
    struct roots_args roots;
};

BODY void roots_decide_at(const struct roots_decide_args *k, int64_t i, struct tally *t) {
    uint32_t own = k->roots.standing[i];
    if (own == STANDING_OUT || own == STANDING_ROOT) return;
    uint32_t highest = highest_around(&k->roots, k->roots.nearby, i);
    if (highest == own || highest == STANDING_ROOT)
        k->roots.standing[i] = highest == own ? STANDING_ROOT : STANDING_OUT;
    else
        t->sum[0]++;
}

/* ---- Aggregates, numbered like their roots; -1 for a row that has none. */

struct roots_mark_args {
    const uint32_t *standing;
    int64_t *number;
};

BODY void roots_mark_at(const struct roots_mark_args *k, int64_t i) {
    k->number[i] = k->standing[i] == STANDING_ROOT;
}

struct aggregates_start_args {
    const int64_t *number;
    int32_t *aggregate;
};

BODY void aggregates_start_at(const struct aggregates_start_args *k, int64_t i) {
    k->aggregate[i] = k->number[i + 1] > k->number[i] ? (int32_t)k->number[i] : -1;
}

/* A row joins the aggregate of its strongest coupling that has one. Tallies the rows that joined, and those
 * left. */
struct aggregates_join_args {
    struct csr a;
    struct rows rows;
    real threshold;
    const int32_t *before;
    int32_t *after;
};

enum { JOINED, UNJOINED };

BODY void aggregates_join_at(const struct aggregates_join_args *k, int64_t i, struct tally *t) {
    int32_t aggregate = k->before[i];
    if (aggregate < 0 && k->rows.strongest[i] > 0) {
        real best = k->threshold, scale = strength_scale(&k->rows, i);
        for (int64_t e = k->a.row_start[i]; e < k->a.row_start[i + 1]; e++) {
            int32_t theirs = k->before[k->a.column[e]];
            real strength = theirs < 0 ? 0 : scale * coupling_of(&k->a, &k->rows, i, e);
            if (strength >= best) best = strength, aggregate = theirs;
        }
        t->sum[JOINED] += aggregate >= 0;
        t->sum[UNJOINED] += aggregate < 0;
    }
    k->after[i] = aggregate;
}

/* Between the solver's order and the user's, in which kept aggregates outlast a change of layout. */
struct aggregates_reorder_args {
    const int32_t *from, *order;
    bool to_users;
    int32_t *to;
};

BODY void aggregates_reorder_at(const struct aggregates_reorder_args *k, int64_t i) {
    int64_t users = k->order ? k->order[i] : i;
    k->to[k->to_users ? users : i] = k->from[k->to_users ? i : users];
}

/* ---- The prolongator P = (I - omega D⁻¹ F) T. T is 1 where a row meets its aggregate. F is A with each weak
 * entry moved to the diagonal, which keeps the row sums; D is raised where F would lose its dominance.
 * Without p.column, writes each row's length to p.row_start. */

struct prolongator_args {
    struct csr a;
    struct rows rows;
    const int32_t *aggregate;
    real threshold, omega;
    real least_weight; /* smaller ones are dropped, and the rest scaled up to keep the sum */
    struct csr p;
};

enum { PROLONGATOR_ROW_MAX = 12 };

/* Adds to the aggregate's weight. In a full row, a new one's weight goes to the first, the row's own. */
BODY void weight_add(int32_t *aggregates, real *weights, int *count, int32_t aggregate, real weight) {
    if (aggregate < 0) return;
    int place = 0;
    while (place < *count && aggregates[place] != aggregate) place++;
    if (place == PROLONGATOR_ROW_MAX) place = 0;
    if (place == *count) aggregates[place] = aggregate, weights[(*count)++] = 0;
    weights[place] += weight;
}

BODY void prolongator_at(const struct prolongator_args *k, int64_t i) {
    int32_t aggregates[PROLONGATOR_ROW_MAX];
    real weights[PROLONGATOR_ROW_MAX], lumped = 0, strong = 0, sign = k->rows.diagonal[i] < 0 ? -1 : 1;
    real scale = strength_scale(&k->rows, i);
    int count = 0;
    weight_add(aggregates, weights, &count, k->aggregate[i], 0);
    for (int64_t e = k->a.row_start[i]; k->omega > 0 && e < k->a.row_start[i + 1]; e++) {
        int32_t j = k->a.column[e];
        real value = sign * k->a.value[e];
        if (scale * coupling_of(&k->a, &k->rows, i, e) >= k->threshold)
            strong -= value, weight_add(aggregates, weights, &count, k->aggregate[j], -value);
        else if (!k->rows.component || k->rows.component[j] == k->rows.component[i])
            lumped += value;
    }
    real step = strong > 0 ? k->omega / larger(lumped, strong) : 0, total = 0, total_kept = 0;
    int kept = 0;
    for (int place = 0; place < count; place++) {
        real weight = step * weights[place] + (aggregates[place] == k->aggregate[i] ? 1 - step * lumped : 0);
        total += weight;
        if (place > 0 && weight < k->least_weight) continue;
        total_kept += weight;
        aggregates[kept] = aggregates[place];
        weights[kept++] = weight;
    }
    if (!k->p.column) k->p.row_start[i] = kept;
    for (int place = 0; k->p.column && place < kept; place++) {
        k->p.column[k->p.row_start[i] + place] = aggregates[place];
        k->p.value[k->p.row_start[i] + place] = weights[place] * (total_kept > 0 ? total / total_kept : 1);
    }
}

/* What a coarse row inherits, through the rows of R = Pᵀ. Tallies the longest. */
struct rows_inherit_args {
    struct csr r;
    struct rows fine, coarse;
};

BODY void rows_inherit_at(const struct rows_inherit_args *k, int64_t i, struct tally *t) {
    real magnitude = 0;
    int64_t start = k->r.row_start[i], end = k->r.row_start[i + 1];
    for (int64_t e = start; e < end; e++)
        magnitude += k->r.value[e] * k->r.value[e] * k->fine.magnitude[k->r.column[e]];
    k->coarse.magnitude[i] = magnitude;
    if (k->coarse.component) k->coarse.component[i] = end > start ? k->fine.component[k->r.column[start]] : 0;
    tally_max(t, 0, (double)(end - start));
}

struct components_deal_args {
    const int32_t *order;
    int per_node;
    uint8_t *component;
};

BODY void components_deal_at(const struct components_deal_args *k, int64_t i) {
    k->component[i] = (uint8_t)((k->order ? k->order[i] : i) % k->per_node);
}

#define COARSEN_KERNELS(MAP, FOLD)                                                                           \
    FOLD(scaling_survey)                                                                                     \
    MAP(scaling_make)                                                                                        \
    FOLD(asymmetry_sample)                                                                                   \
    FOLD(rows_measure)                                                                                       \
    FOLD(power_ratio)                                                                                        \
    MAP(neighbours_find)                                                                                     \
    MAP(roots_spread)                                                                                        \
    FOLD(roots_decide)                                                                                       \
    MAP(roots_mark)                                                                                          \
    MAP(aggregates_start)                                                                                    \
    FOLD(aggregates_join)                                                                                    \
    MAP(aggregates_reorder)                                                                                  \
    MAP(prolongator)                                                                                         \
    FOLD(rows_inherit)                                                                                       \
    MAP(components_deal)
