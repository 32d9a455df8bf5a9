#include "src/kinds/input.h"

#include "src/base/json.h"
#include "src/formats/npy.h"
#include "src/formats/sparse.h"
#include "src/kinds/array_spec.h"
#include "src/linalg/operator.h"

/* The bytes of a file that the daemon sent along, or named. */
static enum status file_open(struct task *task, const json_t *file, struct span *bytes) {
    int64_t size = json_member_integer(file, "bytes");
    bytes->at = frame_attachment(task->order, file);
    const char *path = json_member_text(file, "path");
    if (path) TRY(arena_map_file(task->run.host, path, &bytes->at, &size));
    if (!bytes->at) return fail(task->run.err, ERR_INTERNAL, "an input file did not reach the worker");
    bytes->end = bytes->at + size;
    return OK;
}

static enum status member_read(struct task *task, const json_t *spec, const char *path, const char *name,
                               struct array *array) {
    char member[PATH_TEXT_MAX];
    return input_dense(task, json_object_get(spec, name), path_join(path, name, member), array);
}

static enum status sparse_of(struct task *task, const json_t *spec, const char *path, struct sparse *sparse) {
    struct array stated = {0};
    array_spec_shape(spec, &stated);
    *sparse = (struct sparse){.form = array_spec_form(spec) == FORM_COO ? SPARSE_COO : SPARSE_CSR,
                              .rows = stated.shape[0],
                              .columns = stated.shape[1]};
    TRY(member_read(task, spec, path, sparse_major_name(sparse), &sparse->major));
    TRY(member_read(task, spec, path, sparse_minor_name(sparse), &sparse->minor));
    return member_read(task, spec, path, "data", &sparse->values);
}

static enum status contents_of(struct task *task, const json_t *spec, const char *path,
                               struct contents *contents) {
    struct run *run = &task->run;
    enum array_form form = array_spec_form(spec);
    *contents = (struct contents){.is_sparse = form == FORM_CSR || form == FORM_COO};
    if (contents->is_sparse) return sparse_of(task, spec, path, &contents->sparse);
    if (form == FORM_NUMBER || form == FORM_LIST) return array_spec_inline(run->host, spec, &contents->dense);
    if (form == FORM_GENERATED) return fail_field(run->err, path, "cannot be a generated matrix");
    struct span file;
    TRY(file_open(
        task, json_object_get(json_object_get(task->order->body, "files"), json_member_text(spec, "dataset")),
        &file));
    return error_blame(run->err, path, contents_read(run, run->host, file, contents));
}

enum status input_dense(struct task *task, const json_t *spec, const char *path, struct array *array) {
    struct contents contents;
    TRY(contents_of(task, spec, path, &contents));
    *array = contents.dense;
    if (!contents.is_sparse) return OK;
    return error_blame(task->run.err, path,
                       sparse_to_dense(&task->run, task->run.host, &contents.sparse, array));
}

enum status input_checkpoint(struct task *task, const char *output, struct array *array) {
    *array = (struct array){0};
    const json_t *saved = json_object_get(json_object_get(task->order->body, "checkpoint"), output);
    if (!saved) return OK;
    struct span file;
    TRY(file_open(task, saved, &file));
    return npy_read(file, array, task->run.err);
}

enum status input_matrix(struct task *task, const json_t *spec, const char *path,
                         struct matrix_input *matrix) {
    *matrix = (struct matrix_input){.path = path};
    if (array_spec_form(spec) == FORM_GENERATED) {
        TRY(generator_read(spec, path, &matrix->generator, task->run.err));
        matrix->rows = matrix->columns = matrix->generator.rows;
        matrix->entries = matrix->generator.entries;
        return OK;
    }
    const struct contents *contents = &matrix->contents;
    TRY(contents_of(task, spec, path, &matrix->contents));
    char shape[SHAPE_TEXT_MAX];
    if (!contents->is_sparse && contents->dense.rank != 2)
        return fail_field(task->run.err, path, "has shape %s, and a matrix needs two axes",
                          array_shape_text(&contents->dense, shape));
    matrix->rows = contents->is_sparse ? contents->sparse.rows : contents->dense.shape[0];
    matrix->columns = contents->is_sparse ? contents->sparse.columns : contents->dense.shape[1];
    matrix->entries = contents_entries(contents);
    return OK;
}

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

enum status input_matrix_load(struct task *task, const struct matrix_input *matrix, struct arena *device,
                              struct csr *csr) {
    struct run *run = &task->run;
    if (matrix->generator.rows) return generate(run, &matrix->generator, device, csr);
    SCRATCH(scratch, run->host);
    struct host_csr host;
    TRY(error_blame(run->err, matrix->path, contents_to_csr(run, &scratch, &matrix->contents, &host)));
    TRY(csr_alloc(device, host.rows, host.entries, csr));
    UPLOAD(run, csr->row_start, host.row_start, host.rows + 1);
    UPLOAD(run, csr->column, host.column, host.entries);
    TRY(run_poll(run));
    UPLOAD(run, csr->value, host.value, host.entries);
    return run_poll(run);
}
