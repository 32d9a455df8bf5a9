/* Bodies for sparse matrix algebra. The matrices here are CSR with each row's columns in a fixed, but
 * unsorted, order. */
#pragma once

#include "kernels/precondition.h"

/* ---- Any layout to CSR: left × A × right, each row starting with its diagonal, without other zeros or
 * `dropped` columns. Without to.column, writes each row's length to to.row_start. */

struct unpack_args {
    struct matrix a;
    const real *left, *right;
    const uint8_t *dropped;
    struct csr to;
};

BODY void unpack_at(const struct unpack_args *k, int64_t i) {
    int64_t start = k->to.column ? k->to.row_start[i] : 0, e = start + 1;
    real diagonal = 0;
    for (struct row_walk walk = row_walk_of(&k->a, i); row_walk_next(&k->a, &walk);) {
        real value = walk.value * (k->left ? k->left[i] : 1) * (k->right ? k->right[walk.column] : 1);
        if (walk.column == i) diagonal += value;
        if (walk.column == i || value == 0 || (k->dropped && k->dropped[walk.column])) continue;
        if (k->to.column) k->to.column[e] = walk.column, k->to.value[e] = value;
        e++;
    }
    if (k->to.column)
        k->to.column[start] = (int32_t)i, k->to.value[start] = diagonal;
    else
        k->to.row_start[i] = e;
}

/* ---- Transposition is a stable sort of the entries by column. */

struct transpose_list_args {
    struct csr a;
    uint32_t *key;
    int32_t *entry, *row;
};

BODY void transpose_list_at(const struct transpose_list_args *k, int64_t i) {
    for (int64_t e = k->a.row_start[i]; e < k->a.row_start[i + 1]; e++) {
        k->key[e] = (uint32_t)k->a.column[e];
        k->entry[e] = (int32_t)e;
        k->row[e] = (int32_t)i;
    }
}

/* An index is a sorted entry, or one past the last. It also starts the rows that begin there. */
struct transpose_fill_args {
    struct csr a, to;
    const uint32_t *key;
    const int32_t *entry, *row;
};

BODY void transpose_fill_at(const struct transpose_fill_args *k, int64_t e) {
    bool is_end = e == k->a.entries;
    for (int64_t i = e ? (int64_t)k->key[e - 1] + 1 : 0, last = is_end ? k->to.rows : k->key[e]; i <= last;
         i++)
        k->to.row_start[i] = e;
    if (is_end) return;
    k->to.column[e] = k->row[k->entry[e]];
    k->to.value[e] = k->a.value[k->entry[e]];
}

/* ---- C = A B, a row at a time (Gustavson), by a team of lanes with a hash table. The lanes share one row of
 * B at a time, so no two add to the same column, and columns are listed as they first appear: the bits never
 * vary. */

/* Counting, with no c.column, takes the rows whose length in c.row_start is negative, and leaves those that
 * are longer than `longest` so. Filling takes the rows whose length is above `shortest` and at most
 * `longest`. */
struct product_args {
    struct csr a, b, c;
    int lanes;
    uint32_t slots;            /* a power of two, at least 8 × lanes */
    int64_t shortest, longest; /* `longest` is at most 3/4 of the slots */
};

/* Each team's table; the odd end keeps teams off each other's banks of shared memory. */
SHARED size_t product_table_bytes(const struct product_args *k) {
    return k->slots * (k->c.column ? 2 * sizeof(int32_t) + sizeof(real) : sizeof(int32_t)) +
           sizeof(real) * (size_t)k->lanes / 2 + 8;
}

/* Gives the column's slot, and whether this lane was the first to bring it. */
BODY bool table_claim(int32_t *keys, uint32_t slots, int32_t column, uint32_t *slot) {
    for (*slot = ((uint32_t)column * 2654435761U >> 7) & (slots - 1);; *slot = (*slot + 1) & (slots - 1)) {
        int32_t found = team_claim(keys + *slot, -1, column);
        if (found == -1 || found == column) return found == -1;
    }
}

/* The rows of B that a row of A calls for. Each is looked up a step before it is needed, and its number a
 * step before that, so that the loads overlap. */
struct row_queue {
    int32_t next, end, column;
    bool has_row;
    int32_t first, last; /* that row's entries */
    real factor;
};

BODY void row_queue_advance(const struct product_args *k, struct row_queue *queue) {
    queue->has_row = queue->next < queue->end;
    if (!queue->has_row) return;
    queue->first = (int32_t)k->b.row_start[queue->column];
    queue->last = (int32_t)k->b.row_start[queue->column + 1];
    if (k->c.column) queue->factor = k->a.value[queue->next];
    if (++queue->next < queue->end) queue->column = k->a.column[queue->next];
}

/* The teams of a warp keep in step, so one with no row to do comes here too, with an i past the end. */
BODY void product_row(const struct product_args *k, int64_t i, struct team team, void *table) {
    bool fills = k->c.column != NULL, mine = i < k->a.rows;
    int64_t start = mine ? k->c.row_start[i] : 0, known = mine && fills ? k->c.row_start[i + 1] - start : 0;
    mine = mine && (fills ? known > k->shortest && known <= k->longest : start < 0);
    if (!teams_any(mine)) return;
    int32_t *keys = (int32_t *)table, *place = keys + k->slots, count = 0;
    real *sum = (real *)(place + k->slots), factor = 0;
    for (uint32_t slot = (uint32_t)team.lane; slot < k->slots; slot += (uint32_t)team.lanes) keys[slot] = -1;

    struct row_queue queue = {
        mine ? (int32_t)k->a.row_start[i] : 0, mine ? (int32_t)k->a.row_start[i + 1] : 0, 0, false, 0, 0, 0};
    if (queue.next < queue.end) queue.column = k->a.column[queue.next];
    row_queue_advance(k, &queue);
    for (int64_t f = 0, f_end = 0; teams_any(queue.has_row || f < f_end); f += team.lanes) {
        if (f >= f_end && queue.has_row) {
            f = queue.first, f_end = queue.last, factor = queue.factor;
            row_queue_advance(k, &queue);
        }
        bool has_entry = f + team.lane < f_end;
        int32_t column = has_entry ? k->b.column[f + team.lane] : 0;
        real addend = has_entry && fills ? factor * k->b.value[f + team.lane] : 0;
        uint32_t slot = 0;
        bool is_new = has_entry && table_claim(keys, k->slots, column, &slot);
        int32_t position = team_count(team, is_new, &count);
        if (fills && is_new)
            place[slot] = position, sum[position] = addend, k->c.column[start + position] = column;
        else if (fills && has_entry)
            sum[place[slot]] += addend;
        if (count > k->longest) queue.has_row = false, f = f_end;
    }
    if (mine && !fills && team.lane == 0 && count <= k->longest) k->c.row_start[i] = count;
    for (int32_t position = team.lane; mine && fills && position < count; position += team.lanes)
        k->c.value[start + position] = sum[position];
}

/* Marks every row as not counted. The tally's first sum is how many multiplications the product takes. */
struct product_begin_args {
    struct csr a, b;
    int64_t *length;
};

BODY void product_begin_at(const struct product_begin_args *k, int64_t i, struct tally *t) {
    int64_t work = 0;
    for (int64_t e = k->a.row_start[i]; e < k->a.row_start[i + 1]; e++)
        work += k->b.row_start[k->a.column[e] + 1] - k->b.row_start[k->a.column[e]];
    k->length[i] = -1;
    t->sum[0] += (double)work;
}

struct lengths_survey_args {
    const int64_t *length;
};

enum { LENGTHS_TOTAL, LENGTHS_MISSING };

BODY void lengths_survey_at(const struct lengths_survey_args *k, int64_t i, struct tally *t) {
    t->sum[LENGTHS_TOTAL] += (double)k->length[i];
    t->sum[LENGTHS_MISSING] += k->length[i] < 0;
    tally_max(t, 0, (double)k->length[i]);
}

/* ---- To float32, as below⁻¹ × A × right; a zero in `below` gives a row of zeros. With `row_sum`, for
 * light_part's differences. */

struct lighten_args {
    int lanes, columns;
    struct csr a;
    const real *below, *right, *row_sum;
    struct light_csr to;
};

BODY float lighten_part(const struct lighten_args *k, int64_t i, int column, int lane, int lanes) {
    (void)column;
    real scale = !k->below ? 1 : k->below[i] != 0 ? 1 / k->below[i] : 0;
    for (int64_t e = k->a.row_start[i] + lane; e < k->a.row_start[i + 1]; e += lanes) {
        int32_t j = k->a.column[e];
        real value = k->row_sum && j == i ? k->row_sum[i] : k->a.value[e];
        struct light_entry entry = {j, (float)(scale * value * (k->right ? k->right[j] : 1))};
        k->to.entry[e] = entry;
    }
    return 0;
}

BODY void lighten_finish(const struct lighten_args *k, int64_t i, int column, float sum) {
    (void)column, (void)sum;
    if (i == 0) k->to.row_start[0] = 0;
    k->to.row_start[i + 1] = (uint32_t)k->a.row_start[i + 1];
}

#define ALGEBRA_KERNELS(MAP, FOLD)                                                                           \
    MAP(unpack)                                                                                              \
    MAP(transpose_list)                                                                                      \
    MAP(transpose_fill)                                                                                      \
    FOLD(product_begin)                                                                                      \
    FOLD(lengths_survey)
#define ALGEBRA_ROWS(X) X(lighten)
