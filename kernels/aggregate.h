/* Bodies that group a level's rows into aggregates, around a maximal set of roots that are at least three
 * steps apart (Bell, Dalton and Olson). */
#pragma once

#include "kernels/level.h"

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

// clang-format off
#define AGGREGATE_KERNELS(MAP, FOLD) \
    MAP(neighbours_find) MAP(roots_spread) FOLD(roots_decide) MAP(roots_mark) \
    MAP(aggregates_start) FOLD(aggregates_join) MAP(aggregates_reorder)
// clang-format on
