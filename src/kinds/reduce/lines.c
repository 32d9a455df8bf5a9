#include "src/kinds/reduce/lines.h"

#include <sys/param.h>

#include "src/base/parallel.h"

enum {
    CHUNK_LINES = 1 << 17,
    GRAIN = 1 << 14,
    ROW_BYTES = 128 /* so that the sums of short rows take little of a chunk */
};

/* The array as [outer, length, inner]. */
static struct summary_args view_of(const struct reducer *r, const struct array *array, int axis) {
    struct summary_args view = {NULL, array->dtype == DTYPE_FLOAT128 ? DTYPE_FLOAT64 : array->dtype,
                                1,    1,
                                1,    .wants_squares = r->wants_squares};
    for (int k = 0; k < array->rank; k++)
        *(axis < 0 || k == axis ? &view.length : k < axis ? &view.outer : &view.inner) *= array->shape[k];
    return view;
}

/* Their summaries take no more room than the chunk. */
static int64_t lines_max(const struct reducer *r) {
    return MIN(CHUNK_LINES, r->chunk_bytes / (int64_t)sizeof(struct summary));
}

double reducer_bytes(const struct reducer *r, int axis) {
    struct summary_args view = view_of(r, &r->array, axis);
    double bytes = r->sparse ? 8.0 * (double)contents_entries(&(struct contents){true, .sparse = *r->sparse})
                             : (double)array_bytes(&r->array);
    bool is_matrix = axis < 0 && r->array.rank == 2 && !r->sparse;
    double margins = is_matrix ? 8.0 * (double)(r->array.shape[0] + r->array.shape[1]) + bytes / 8 : 0;
    return fmin(bytes, (double)r->chunk_bytes) + fmin(margins, (double)r->chunk_bytes / 4) +
           sizeof(struct summary) * (double)(MIN(lines_max(r), view.outer * view.inner) + 1024);
}

/* ---- Dense arrays. */

struct staging {
    const struct array *array;
    int64_t first;
    char *to;
};

static void elements_stage(void *context, int64_t begin, int64_t end) {
    const struct staging *s = context;
    for (int64_t i = begin; i < end; i++)
        if (s->array->dtype == DTYPE_FLOAT128)
            ((double *)s->to)[i] = array_get(s->array, s->first + i);
        else
            array_element(s->array, s->first + i, s->to + i * dtype_bytes(s->array->dtype));
}

/* Puts `rows` runs of `count` elements, `gap` apart from `first` on, where the device can read them. */
static enum status chunk_load(struct reducer *r, const struct array *array, struct summary_args *chunk,
                              int64_t first, int64_t rows, int64_t count, int64_t gap) {
    struct run *run = r->run;
    int64_t bytes = dtype_bytes(chunk->dtype), room = MIN(r->chunk_bytes / bytes, array_count(array));
    bool is_plain = !array->swapped && !array->column_major && array->dtype == chunk->dtype;
    if (count == gap) count *= rows, rows = 1;
    chunk->values = (const char *)array->data + first * bytes;
    if (run->backend->reads_host_memory && is_plain && rows == 1 &&
        (uintptr_t)array->data % (uintptr_t)bytes == 0)
        return OK;
    if (!r->chunk) TRY(arena_alloc(run->device, room, (size_t)bytes, &r->chunk));
    if (!r->staged && !is_plain) TRY(arena_alloc(run->host, room, (size_t)bytes, &r->staged));
    chunk->values = r->chunk;
    for (int64_t row = 0; row < rows; row++) {
        const void *from = is_plain ? (const char *)array->data + (first + row * gap) * bytes : r->staged;
        if (!is_plain)
            parallel_for(count, GRAIN, elements_stage,
                         &(struct staging){array, first + row * gap, r->staged});
        run->backend->upload(run->stream, (char *)r->chunk + row * count * bytes, from, count * bytes);
    }
    return OK;
}

/* The work on a chunk queues behind its upload, so only the device can tell their times apart. */
static enum status chunk_await(struct run *run) {
    double seconds;
    TRY(run->backend->lap_end(run->stream, &seconds));
    run_enter(run, STAGE_STORE);
    run->stage_seconds[STAGE_LOAD] -= seconds;
    run->stage_seconds[STAGE_SOLVE] += seconds;
    return OK;
}

struct summaries {
    struct summary *device, *part, *lines;
};

/* The lines of a box that starts at `first`, a chunk of their length at a time. */
static enum status box_summarise(struct reducer *r, const struct array *array, struct summary_args whole,
                                 struct summary_args box, int64_t first, const struct summaries *s) {
    struct run *run = r->run;
    int64_t count = box.outer * box.inner, step = MAX(1, r->chunk_bytes / dtype_bytes(box.dtype) / count);
    for (box.first_position = 0; box.first_position < whole.length; box.first_position += step) {
        box.length = MIN(step, whole.length - box.first_position);
        SCRATCH(scratch, run->device);
        run_enter(run, STAGE_LOAD);
        TRY(run_poll(run));
        TRY(chunk_load(r, array, &box, first + box.first_position * whole.inner, box.outer * box.length,
                       box.inner, whole.inner));
        run->backend->lap_start(run->stream);
        TRY(run->backend->summarise(run->stream, &scratch, &box, s->device));
        TRY(chunk_await(run));
        TRY(DOWNLOAD(run, box.first_position ? s->part : s->lines, s->device, count));
        for (int64_t line = 0; box.first_position && line < count; line++)
            summary_merge(&s->lines[line], s->part[line], r->wants_squares);
    }
    return OK;
}

static enum status dense_visit(struct reducer *r, const struct array *array, int axis, lines_visitor *visit,
                               void *context) {
    struct summary_args whole = view_of(r, array, axis), box = whole;
    int64_t room = r->chunk_bytes / dtype_bytes(whole.dtype);
    int64_t across = MIN(whole.inner, lines_max(r)),
            slabs = MAX(1, MIN(room / whole.length, lines_max(r)) / whole.inner),
            most = MIN(slabs, whole.outer) * across;
    SCRATCH(device, r->run->device);
    SCRATCH(host, r->run->host);
    struct summaries s;
    TRY(ALLOC(&device, s.device, most));
    TRY(ALLOC(&host, s.part, most));
    TRY(ALLOC(&host, s.lines, most));
    for (int64_t outer = 0; outer < whole.outer; outer += slabs) {
        for (int64_t inner = 0; inner < whole.inner; inner += across) {
            box.outer = MIN(slabs, whole.outer - outer);
            box.inner = MIN(across, whole.inner - inner);
            TRY(box_summarise(r, array, whole, box, outer * whole.length * whole.inner + inner, &s));
            TRY(visit(context, outer * whole.inner + inner, box.outer * box.inner, s.lines));
        }
    }
    return OK;
}

static enum status totals_make(struct run *run, struct arena *arena, int64_t count, double **totals) {
    TRY(ALLOC(arena, *totals, count));
    RUN_MAP(run, vector_fill, count, *totals, 0);
    return OK;
}

/* The columns from `first` on that a box can hold, a chunk of rows at a time. */
static enum status strip_summarise(struct reducer *r, int64_t first, double *row_totals,
                                   struct matrix_summary *summary) {
    struct run *run = r->run;
    int64_t rows = r->array.shape[0], columns = r->array.shape[1];
    struct margins_largest_args sums = {{view_of(r, &r->array, 1), columns}};
    struct summary_args *box = &sums.of.box;
    box->length = MIN(lines_max(r), columns - first);
    int64_t step = MIN(r->chunk_bytes / dtype_bytes(box->dtype) / box->length, r->chunk_bytes / ROW_BYTES);
    SCRATCH(strip, run->device);
    struct summary *device, part;
    TRY(ALLOC(&strip, device, 1));
    if (step < rows) TRY(totals_make(run, &strip, box->length, &sums.column_totals));
    for (int64_t row = 0; row < rows; row += step) {
        box->outer = MIN(step, rows - row);
        box->first_position = row * columns + first;
        sums.row_totals = row_totals ? row_totals + row : NULL;
        SCRATCH(scratch, run->device);
        struct tally largest;
        run_enter(run, STAGE_LOAD);
        TRY(run_poll(run));
        TRY(chunk_load(r, &r->array, box, box->first_position, box->outer, box->length, columns));
        run->backend->lap_start(run->stream);
        TRY(run->backend->margins(run->stream, &scratch, &sums.of, device));
        TRY(run->backend->kernels->margins_largest(run->stream, &sums, box->outer + box->length, &largest));
        TRY(chunk_await(run));
        TRY(DOWNLOAD(run, &part, device, 1));
        summary_merge(&summary->whole, part, r->wants_squares);
        summary->column_sum = larger(summary->column_sum, largest.max[0]);
        summary->row_sum = larger(summary->row_sum, largest.max[1]);
    }
    return OK;
}

static enum status dense_matrix(struct reducer *r, struct matrix_summary *summary) {
    SCRATCH(scratch, r->run->device);
    double *row_totals = NULL;
    if (r->array.shape[1] > lines_max(r)) TRY(totals_make(r->run, &scratch, r->array.shape[0], &row_totals));
    for (int64_t first = 0; first < r->array.shape[1]; first += lines_max(r))
        TRY(strip_summarise(r, first, row_totals, summary));
    return OK;
}

/* ---- Sparse matrices. */

/* A summary of stored entries comes with their places, which become positions, and gains the zeros between
 * them. */
static void zeros_add(const struct reducer *r, struct summary *s, int64_t first_row, int64_t rows) {
    const struct host_csr *a = &r->csr;
    const int64_t *starts = a->row_start + first_row;
    int64_t *places[] = {&s->low_at, &s->high_at, &s->nan_at};
    for (int k = 0; k < COUNT_OF(places); k++) {
        if (*places[k] == NOWHERE) continue;
        int64_t entry = starts[0] + *places[k], row = 0;
        while (starts[row + 1] <= entry) row++;
        *places[k] = row * a->columns + a->column[entry];
    }
    struct summary zeros = summary_empty();
    zeros.count = (double)(rows * a->columns - (starts[rows] - starts[0]));
    if (zeros.count == 0) return;
    int64_t row = 0, column = 0;
    while (starts[row + 1] - starts[row] == a->columns) row++;
    while (starts[row] + column < starts[row + 1] && a->column[starts[row] + column] == column) column++;
    zeros.low = zeros.high = 0;
    zeros.low_at = zeros.high_at = row * a->columns + column;
    summary_merge(s, zeros, r->wants_squares);
}

struct sparse_visit {
    struct reducer *r;
    lines_visitor *visit;
    void *context;
    int64_t first;
    struct summary *lines;
};

static enum status entries_visit(void *context, int64_t first, int64_t count, const struct summary *stored) {
    const struct sparse_visit *v = context;
    struct summary all = *stored;
    zeros_add(v->r, &all, 0, v->r->csr.rows);
    return v->visit(v->context, first, count, &all);
}

/* On the host, since a row's summary is larger than the row. */
static void rows_summarise(void *context, int64_t begin, int64_t end) {
    const struct sparse_visit *v = context;
    const struct host_csr *a = &v->r->csr;
    struct summary_args args = {
        a->value, DTYPE_FLOAT64, 1, a->entries, 1, .wants_squares = v->r->wants_squares};
    for (int64_t k = begin; k < end; k++) {
        const int64_t *start = a->row_start + v->first + k;
        args.first_position = -start[0];
        v->lines[k] = summary_of_strand(&args, 0, start[0], 1, (int32_t)(start[1] - start[0]));
        zeros_add(v->r, &v->lines[k], v->first + k, 1);
    }
}

static enum status csr_prepare(struct reducer *r, int axis) {
    struct run *run = r->run;
    struct contents contents = {true, .sparse = *r->sparse};
    contents.sparse.may_be_special = true;
    if (axis == 0) sparse_transpose(&contents.sparse);
    run_enter(run, STAGE_LOAD);
    TRY(error_blame(run->err, "array", contents_to_csr(run, run->host, &contents, &r->csr)));
    if ((uintptr_t)r->csr.value % sizeof(double) == 0) return OK;
    double *aligned;
    TRY(ALLOC(run->host, aligned, r->csr.entries));
    parallel_copy(aligned, r->csr.value, r->csr.entries * (int64_t)sizeof *aligned);
    r->csr.value = aligned;
    return OK;
}

static enum status sparse_visit(struct reducer *r, int axis, lines_visitor *visit, void *context) {
    TRY(csr_prepare(r, axis < 0 ? 1 : axis));
    struct sparse_visit v = {r, visit, context};
    struct array entries = array_vector(DTYPE_FLOAT64, r->csr.value, r->csr.entries);
    struct summary none = summary_empty();
    if (axis < 0)
        return r->csr.entries ? dense_visit(r, &entries, -1, entries_visit, &v)
                              : entries_visit(&v, 0, 1, &none);
    SCRATCH(scratch, r->run->host);
    TRY(ALLOC(&scratch, v.lines, MIN(CHUNK_LINES, r->csr.rows)));
    run_enter(r->run, STAGE_SOLVE);
    for (; v.first < r->csr.rows; v.first += CHUNK_LINES) {
        int64_t count = MIN(CHUNK_LINES, r->csr.rows - v.first);
        TRY(run_poll(r->run));
        parallel_for(count, GRAIN / 16, rows_summarise, &v);
        TRY(visit(context, v.first, count, v.lines));
    }
    return OK;
}

static enum status whole_keep(void *summary, int64_t first, int64_t count, const struct summary *whole) {
    (void)first, (void)count;
    ((struct matrix_summary *)summary)->whole = *whole;
    return OK;
}

static enum status sparse_matrix(struct reducer *r, struct matrix_summary *summary) {
    TRY(sparse_visit(r, -1, whole_keep, summary));
    const struct host_csr *a = &r->csr;
    SCRATCH(scratch, r->run->host);
    double *columns;
    TRY(ALLOC(&scratch, columns, a->columns));
    memset(columns, 0, sizeof *columns * (size_t)a->columns);
    run_enter(r->run, STAGE_SOLVE);
    for (int64_t row = 0; row < a->rows; row++) {
        double sum = 0;
        for (int64_t entry = a->row_start[row]; entry < a->row_start[row + 1]; entry++) {
            double magnitude = larger(0, fabs(a->value[entry]));
            sum += magnitude;
            summary->column_sum = larger(summary->column_sum, columns[a->column[entry]] += magnitude);
        }
        summary->row_sum = larger(summary->row_sum, sum);
        if (row % CHUNK_LINES == 0) TRY(run_poll(r->run));
    }
    return OK;
}

enum status reducer_matrix(struct reducer *r, struct matrix_summary *summary) {
    *summary = (struct matrix_summary){summary_empty()};
    return (r->sparse ? sparse_matrix : dense_matrix)(r, summary);
}

enum status reducer_visit(struct reducer *r, int axis, lines_visitor *visit, void *context) {
    return r->sparse ? sparse_visit(r, axis, visit, context)
                     : dense_visit(r, &r->array, axis, visit, context);
}

void reducer_element(const struct reducer *r, int axis, int64_t line, int64_t position, void *element) {
    if (!r->sparse) {
        struct summary_args view = view_of(r, &r->array, axis);
        array_element(&r->array,
                      (line / view.inner * view.length + position) * view.inner + line % view.inner, element);
        return;
    }
    const struct host_csr *a = &r->csr;
    int64_t row = line + position / a->columns, entry = a->row_start[row];
    while (entry < a->row_start[row + 1] && a->column[entry] != position % a->columns) entry++;
    memcpy(element, &(double){entry < a->row_start[row + 1] ? a->value[entry] : 0}, sizeof(double));
}
