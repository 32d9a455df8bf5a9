#include "src/formats/dense.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "src/base/number.h"
#include "src/base/parallel.h"

enum { GRAIN = 1 << 16 };

struct view {
    const struct array *array;
    void *copy; /* NULL if the array's memory serves */
    int64_t limit, base;
    bool may_be_special;
    _Atomic double largest;
};

static bool is_plain(const struct array *array, enum dtype dtype) {
    return array->dtype == dtype && array->rank > 0 && !array->swapped && !array->column_major;
}

static int64_t finite_piece(void *context, int64_t begin, int64_t end) {
    struct view *view = context;
    double *copy = view->copy;
    for (int64_t i = begin; copy && i < end; i++) copy[i] = array_get(view->array, view->array->rank ? i : 0);
    const loose_float64 *values = copy ? copy : view->array->data;
    double largest = 0;
    for (int64_t i = begin; i < end && !view->may_be_special; i++) {
        double magnitude = fabs(values[i]);
        if (magnitude <= largest) continue;
        if (!(magnitude <= DBL_MAX)) return i;
        largest = magnitude;
    }
    double seen = view->largest;
    while (largest > seen && !atomic_compare_exchange_weak(&view->largest, &seen, largest)) {
    }
    return -1;
}

enum status dense_finite(struct run *run, struct arena *arena, const struct array *array, const char *name,
                         int64_t count, const loose_float64 **values, double *largest) {
    struct view view = {.array = array, .may_be_special = !largest};
    if (!is_plain(array, DTYPE_FLOAT64)) TRY(arena_alloc(arena, count, sizeof(double), &view.copy));
    *values = view.copy ? view.copy : array->data;
    int64_t bad = parallel_find(count, GRAIN, finite_piece, &view);
    if (largest) *largest = view.largest;
    char position[SHAPE_TEXT_MAX];
    if (bad >= 0)
        return fail(run->err, ERR_INVALID, "%s%s is %s, and every number must be finite", name,
                    array_position_text(array, bad, position), number_special_name((*values)[bad]));
    return run_poll(run);
}

static bool is_index(double value, int64_t limit) {
    return value >= 0 && value < (double)limit && value == (double)(int64_t)value;
}

static int64_t indices_piece(void *context, int64_t begin, int64_t end) {
    const struct view *view = context;
    int32_t *copy = view->copy;
    if (!copy) {
        const loose_int32 *indices = view->array->data;
        int outside = 0;
        for (int64_t i = begin; i < end; i++) outside |= (uint32_t)indices[i] >= (uint32_t)view->limit;
        if (!outside) return -1;
    }
    for (int64_t i = begin; i < end; i++) {
        double value = array_get(view->array, i) - (double)view->base;
        if (!is_index(value, view->limit)) return i;
        if (copy) copy[i] = (int32_t)value;
    }
    return -1;
}

/* Gives the position of the first that is out of range, or -1. */
static enum status indices_view(struct run *run, struct arena *arena, struct view view,
                                const loose_int32 **indices, int64_t *bad) {
    if (view.limit > INT32_MAX)
        return fail(run->err, ERR_TOO_LARGE, "an axis of %lld is longer than the limit of %d",
                    (long long)view.limit, INT32_MAX);
    int64_t count = array_count(view.array);
    if (view.base || !is_plain(view.array, DTYPE_INT32))
        TRY(arena_alloc(arena, count, sizeof(int32_t), &view.copy));
    *indices = view.copy ? view.copy : view.array->data;
    *bad = parallel_find(count, GRAIN, indices_piece, &view);
    return run_poll(run);
}

enum status dense_indices(struct run *run, struct arena *arena, const struct array *array, const char *name,
                          int64_t limit, const loose_int32 **indices) {
    int64_t bad;
    TRY(indices_view(run, arena, (struct view){.array = array, .limit = limit}, indices, &bad));
    if (bad < 0) return OK;
    return fail(run->err, ERR_INVALID,
                "%s[%lld] is %.17g, which is out of range: indices are whole numbers from 0 to %lld", name,
                (long long)bad, array_get(array, bad), (long long)limit - 1);
}

enum status dense_nodes(struct run *run, struct arena *arena, const struct array *array, int64_t base,
                        int64_t nodes, const loose_int32 **indices) {
    int64_t bad;
    TRY(indices_view(run, arena, (struct view){.array = array, .limit = nodes, .base = base}, indices, &bad));
    if (bad < 0) return OK;
    char position[SHAPE_TEXT_MAX];
    double value = array_get(array, bad);
    return fail(
        run->err, ERR_INVALID, "element %s is %.17g, and nodes are numbered from %lld to %lld%s",
        array_position_text(array, bad, position), value, (long long)base, (long long)(base + nodes - 1),
        value == (double)(base ? 0 : nodes) ? "; is index_base right? A padded table needs -1, or counts"
                                            : "");
}

static int64_t offsets_piece(void *context, int64_t begin, int64_t end) {
    const struct view *view = context;
    double before = begin ? array_get(view->array, begin - 1) : 0;
    for (int64_t i = begin; i < end; i++) {
        double value = array_get(view->array, i);
        if (!is_index(value, view->limit) || value < before || (i == 0 && value != 0)) return i;
        ((int64_t *)view->copy)[i] = (int64_t)value;
        before = value;
    }
    return -1;
}

enum status dense_offsets(struct run *run, struct arena *arena, const struct array *array, const char *name,
                          int64_t count, int64_t total, const int64_t **offsets) {
    if (array_count(array) != count + 1)
        return fail(run->err, ERR_INVALID, "%s has length %lld, and the shape needs %lld", name,
                    (long long)array_count(array), (long long)count + 1);
    struct view view = {.array = array, .limit = total + 1};
    TRY(arena_alloc(arena, count + 1, sizeof(int64_t), &view.copy));
    *offsets = view.copy;
    int64_t bad = parallel_find(count + 1, GRAIN, offsets_piece, &view);
    if (bad < 0 && (*offsets)[count] != total) bad = count;
    if (bad >= 0)
        return fail(run->err, ERR_INVALID,
                    "%s[%lld] is %.17g, and %s must rise from 0 to the number of entries, %lld", name,
                    (long long)bad, array_get(array, bad), name, (long long)total);
    return OK;
}
