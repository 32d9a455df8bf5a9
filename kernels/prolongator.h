/* Bodies that link two levels of smoothed aggregation (Vaněk, Mandel and Brezina). */
#pragma once

#include "kernels/level.h"

/* The prolongator P = (I - omega D⁻¹ F) T. T is 1 where a row meets its aggregate. F is A with each weak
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

#define PROLONGATOR_KERNELS(MAP, FOLD)                                                                       \
    MAP(prolongator)                                                                                         \
    FOLD(rows_inherit)
