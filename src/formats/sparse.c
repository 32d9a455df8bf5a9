#include "src/formats/sparse.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/parallel.h"
#include "src/formats/dense.h"

enum { ROW_GRAIN = 8192, INSERTION_SORT_MAX = 32 };

const char *sparse_major_name(const struct sparse *sparse) {
    return sparse->form == SPARSE_COO ? "row" : "indptr";
}

const char *sparse_minor_name(const struct sparse *sparse) {
    return sparse->form == SPARSE_COO ? "col" : "indices";
}

enum status sparse_check_shape(const struct sparse *sparse, struct error *err) {
    if (MAX(sparse->rows, sparse->columns) <= INT32_MAX) return OK;
    return fail(err, ERR_TOO_LARGE, "the shape is %lld x %lld, and the limit is %d for each",
                (long long)sparse->rows, (long long)sparse->columns, INT32_MAX);
}

/* ---- Rows under construction: unsorted, with repeats. */

struct entry {
    int32_t column;
    double value;
} __attribute__((packed));

struct assembly {
    int64_t rows, count;
    const loose_int32 *row, *column;
    const loose_float64 *value;
    int mirror;
    bool may_be_special;
    int64_t *start, *next; /* next: a cursor per row while filling, then its length once sorted and summed */
    struct entry *entries; /* NULL while counting */
    int32_t *packed_column;
    double *packed_value;
};

static inline void place(const struct assembly *work, int32_t row, int32_t column, double value) {
    int64_t at = work->next[row]++;
    if (work->entries) work->entries[at] = (struct entry){column, value};
}

/* Each thread reads every index and keeps those of its own rows. That needs no atomics, and keeps the file's
 * order. */
static void scatter_piece(void *context, int64_t begin, int64_t end) {
    const struct assembly work = *(const struct assembly *)context;
    for (int64_t i = begin; i < end; i++) work.next[i] = work.entries ? work.start[i] : 0;
    uint32_t first = (uint32_t)begin, length = (uint32_t)(end - begin);
    for (int64_t e = 0; e < work.count; e++) {
        int32_t row = work.row[e];
        if ((uint32_t)row - first < length) place(&work, row, work.column[e], work.value[e]);
        if (work.mirror && (uint32_t)work.column[e] - first < length && work.column[e] != row)
            place(&work, work.column[e], row, work.mirror * work.value[e]);
    }
}

static int entry_compare(const void *a, const void *b) {
    const struct entry *left = a, *right = b;
    if (left->column != right->column) return left->column < right->column ? -1 : 1;
    return (left->value > right->value) - (left->value < right->value);
}

static void row_sort(struct entry *entries, int64_t length) {
    if (length > INSERTION_SORT_MAX) {
        int64_t sorted = 1;
        while (sorted < length && entries[sorted - 1].column < entries[sorted].column) sorted++;
        if (sorted < length) qsort(entries, (size_t)length, sizeof *entries, entry_compare);
        return;
    }
    for (int64_t k = 1; k < length; k++) {
        struct entry moving = entries[k];
        int64_t to = k;
        for (; to > 0 && entries[to - 1].column > moving.column; to--) entries[to] = entries[to - 1];
        entries[to] = moving;
    }
}

/* Returns a row whose repeated entries overflow. */
static int64_t merge_piece(void *context, int64_t begin, int64_t end) {
    const struct assembly *work = context;
    for (int64_t i = begin; i < end; i++) {
        struct entry *entries = work->entries + work->start[i];
        int64_t length = work->start[i + 1] - work->start[i], kept = 0;
        row_sort(entries, length);
        for (int64_t k = 0; k < length; k++) {
            if (kept == 0 || entries[kept - 1].column != entries[k].column)
                entries[kept++] = entries[k];
            else if (!isfinite(entries[kept - 1].value += entries[k].value) && !work->may_be_special)
                return i;
        }
        work->next[i] = kept;
    }
    return -1;
}

static void compact_piece(void *context, int64_t begin, int64_t end) {
    const struct assembly *work = context;
    for (int64_t i = begin; i < end; i++)
        for (int64_t to = work->next[i], from = work->start[i]; to < work->next[i + 1]; to++, from++) {
            work->packed_column[to] = work->entries[from].column;
            work->packed_value[to] = work->entries[from].value;
        }
}

static int64_t offsets_from_lengths(const int64_t *lengths, int64_t count, int64_t *offsets) {
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t length = lengths[i];
        offsets[i] = total;
        total += length;
    }
    return offsets[count] = total;
}

static int64_t triangles_piece(void *context, int64_t begin, int64_t end) {
    const struct assembly *work = context;
    for (int64_t e = begin; e < end; e++)
        if (work->mirror * (work->row[e] - work->column[e]) > 0) return e;
    return -1;
}

/* A symmetric file that lists an entry and its mirror image too would have both counted twice. */
static enum status mirror_check(struct run *run, const struct assembly *work) {
    struct assembly lower = *work, upper = *work;
    lower.mirror = 1;
    upper.mirror = -1;
    if (parallel_find(work->count, ROW_GRAIN, triangles_piece, &lower) < 0 ||
        parallel_find(work->count, ROW_GRAIN, triangles_piece, &upper) < 0)
        return OK;
    return fail(run->err, ERR_INVALID,
                "the file is marked symmetric, yet lists entries of both triangles, some twice; list one "
                "triangle, or mark it general");
}

static enum status assemble(struct run *run, struct arena *arena, struct assembly *work,
                            struct host_csr *csr) {
    SCRATCH(scratch, arena);
    TRY(ALLOC(&scratch, work->start, work->rows + 1));
    TRY(ALLOC(arena, work->next, work->rows + 1));
    int64_t share = MAX(ROW_GRAIN, howmany(work->rows, parallel_threads()));
    parallel_for(work->rows, share, scatter_piece, work);
    int64_t listed = offsets_from_lengths(work->next, work->rows, work->start);
    TRY(run_poll(run));
    TRY(ALLOC(&scratch, work->entries, listed));
    parallel_for(work->rows, share, scatter_piece, work);
    TRY(run_poll(run));
    int64_t bad = parallel_find(work->rows, ROW_GRAIN, merge_piece, work);
    if (bad >= 0)
        return fail(run->err, ERR_INVALID, "repeated entries in row %lld add up to infinity", (long long)bad);

    csr->entries = offsets_from_lengths(work->next, work->rows, work->next);
    if (work->mirror && csr->entries < listed) TRY(mirror_check(run, work));
    TRY(ALLOC(arena, work->packed_column, csr->entries));
    TRY(ALLOC(arena, work->packed_value, csr->entries));
    parallel_for(work->rows, ROW_GRAIN, compact_piece, work);
    csr->row_start = work->next;
    csr->column = work->packed_column;
    csr->value = work->packed_value;
    return run_poll(run);
}

/* ---- From each form. */

static int64_t unsorted_piece(void *context, int64_t begin, int64_t end) {
    const struct host_csr *csr = context;
    int unsorted = 0;
    for (int64_t i = begin; i < end; i++)
        for (int64_t e = csr->row_start[i] + 1; e < csr->row_start[i + 1]; e++)
            unsorted |= csr->column[e - 1] >= csr->column[e];
    return unsorted ? begin : -1;
}

struct expansion {
    const int64_t *offsets;
    int32_t *indices;
};

static void expand_piece(void *context, int64_t begin, int64_t end) {
    const struct expansion *work = context;
    for (int64_t i = begin; i < end; i++)
        for (int64_t e = work->offsets[i]; e < work->offsets[i + 1]; e++) work->indices[e] = (int32_t)i;
}

static enum status length_check(const struct sparse *sparse, const struct array *array, const char *name,
                                struct error *err) {
    if (array_count(array) == array_count(&sparse->minor) && array_is_vector(array)) return OK;
    char shape[SHAPE_TEXT_MAX];
    return fail(err, ERR_INVALID, "%s has shape %s, and must be a list of the same length as %s, %lld", name,
                array_shape_text(array, shape), sparse_minor_name(sparse),
                (long long)array_count(&sparse->minor));
}

static enum status sparse_to_csr(struct run *run, struct arena *arena, const struct sparse *sparse,
                                 struct host_csr *csr) {
    TRY(sparse_check_shape(sparse, run->err));
    int64_t count = array_count(&sparse->minor);
    *csr = (struct host_csr){.rows = sparse->rows, .columns = sparse->columns, .entries = count};
    if (sparse->values.rank > 0) TRY(length_check(sparse, &sparse->values, "data", run->err));
    double largest;
    TRY(dense_finite(run, arena, &sparse->values, "data", count, &csr->value,
                     sparse->may_be_special ? NULL : &largest));
    bool by_columns = sparse->form == SPARSE_CSC;
    int64_t majors = by_columns ? sparse->columns : sparse->rows,
            minors = by_columns ? sparse->rows : sparse->columns;
    TRY(dense_indices(run, arena, &sparse->minor, sparse_minor_name(sparse), minors, &csr->column));

    SCRATCH(scratch, arena);
    const loose_int32 *major;
    if (sparse->form == SPARSE_COO) {
        TRY(length_check(sparse, &sparse->major, "row", run->err));
        TRY(dense_indices(run, &scratch, &sparse->major, "row", majors, &major));
    } else {
        TRY(dense_offsets(run, arena, &sparse->major, "indptr", majors, count, &csr->row_start));
        if (!by_columns && parallel_find(majors, ROW_GRAIN, unsorted_piece, csr) < 0) return OK;
        struct expansion expansion = {csr->row_start, NULL};
        TRY(ALLOC(&scratch, expansion.indices, count));
        parallel_for(majors, ROW_GRAIN, expand_piece, &expansion);
        major = expansion.indices;
    }
    struct assembly work = {.rows = sparse->rows,
                            .count = count,
                            .row = by_columns ? csr->column : major,
                            .column = by_columns ? major : csr->column,
                            .value = csr->value,
                            .mirror = sparse->mirror,
                            .may_be_special = sparse->may_be_special};
    return assemble(run, arena, &work, csr);
}

int64_t contents_entries(const struct contents *contents) {
    if (contents->is_sparse) return array_count(&contents->sparse.minor) * (contents->sparse.mirror ? 2 : 1);
    int64_t nonzeros = 0;
    for (int64_t i = 0, count = array_count(&contents->dense); i < count; i++)
        nonzeros += array_get(&contents->dense, i) != 0;
    return nonzeros;
}

static enum status dense_to_csr(struct run *run, struct arena *arena, const struct contents *contents,
                                struct host_csr *csr) {
    const struct array *dense = &contents->dense;
    *csr = (struct host_csr){
        .rows = dense->shape[0], .columns = dense->shape[1], .entries = contents_entries(contents)};
    SCRATCH(scratch, arena);
    const loose_float64 *element;
    double largest, *value;
    int64_t *row_start, e = 0;
    int32_t *column;
    TRY(dense_finite(run, &scratch, dense, "element ", array_count(dense), &element, &largest));
    TRY(ALLOC(arena, row_start, csr->rows + 1));
    TRY(ALLOC(arena, column, csr->entries));
    TRY(ALLOC(arena, value, csr->entries));
    for (int64_t i = 0; i < csr->rows; i++) {
        row_start[i] = e;
        for (int64_t j = 0; j < csr->columns; j++, element++)
            if (*element != 0) column[e] = (int32_t)j, value[e++] = *element;
    }
    row_start[csr->rows] = e;
    csr->row_start = row_start;
    csr->column = column;
    csr->value = value;
    return OK;
}

enum status contents_to_csr(struct run *run, struct arena *arena, const struct contents *contents,
                            struct host_csr *csr) {
    return contents->is_sparse ? sparse_to_csr(run, arena, &contents->sparse, csr)
                               : dense_to_csr(run, arena, contents, csr);
}

enum status sparse_to_dense(struct run *run, struct arena *arena, const struct sparse *sparse,
                            struct array *dense) {
    *dense = (struct array){.rank = 2, .shape = {sparse->rows, sparse->columns}};
    double *elements;
    TRY(ALLOC(arena, elements, array_count(dense)));
    SCRATCH(scratch, arena);
    struct host_csr csr;
    TRY(sparse_to_csr(run, &scratch, sparse, &csr));
    memset(elements, 0, (size_t)array_bytes(dense));
    for (int64_t i = 0; i < csr.rows; i++)
        for (int64_t e = csr.row_start[i]; e < csr.row_start[i + 1]; e++)
            elements[i * csr.columns + csr.column[e]] = csr.value[e];
    dense->data = elements;
    return OK;
}

void sparse_transpose(struct sparse *sparse) {
    struct sparse old = *sparse;
    sparse->rows = old.columns, sparse->columns = old.rows;
    if (old.form == SPARSE_COO)
        sparse->major = old.minor, sparse->minor = old.major;
    else
        sparse->form = old.form == SPARSE_CSR ? SPARSE_CSC : SPARSE_CSR;
}
