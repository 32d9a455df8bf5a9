/* Jacobi sweeps over a graph: each node takes the mean of its neighbours. */
#pragma once

#include "kernels/pack.h"

/* A longer list would keep its warp's other nodes waiting, so it is summed in segments by many lanes. */
enum { SHORT_LIST_MAX = 96, LIST_SEGMENT = 1024, NO_NEIGHBOUR = -1 };

/* What a node is to the problem. A cooled one has convection. */
enum role { ROLE_FREE, ROLE_FIXED, ROLE_COOLED };

/* Copies the lists of free nodes that are short. With no to.column it
 * only measures them. The tally's first sum counts the long ones. */
struct lists_take_args {
    struct csr a, to;
    const uint8_t *role;
};

BODY void lists_take_at(const struct lists_take_args *k, int64_t i, struct tally *t) {
    int64_t first = k->a.row_start[i], length = k->role[i] == ROLE_FIXED ? 0 : k->a.row_start[i + 1] - first;
    if (length > SHORT_LIST_MAX) t->sum[0]++, length = 0;
    if (!k->to.column) k->to.row_start[i] = length;
    for (int64_t e = 0; k->to.column && e < length; e++)
        k->to.column[k->to.row_start[i] + e] = k->a.column[first + e];
}

/* Sliced ELL with no values. */
struct lists_slice_args {
    struct csr a;
    const int32_t *order, *position;
    struct slices slices;
};

BODY void lists_slice_at(const struct lists_slice_args *k, int64_t i) {
    int64_t from, length = ordered_row_length(&k->a, k->order, i, &from), end = from + length,
                  slice = i / SLICE_ROWS;
    for (int64_t to = k->slices.slice_start[slice] + i % SLICE_ROWS; to < k->slices.slice_start[slice + 1];
         to += SLICE_ROWS, from++)
        k->slices.column[to] = from < end ? k->position[k->a.column[from]] : (int32_t)NO_NEIGHBOUR;
}

/* to[i] = from[order[i]], each in either precision. */
struct values_gather_args {
    const void *from;
    void *to;
    const int32_t *order; /* or NULL */
    bool from_narrow, to_narrow;
};

BODY void values_gather_at(const struct values_gather_args *k, int64_t i) {
    state_set(k->to, k->to_narrow, i, state_get(k->from, k->from_narrow, k->order ? k->order[i] : i));
}

struct average_args {
    struct slices slices;
    const void *in;
    void *out;
    double damping;
    bool is_narrow;
    bool backwards; /* each sweep starts where the last one ended, on what is still in the cache */
};

enum { AVERAGE_BATCH = 8 };

/* A node with no neighbours keeps its value. The first neighbours are read while the last sweep is still
 * running. */
#define AVERAGE_BODY(name, number)                                                                           \
    BODY void name(const struct average_args *k, int64_t i) {                                                \
        int64_t first = k->slices.slice_start[i / SLICE_ROWS];                                               \
        int width = (int)(k->slices.slice_start[i / SLICE_ROWS + 1] - first) / SLICE_ROWS, count = 0;        \
        const int32_t *list = k->slices.column + first + i % SLICE_ROWS;                                     \
        const number *in = (const number *)k->in;                                                            \
        number sum = 0;                                                                                      \
        for (int done = 0; done == 0 || done < width; done += AVERAGE_BATCH) {                               \
            int32_t neighbours[AVERAGE_BATCH];                                                               \
            number values[AVERAGE_BATCH];                                                                    \
            UNROLL                                                                                           \
            for (int j = 0; j < AVERAGE_BATCH; j++)                                                          \
                neighbours[j] =                                                                              \
                    done + j < width ? LOAD_ONCE(list + (ptrdiff_t)(done + j) * SLICE_ROWS) : NO_NEIGHBOUR;  \
            last_launch_await();                                                                             \
            UNROLL                                                                                           \
            for (int j = 0; j < AVERAGE_BATCH; j++) values[j] = neighbours[j] >= 0 ? in[neighbours[j]] : 0;  \
            UNROLL                                                                                           \
            for (int j = 0; j < AVERAGE_BATCH; j++) sum += values[j], count += neighbours[j] >= 0;           \
        }                                                                                                    \
        number mean = count ? sum / (number)count : in[i];                                                   \
        ((number *)k->out)[i] = k->damping == 1 ? mean : in[i] + (number)k->damping * (mean - in[i]);        \
    }
AVERAGE_BODY(average_wide_at, double)
AVERAGE_BODY(average_narrow_at, float)

/* ---- Long lists: first each segment, and then each list's segments. */

struct list_segment {
    int64_t first, end; /* entries; or for a whole list, segments */
    int32_t node, length;
};

struct long_lists_args {
    int lanes, columns;
    const struct list_segment *segments;
    const int32_t *column, *position; /* the user's lists, and where each node now is */
    double *sums;                     /* of each segment */
    struct average_args sweep;
};

#define segments_sum_args long_lists_args
BODY double segments_sum_part(const struct long_lists_args *k, int64_t i, int column, int lane, int lanes) {
    (void)column;
    double sum = 0;
    UNROLL_SOME
    for (int64_t e = k->segments[i].first + lane, end = k->segments[i].end; e < end; e += lanes)
        sum += state_get(k->sweep.in, k->sweep.is_narrow, k->position[k->column[e]]);
    return sum;
}

BODY void segments_sum_finish(const struct long_lists_args *k, int64_t i, int column, double sum) {
    (void)column;
    k->sums[i] = sum;
}

#define lists_average_args long_lists_args
BODY double lists_average_part(const struct long_lists_args *k, int64_t i, int column, int lane, int lanes) {
    (void)column;
    double sum = 0;
    UNROLL_SOME
    for (int64_t s = k->segments[i].first + lane, end = k->segments[i].end; s < end; s += lanes)
        sum += k->sums[s];
    return sum;
}

BODY void lists_average_finish(const struct long_lists_args *k, int64_t i, int column, double sum) {
    (void)column;
    int32_t place = k->position[k->segments[i].node];
    double old = state_get(k->sweep.in, k->sweep.is_narrow, place), mean = sum / k->segments[i].length;
    state_set(k->sweep.out, k->sweep.is_narrow, place,
              k->sweep.damping == 1 ? mean : old + k->sweep.damping * (mean - old));
}

/* ---- A sweep with a matrix's weights. */

struct jacobi_sweep_args {
    struct csr a;
    const double *b, *in;
    double *out, damping;
};

BODY void jacobi_sweep_at(const struct jacobi_sweep_args *k, int64_t i) {
    double residual = k->b[i], diagonal = 1;
    for (int64_t e = k->a.row_start[i]; e < k->a.row_start[i + 1]; e++) {
        residual -= k->a.value[e] * k->in[k->a.column[e]];
        if (k->a.column[e] == i) diagonal = k->a.value[e];
    }
    k->out[i] = k->in[i] + k->damping * residual / diagonal;
}

/* The tally's maxima are the largest change and the largest value; its first sum is not finite if a value is
 * not. */
struct sweep_change_args {
    const void *before, *after;
    bool is_narrow;
};

BODY void sweep_change_at(const struct sweep_change_args *k, int64_t i, struct tally *t) {
    double after = state_get(k->after, k->is_narrow, i);
    tally_max(t, 0, fabs(after - state_get(k->before, k->is_narrow, i)));
    tally_max(t, 1, fabs(after));
    t->sum[0] += after * 0;
}

#define AVERAGE_KERNELS(MAP, FOLD)                                                                           \
    FOLD(lists_take)                                                                                         \
    MAP(lists_slice)                                                                                         \
    MAP(values_gather)                                                                                       \
    MAP(jacobi_sweep)                                                                                        \
    FOLD(sweep_change)
#define AVERAGE_ROWS(X)                                                                                      \
    X(segments_sum)                                                                                          \
    X(lists_average)
