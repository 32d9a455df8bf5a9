/* A matrix's summary together with the sums of magnitudes of its rows and of its columns, in one pass. */
#pragma once

#include "kernels/summary.h"

/* A back end cuts the box into tiles of columns and bands of rows, and fills in the last four members. */
struct margins_args {
    struct summary_args box; /* `outer` rows of `length`; its positions are row-major in the whole matrix */
    int64_t matrix_columns;
    int64_t tiles, bands;
    double *row_parts, *column_parts; /* a list of sums for each tile, and for each band */
};

/* A lane keeps SUMMARY_BATCH columns, a team's width apart, and walks down `rows` rows, `row_step` apart. */
struct margin_path {
    struct team team;
    int64_t tile, column, row, row_step;
    int32_t rows;
    bool continues; /* the tile's sums already hold other columns */
};

BODY void row_load(const struct margins_args *k, int64_t at, int lanes, int count, int64_t *words) {
    if (count == SUMMARY_BATCH) /* which the compiler then knows */
        batch_load(&k->box, at, lanes, SUMMARY_BATCH, words);
    else if (count > 0)
        batch_load(&k->box, at, lanes, count, words);
}

/* The next row is on its way while the team sums this one. */
BODY struct strand margin_walk(const struct margins_args *k, enum dtype dtype, struct margin_path path,
                               double *across) {
    struct strand t = {summary_empty(), -1, -1, -1, 0};
    int64_t words[SUMMARY_BATCH], next[SUMMARY_BATCH] = {0}, at = path.row * k->box.length + path.column;
    int64_t left = (k->box.length - path.column + path.team.lanes - 1) / path.team.lanes;
    int count = left < SUMMARY_BATCH ? (int)left : SUMMARY_BATCH;
    double *sums = k->row_parts + path.tile * k->box.outer + path.row;
    if (path.rows > 0) row_load(k, at, path.team.lanes, count, next);
    for (int32_t done = 0; done < path.rows; done++, sums += path.row_step) {
        memcpy(words, next, sizeof words);
        if (done + 1 < path.rows)
            row_load(k, at += path.row_step * k->box.length, path.team.lanes, count, next);
        double sum = team_sum(path.team, batch_add(dtype, k->box.wants_squares, words, count,
                                                   done * SUMMARY_BATCH, &t, across));
        if (path.team.lane == 0) *sums = path.continues ? *sums + sum : sum;
    }
    return t;
}

/* Adds the sums of its columns to `across`. */
BODY struct summary summary_of_path(const struct margins_args *k, struct margin_path path, double *across) {
    struct strand t = is_wide_integer(k->box.dtype) ? margin_walk(k, k->box.dtype, path, across)
                                                    : margin_walk(k, DTYPE_FLOAT64, path, across);
    return strand_summary(&t, k->box.dtype,
                          k->box.first_position + path.row * k->matrix_columns + path.column,
                          path.row_step * k->matrix_columns, path.team.lanes);
}

/* Gives the largest sum of a column and of a row. Lines that go on in other boxes have totals, which start at
 * 0. */
struct margins_largest_args {
    struct margins_args of;
    double *column_totals, *row_totals;
};

BODY double margin_total(const double *parts, int64_t count, int64_t lines, double *totals, int64_t i) {
    double sum = totals ? totals[i] : 0;
    UNROLL_SOME
    for (int64_t part = 0; part < count; part++) sum += parts[part * lines + i];
    if (totals) totals[i] = sum;
    return sum;
}

BODY void margins_largest_at(const struct margins_largest_args *k, int64_t i, struct tally *t) {
    const struct margins_args *m = &k->of;
    if (i < m->box.length)
        tally_max(t, 0, margin_total(m->column_parts, m->bands, m->box.length, k->column_totals, i));
    else
        tally_max(t, 1, margin_total(m->row_parts, m->tiles, m->box.outer, k->row_totals, i - m->box.length));
}

#define MARGINS_KERNELS(MAP, FOLD) FOLD(margins_largest)
