/* Bodies that look a matrix over before it is solved. */
#pragma once

#include "kernels/matrix.h"

/* ---- The pattern alone. The tally's first maximum is the longest row, as length × ROW_INDEX_END + row. */

struct survey_pattern_args {
    struct csr a;
};

#define ROW_INDEX_END (INT64_C(1) << 31)
enum { SURVEY_LENGTH_MAX = 1 << 21, PATTERN_STRIDE = 61 };
/* Among the sampled rows: their entries, those of them that are scattered, and the rows that start a node of
 * two, or of three, unknowns: rows of one length and first column. */
enum { PATTERN_ENTRIES, PATTERN_SCATTERED, PATTERN_PAIRS, PATTERN_TRIPLES };

BODY bool row_is_like_next(const struct csr *a, int64_t i) {
    if (i + 1 >= a->rows) return false;
    const int64_t *start = a->row_start + i;
    return start[1] > start[0] && start[2] - start[1] == start[1] - start[0] &&
           a->column[start[0]] == a->column[start[1]];
}

BODY void survey_pattern_at(const struct survey_pattern_args *k, int64_t i, struct tally *t) {
    enum { NEAR_ROW = 2048, NEAR_ENTRY = 64, SAMPLED_MAX = 64 };
    const struct csr *a = &k->a;
    int64_t start = a->row_start[i], length = a->row_start[i + 1] - start;
    tally_max(t, 0, (double)((length < SURVEY_LENGTH_MAX ? length : SURVEY_LENGTH_MAX) * ROW_INDEX_END + i));
    if (i == 0 || i % PATTERN_STRIDE) return;
    t->sum[PATTERN_PAIRS] += row_is_like_next(a, i - i % 2);
    t->sum[PATTERN_TRIPLES] += row_is_like_next(a, i - i % 3) && row_is_like_next(a, i - i % 3 + 1);
    /* An entry is scattered if neither its row nor the same entry of the row before has touched its part of
     * x. */
    for (int64_t e = start, before = a->row_start[i - 1]; e < start + length && e < start + SAMPLED_MAX;
         e++, before++) {
        int64_t from_row = a->column[e] - i, from_entry = a->column[e] - a->column[before];
        t->sum[PATTERN_ENTRIES]++;
        t->sum[PATTERN_SCATTERED] += (from_row > NEAR_ROW || from_row < -NEAR_ROW) &&
                                     (from_entry > NEAR_ENTRY || from_entry < -NEAR_ENTRY);
    }
}

/* ---- Each row's scale and diagonal. A pinned row has nothing but its diagonal, as Dirichlet rows do. An
 * empty row counts as pinned too, and its unknown keeps its first guess. */

enum { ROW_FREE, ROW_PINNED, ROW_EMPTY };

struct row_summary {
    real diagonal, largest_other, sum, absolute;
};

struct survey_rows_args {
    struct matrix a;
    struct row_summary *stretches; /* NULL unless some row of CSR is long */
    real *row_max, *diagonal, *absolute;
    uint8_t *pinned;
};

/* A row has excess if its sum is this share of its diagonal, and is anchored if that sum is more than
 * rounding. */
#define EXCESS_SHARE 0.02
/* Entries of the diagonal's sign count as 0 up to this share of it. A mesh generator leaves such entries
 * where four points lie nearly on a circle. */
#define WRONG_SIGN_SHARE 1e-7
enum { SURVEY_PINNED, SURVEY_EXCESS, SURVEY_ANCHORED };
enum { SURVEY_LARGEST, SURVEY_POSITIVE, SURVEY_NEGATIVE, SURVEY_ZERO };
/* The first says that some row has another entry of its diagonal's sign, or that the others outweigh it. */
enum { SURVEY_NOT_M_MATRIX = 1, SURVEY_EMPTY_ROW = 2 };

BODY void row_summary_merge(struct row_summary *row, struct row_summary part) {
    row->diagonal += part.diagonal, row->sum += part.sum, row->absolute += part.absolute;
    row->largest_other = larger(row->largest_other, part.largest_other);
}

BODY void row_summary_add(struct row_summary *row, bool is_diagonal, real value) {
    struct row_summary entry = {is_diagonal ? value : 0, is_diagonal ? 0 : fabs(value), value, fabs(value)};
    row_summary_merge(row, entry);
}

/* Entries [e, end) of row i, in a loop that can have many loads in flight. */
BODY void row_summary_add_entries(struct row_summary *row, const struct csr *a, int64_t i, int64_t e,
                                  int64_t end) {
    enum { BATCH = 8 };
    for (; e + BATCH <= end; e += BATCH) {
        UNROLL
        for (int k = 0; k < BATCH; k++) row_summary_add(row, a->column[e + k] == i, a->value[e + k]);
    }
    for (; e < end; e++) row_summary_add(row, a->column[e] == i, a->value[e]);
}

/* The entries are cut into stretches, and those that lie within one row are summarised side by side, so that
 * no index has to walk all of a long row. */
enum { SURVEY_STRETCH = 128 };

#define survey_stretch_args survey_rows_args
BODY void survey_stretch_at(const struct survey_rows_args *k, int64_t stretch) {
    int64_t first = stretch * SURVEY_STRETCH, end = first + SURVEY_STRETCH, i = csr_row_of(&k->a.csr, first);
    struct row_summary part = {0, 0, 0, 0};
    if (end <= k->a.csr.row_start[i + 1]) row_summary_add_entries(&part, &k->a.csr, i, first, end);
    k->stretches[stretch] = part;
}

/* Of CSR or diagonals. */
BODY struct row_summary row_summary_of(const struct survey_rows_args *k, int64_t i) {
    const struct matrix *a = &k->a;
    struct row_summary row = {0, 0, 0, 0};
    for (int d = 0; d < a->diagonals.count; d++)
        row_summary_add(&row, a->diagonals.diagonal[d].offset == 0, diagonals_entry(a, d, i));
    if (a->layout != LAYOUT_CSR) return row;
    int64_t e = a->csr.row_start[i], end = a->csr.row_start[i + 1];
    int64_t stretch = (e + SURVEY_STRETCH - 1) / SURVEY_STRETCH, after = end / SURVEY_STRETCH;
    if (k->stretches && stretch < after) {
        row_summary_add_entries(&row, &a->csr, i, e, stretch * SURVEY_STRETCH);
        UNROLL_SOME
        for (; stretch < after; stretch++) row_summary_merge(&row, k->stretches[stretch]);
        e = after * SURVEY_STRETCH;
    }
    row_summary_add_entries(&row, &a->csr, i, e, end);
    return row;
}

BODY void survey_rows_at(const struct survey_rows_args *k, int64_t i, struct tally *t) {
    struct row_summary row = row_summary_of(k, i);
    real diagonal = row.diagonal, largest_other = row.largest_other, sum = row.sum, absolute = row.absolute;
    real largest = larger(largest_other, fabs(diagonal));
    bool pinned = largest_other == 0;
    k->row_max[i] = largest;
    k->diagonal[i] = diagonal;
    k->absolute[i] = absolute;
    k->pinned[i] = largest == 0 ? ROW_EMPTY : pinned ? ROW_PINNED : ROW_FREE;

    t->sum[SURVEY_PINNED] += pinned;
    t->sum[SURVEY_EXCESS] += !pinned && fabs(sum) >= EXCESS_SHARE * fabs(diagonal);
    t->sum[SURVEY_ANCHORED] += !(fabs(sum) <= 1e-15 * absolute) || isinf(absolute);
    tally_max(t, SURVEY_LARGEST, largest);
    if (!pinned && diagonal > 0) tally_first(t, SURVEY_POSITIVE, i);
    if (!pinned && diagonal < 0) tally_first(t, SURVEY_NEGATIVE, i);
    if (!pinned && diagonal == 0) tally_first(t, SURVEY_ZERO, i);
    if (largest == 0) t->bits |= SURVEY_EMPTY_ROW;
    real excess = diagonal < 0 ? -sum : sum, wrong_signed = (absolute + excess) / 2 - fabs(diagonal);
    if (!(excess >= -1e-14 * absolute && wrong_signed <= WRONG_SIGN_SHARE * fabs(diagonal)))
        t->bits |= SURVEY_NOT_M_MATRIX;
}

/* ---- Rows of CSR that sum to zero but for rounding to float32. The tally counts those that do not. With
 * `mends`, each diagonal is changed to make its row's sum zero. */

struct rows_balance_args {
    struct csr a;
    bool mends;
};

BODY void rows_balance_at(const struct rows_balance_args *k, int64_t i, struct tally *t) {
    struct row_summary row = {0, 0, 0, 0};
    int64_t start = k->a.row_start[i], end = k->a.row_start[i + 1];
    row_summary_add_entries(&row, &k->a, i, start, end);
    t->sum[0] += row.diagonal == 0 || !(fabs(row.sum) <= 0x1p-22 * row.absolute);
    for (int64_t e = start; k->mends && e < end; e++)
        if (k->a.column[e] == i) k->a.value[e] -= row.sum;
}

/* ---- Symmetry, of CSR or diagonals. An index takes a run of entries of CSR, so that one long row stalls
 * nothing, and otherwise a row. */

struct survey_symmetry_args {
    struct matrix a;
    const real *row_max;
    const uint8_t *pinned;
    real tolerance;   /* relative to the smaller scale of the two rows */
    int64_t only_row; /* if not negative, the tally finds this row's first asymmetric column, and not the
                         first row */
    int8_t mirror[DIAGONALS_MAX]; /* of each diagonal, or -1 */
};

enum { SYMMETRY_RUN = 4 };
enum { SYMMETRY_INEXACT = 1, SYMMETRY_BEYOND_ROUNDING = 2 };

/* A pinned unknown is known before the iteration starts, so its column need not mirror its row. */
BODY void asymmetry_note(const struct survey_symmetry_args *k, int64_t i, int64_t j, real difference,
                         struct tally *t) {
    if (difference == 0) return;
    t->bits |= SYMMETRY_INEXACT;
    if (fabs(difference) > 1e-14 * fmin(k->row_max[i], k->row_max[j])) t->bits |= SYMMETRY_BEYOND_ROUNDING;
    if (k->pinned[i] || k->pinned[j]) return;
    if (fabs(difference) <= k->tolerance * k->row_max[i] && fabs(difference) <= k->tolerance * k->row_max[j])
        return;
    if (k->only_row < 0 || k->only_row == i) tally_first(t, 0, k->only_row < 0 ? i : j);
}

BODY void survey_symmetry_at(const struct survey_symmetry_args *k, int64_t index, struct tally *t) {
    for (int d = 0; k->a.layout == LAYOUT_DIAGONALS && d < k->a.diagonals.count; d++) {
        int64_t j = index + k->a.diagonals.diagonal[d].offset;
        if (j < 0 || j >= k->a.rows) continue;
        real value = diagonals_entry(&k->a, d, index),
             mirror = k->mirror[d] < 0 ? 0 : diagonals_entry(&k->a, k->mirror[d], j);
        if (value != 0) asymmetry_note(k, index, j, value - mirror, t);
    }
    if (k->a.layout == LAYOUT_DIAGONALS) return;
    const struct csr *a = &k->a.csr;
    int64_t e = index * SYMMETRY_RUN, i = csr_row_of(a, e);
    for (int64_t end = e + SYMMETRY_RUN < a->entries ? e + SYMMETRY_RUN : a->entries; e < end; e++) {
        while (a->row_start[i + 1] <= e) i++;
        if (a->column[e] != i)
            asymmetry_note(k, i, a->column[e], a->value[e] - csr_entry(a, a->column[e], i), t);
    }
}

/* ---- Turns the survey's vectors into the solver's: scaled like the matrix, inverted, and in its order.
 * Where the diagonal is zero, the row's largest entry stands in for it, and an empty row is taken as the
 * identity's. */

struct survey_invert_args {
    const int32_t *order;
    real scale;
    const real *row_max, *diagonal, *absolute;
    const uint8_t *was_pinned;
    real *row_weight, *inverse_diagonal;
    uint8_t *pinned;
};

/* The tally's maxima. Its first sum is that of the rows' scales. */
enum { LARGEST_DIAGONAL, LARGEST_INVERSE_DIAGONAL, LARGEST_ROW_NORM, LARGEST_INVERSE_MARGIN };

BODY void survey_invert_at(const struct survey_invert_args *k, int64_t i, struct tally *t) {
    int64_t from = k->order ? k->order[i] : i;
    real row_max = k->row_max[from];
    if (k->pinned) k->pinned[i] = k->was_pinned[from];
    if (row_max == 0) {
        k->row_weight[i] = k->inverse_diagonal[i] = 1;
        return;
    }
    real diagonal = k->scale * (k->diagonal[from] != 0 ? k->diagonal[from] : row_max);
    real inverse = 1 / diagonal, weight = 1 / (k->scale * row_max);
    k->row_weight[i] = weight;
    k->inverse_diagonal[i] = inverse;
    t->sum[0] += k->scale * row_max;
    tally_max(t, LARGEST_DIAGONAL, fabs(diagonal));
    tally_max(t, LARGEST_INVERSE_DIAGONAL, fabs(inverse));
    real norm = k->scale * k->absolute[from] * weight;
    real margin = 2 * (k->scale * fabs(k->diagonal[from]) * weight) - (1 + 1e-14) * norm;
    tally_max(t, LARGEST_ROW_NORM, norm);
    tally_max(t, LARGEST_INVERSE_MARGIN, 1 / larger(0, margin));
}

#define SURVEY_KERNELS(MAP, FOLD)                                                                            \
    FOLD(survey_pattern)                                                                                     \
    MAP(survey_stretch)                                                                                      \
    FOLD(survey_rows)                                                                                        \
    FOLD(rows_balance)                                                                                       \
    FOLD(survey_symmetry)                                                                                    \
    FOLD(survey_invert)
