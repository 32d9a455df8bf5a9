/* Puts a matrix that has been read on the device. */
#include "src/kinds/input.h"

#include "src/formats/dense.h"
#include "src/formats/sparse.h"
#include "src/linalg/algebra.h"

static enum status generate(struct run *run, const struct generator *generator, struct arena *device,
                            struct csr *csr) {
    TRY(csr_alloc(device, generator->rows, generator->entries, csr));
    struct generate_rows_args args = generator->pattern;
    args.a.row_start = csr->row_start;
    run->backend->kernels->generate_rows(run->stream, &args, csr->rows);
    SCRATCH(scratch, device);
    TRY(run->backend->scan(run->stream, &scratch, csr->row_start, csr->rows));
    TRY(run_poll(run));
    args.a = *csr;
    run->backend->kernels->generate_rows(run->stream, &args, csr->rows);
    return run_poll(run);
}

static enum status upload(struct run *run, const struct matrix_input *matrix, struct arena *device,
                          struct csr *csr) {
    SCRATCH(scratch, run->host);
    struct host_csr host;
    TRY(contents_to_csr(run, &scratch, &matrix->contents, &host));
    TRY(csr_alloc(device, host.rows, host.entries, csr));
    UPLOAD(run, csr->row_start, host.row_start, host.rows + 1);
    UPLOAD(run, csr->column, host.column, host.entries);
    TRY(run_poll(run));
    if (!matrix->new_values.data) UPLOAD(run, csr->value, host.value, host.entries);
    return run_poll(run);
}

static enum status values_replace(struct run *run, const struct array *values, struct csr *csr) {
    char shape[SHAPE_TEXT_MAX];
    if (values->rank > 0 && (!array_is_vector(values) || array_count(values) != csr->entries))
        return fail(
            run->err, ERR_INVALID,
            "data has shape %s, and the pattern has %lld entries, counting stored zeros and both triangles",
            array_shape_text(values, shape), (long long)csr->entries);
    SCRATCH(scratch, run->host);
    const loose_float64 *checked;
    double largest;
    TRY(dense_finite(run, &scratch, values, "data", csr->entries, &checked, &largest));
    UPLOAD(run, csr->value, checked, csr->entries);
    return OK;
}

enum status input_matrix_load(struct task *task, const struct matrix_input *matrix, struct arena *device,
                              struct csr *csr) {
    struct run *run = &task->run;
    enum status status = matrix->generator.rows ? generate(run, &matrix->generator, device, csr)
                                                : upload(run, matrix, device, csr);
    if (status == OK && matrix->new_values.data) status = values_replace(run, &matrix->new_values, csr);
    return error_blame(run->err, matrix->path, status);
}
