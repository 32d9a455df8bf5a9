#include "src/linalg/algebra.h"

#include <sys/param.h>

enum { BUSY_THREADS = 1 << 17 };

enum status csr_alloc(struct arena *arena, int64_t rows, int64_t entries, struct csr *a) {
    *a = (struct csr){.rows = rows, .entries = entries};
    TRY(ALLOC(arena, a->row_start, rows + 1));
    TRY(ALLOC(arena, a->column, entries));
    return ALLOC(arena, a->value, entries);
}

void csr_free(struct arena *arena, const struct csr *a) {
    arena_free(arena, a->row_start);
    arena_free(arena, a->column);
    arena_free(arena, a->value);
}

enum status csr_upload(struct run *run, struct arena *device, const struct csr *host, struct csr *copy) {
    *copy = *host;
    TRY(UPLOAD_NEW(run, device, copy->row_start, host->rows + 1));
    TRY(UPLOAD_NEW(run, device, copy->column, host->entries));
    return UPLOAD_NEW(run, device, copy->value, host->entries);
}

enum status csr_download(struct run *run, struct arena *host, const struct csr *a, struct csr *copy) {
    TRY(csr_alloc(host, a->rows, a->entries, copy));
    TRY(DOWNLOAD(run, copy->row_start, a->row_start, copy->rows + 1));
    TRY(DOWNLOAD(run, copy->column, a->column, copy->entries));
    return DOWNLOAD(run, copy->value, a->value, copy->entries);
}

enum status csr_lay_out(struct run *run, struct arena *arena, struct csr *a) {
    SCRATCH(scratch, arena);
    TRY(run->backend->scan(run->stream, &scratch, a->row_start, a->rows));
    TRY(DOWNLOAD(run, &a->entries, a->row_start + a->rows, 1));
    if (a->entries > INT32_MAX)
        return fail(run->err, ERR_TOO_LARGE,
                    "this method needs a matrix of %lld entries, and its limit is %d; Jacobi has none",
                    (long long)a->entries, INT32_MAX);
    TRY(ALLOC(arena, a->column, a->entries));
    TRY(ALLOC(arena, a->value, a->entries));
    return run_poll(run);
}

enum status csr_unpack(struct run *run, struct arena *arena, struct unpack_args *how) {
    how->to = (struct csr){.rows = how->a.rows};
    TRY(ALLOC(arena, how->to.row_start, how->a.rows + 1));
    run->backend->kernels->unpack(run->stream, how, how->a.rows);
    TRY(csr_lay_out(run, arena, &how->to));
    run->backend->kernels->unpack(run->stream, how, how->a.rows);
    return OK;
}

enum status csr_unpack_to_host(struct run *run, struct arena *host, const struct matrix *a,
                               struct csr *copy) {
    SCRATCH(scratch, run->device);
    struct unpack_args how = {.a = *a};
    TRY(csr_unpack(run, &scratch, &how));
    return csr_download(run, host, &how.to, copy);
}

int bits_for(int64_t count) {
    int bits = 1;
    while (INT64_C(1) << bits < count) bits++;
    return bits;
}

enum status csr_transpose(struct run *run, struct arena *arena, const struct csr *a, int64_t columns,
                          struct csr *transposed) {
    SCRATCH(scratch, arena);
    struct transpose_list_args list = {.a = *a};
    TRY(ALLOC(&scratch, list.key, a->entries));
    TRY(ALLOC(&scratch, list.entry, a->entries));
    TRY(ALLOC(&scratch, list.row, a->entries));
    run->backend->kernels->transpose_list(run->stream, &list, a->rows);
    SCRATCH(sorting, arena);
    TRY(run->backend->sort(run->stream, &sorting, list.key, list.entry, a->entries, bits_for(columns)));
    arena_release(&sorting);
    TRY(csr_alloc(arena, columns, a->entries, transposed));
    RUN_MAP(run, transpose_fill, a->entries + 1, *a, *transposed, list.key, list.entry, list.row);
    return run_poll(run);
}

/* Rows are taken in classes by length. The first has tables for typical rows, and each further one larger
 * tables. */
static void class_advance(struct product_args *class, bool is_first, double work) {
    enum { SLOTS_PER_LANE = 8 };
    if (is_first) {
        /* Enough lanes for a row of B, for a table that holds a typical row of the product, and to fill the
         * device. */
        double b_length = work / (double)MAX(1, class->a.entries),
               typical_length = 2.5 * sqrt(work / (double)class->a.rows);
        double wanted = fmax(fmax(b_length / 2, typical_length / (0.75 * SLOTS_PER_LANE)),
                             BUSY_THREADS / 2.0 / (double)class->a.rows);
        for (class->lanes = 4; class->lanes < WARP_LANES && class->lanes < wanted;) class->lanes *= 2;
        class->slots = SLOTS_PER_LANE * (uint32_t) class->lanes;
        class->shortest = 0;
    } else {
        class->lanes = MIN(WARP_LANES, 2 * class->lanes);
        class->slots *= 4;
        class->shortest = class->longest;
    }
    class->longest = class->slots / 4 * INT64_C(3);
}

enum status csr_multiply(struct run *run, struct arena *arena, const struct csr *a, const struct csr *b,
                         double work_max, struct csr *c) {
    struct product_args class = {.a = *a, .b = *b, .c = {.rows = a->rows}};
    *c = (struct csr){0};
    TRY(ALLOC(arena, class.c.row_start, a->rows + 1));
    struct tally work, lengths = {.sum[LENGTHS_MISSING] = 1};
    TRY(RUN_FOLD(run, product_begin, a->rows, &work, *a, *b, class.c.row_start));
    if (work.sum[0] > work_max) {
        arena_free(arena, class.c.row_start);
        return OK;
    }
    SCRATCH(scratch, arena);
    int classes = 0;
    for (; lengths.sum[LENGTHS_MISSING] > 0; classes++) {
        if (class.slots > UINT32_MAX / 4)
            return fail(run->err, ERR_TOO_LARGE, "a row of a product is too long");
        class_advance(&class, classes == 0, work.sum[0]);
        TRY(run->backend->product(run->stream, &scratch, &class));
        TRY(RUN_FOLD(run, lengths_survey, a->rows, &lengths, class.c.row_start));
        TRY(run_poll(run));
    }
    TRY(csr_lay_out(run, arena, &class.c));
    for (int k = 0; k < classes; k++) {
        class_advance(&class, k == 0, work.sum[0]);
        TRY(run->backend->product(run->stream, &scratch, &class));
    }
    *c = class.c;
    return run_poll(run);
}

/* About four entries to a lane keep loads in flight. A small matrix takes more lanes, to fill the device, and
 * so does one with a long row. */
int lanes_for(int64_t rows, int64_t entries, int64_t longest_row) {
    int64_t lanes = 1;
    while (lanes < WARP_LANES && (entries >= 6 * lanes * rows || longest_row > 256 * lanes ||
                                  (rows * lanes < BUSY_THREADS && entries > lanes * rows)))
        lanes *= 2;
    return (int)lanes;
}
