/* Bodies that look a CSR matrix over before it is solved. */
#pragma once

#include "kernels/matrix.h"

/* ---- Each row's scale and diagonal. A pinned row has nothing but its diagonal, as Dirichlet rows do. */

struct survey_rows_args {
    struct csr a;
    real *row_max, *diagonal;
    uint8_t *pinned;
};

enum { SURVEY_PINNED, SURVEY_SCATTERED };
enum { SURVEY_LARGEST, SURVEY_LONGEST, SURVEY_EMPTY, SURVEY_POSITIVE, SURVEY_NEGATIVE, SURVEY_ZERO };

/* SURVEY_LONGEST holds length × ROW_INDEX_END + row, with lengths counted up to SURVEY_LENGTH_MAX. */
#define ROW_INDEX_END (INT64_C(1) << 31)
enum { SURVEY_LENGTH_MAX = 1 << 21 };

/* An entry is scattered if neither its row nor the same entry of the row before has touched its part of x. */
BODY bool entry_is_scattered(const struct csr *a, int64_t i, int64_t e, int64_t length_before) {
    enum { NEAR_ROW = 2048, NEAR_ENTRY = 64 };
    int64_t from_row = a->column[e] - i, from_entry = a->column[e] - a->column[e - length_before];
    return (from_row > NEAR_ROW || from_row < -NEAR_ROW) &&
           (from_entry > NEAR_ENTRY || from_entry < -NEAR_ENTRY);
}

BODY void survey_rows_at(const struct survey_rows_args *k, int64_t i, struct tally *t) {
    int64_t start = k->a.row_start[i], end = k->a.row_start[i + 1];
    int64_t length_before = i ? start - k->a.row_start[i - 1] : 0;
    real diagonal = 0, largest_other = 0;
    int scattered = 0;
    for (int64_t e = start; e < end; e++) {
        if (k->a.column[e] == i)
            diagonal = k->a.value[e];
        else
            largest_other = larger(largest_other, fabs(k->a.value[e]));
        scattered += entry_is_scattered(&k->a, i, e, length_before);
    }
    real largest = larger(largest_other, fabs(diagonal));
    bool pinned = largest_other == 0;
    k->row_max[i] = largest;
    k->diagonal[i] = diagonal;
    k->pinned[i] = pinned;

    int64_t length = end - start < SURVEY_LENGTH_MAX ? end - start : SURVEY_LENGTH_MAX;
    t->sum[SURVEY_PINNED] += pinned;
    t->sum[SURVEY_SCATTERED] += scattered;
    tally_max(t, SURVEY_LARGEST, largest);
    tally_max(t, SURVEY_LONGEST, (double)(length * ROW_INDEX_END + i));
    if (largest == 0) tally_first(t, SURVEY_EMPTY, i);
    if (!pinned && diagonal > 0) tally_first(t, SURVEY_POSITIVE, i);
    if (!pinned && diagonal < 0) tally_first(t, SURVEY_NEGATIVE, i);
    if (diagonal == 0) tally_first(t, SURVEY_ZERO, i);
}

/* ---- Symmetry. An index takes a run of entries, not a row, so that one long row stalls nothing. */

struct survey_symmetry_args {
    struct csr a;
    const real *row_max;
    const uint8_t *pinned;
    real tolerance; /* relative to the smaller scale of the two rows */
};

enum { SYMMETRY_RUN = 4 };
enum { SYMMETRY_ROW, SYMMETRY_ENTRY };
enum { SYMMETRY_INEXACT = 1 };

/* The row that holds entry e. Most matrices have rows of similar length, so the search starts from a guess.
 */
BODY int64_t csr_row_of(const struct csr *a, int64_t e) {
    int64_t guess = (int64_t)((double)e / (double)a->entries * (double)a->rows), low = guess,
            high = guess + 1;
    for (int64_t step = 8; a->row_start[low] > e; step *= 8) high = low, low = low > step ? low - step : 0;
    for (int64_t step = 8; a->row_start[high] <= e; step *= 8)
        low = high, high = high + step < a->rows ? high + step : a->rows;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        if (a->row_start[middle] <= e)
            low = middle;
        else
            high = middle;
    }
    return low;
}

BODY real csr_entry(const struct csr *a, int64_t i, int64_t j) {
    int64_t low = a->row_start[i], high = a->row_start[i + 1];
    while (low < high) {
        int64_t middle = (low + high) / 2, column = a->column[middle];
        if (column == j) return a->value[middle];
        if (column < j)
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

/* A pinned unknown is known before the iteration starts, so its column need not mirror its row. */
BODY void survey_symmetry_at(const struct survey_symmetry_args *k, int64_t run, struct tally *t) {
    int64_t e = run * SYMMETRY_RUN, i = csr_row_of(&k->a, e);
    for (int64_t end = e + SYMMETRY_RUN < k->a.entries ? e + SYMMETRY_RUN : k->a.entries; e < end; e++) {
        while (k->a.row_start[i + 1] <= e) i++;
        int64_t j = k->a.column[e];
        real difference = j == i ? 0 : fabs(k->a.value[e] - csr_entry(&k->a, j, i));
        if (difference == 0) continue;
        t->bits |= SYMMETRY_INEXACT;
        if (k->pinned[i] || k->pinned[j]) continue;
        if (difference <= k->tolerance * k->row_max[i] && difference <= k->tolerance * k->row_max[j])
            continue;
        tally_first(t, SYMMETRY_ROW, i);
        tally_first(t, SYMMETRY_ENTRY, e);
    }
}

/* ---- Turns the survey's vectors into the solver's: scaled like the matrix, inverted, and in its order. */

struct survey_invert_args {
    const int32_t *order;
    real scale;
    const real *row_max, *diagonal;
    const uint8_t *was_pinned;
    real *row_weight, *inverse_diagonal;
    uint8_t *pinned;
};

enum { DIAGONAL_VARIES = 1 };

BODY void survey_invert_at(const struct survey_invert_args *k, int64_t i, struct tally *t) {
    int64_t from = k->order ? k->order[i] : i;
    k->row_weight[i] = 1 / fabs(k->scale * k->row_max[from]);
    k->inverse_diagonal[i] = 1 / (k->scale * k->diagonal[from]);
    if (k->pinned) k->pinned[i] = k->was_pinned[from];
    if (k->diagonal[from] != k->diagonal[0]) t->bits |= DIAGONAL_VARIES;
}

#define SURVEY_KERNELS(MAP, FOLD)                                                                            \
    FOLD(survey_rows)                                                                                        \
    FOLD(survey_symmetry)                                                                                    \
    FOLD(survey_invert)
