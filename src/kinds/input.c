#include "src/kinds/input.h"

#include <stdio.h>
#include <sys/param.h>

#include "src/base/json.h"
#include "src/formats/dense.h"
#include "src/formats/npy.h"
#include "src/formats/sparse.h"
#include "src/kinds/array_spec.h"
#include "src/linalg/algebra.h"

/* The bytes of a file that the daemon sent along, or named. */
static enum status file_open(struct task *task, struct arena *arena, const json_t *file, struct span *bytes) {
    int64_t size = json_member_integer(file, "bytes");
    bytes->at = frame_attachment(task->order, file);
    const char *path = json_member_text(file, "path");
    if (path) TRY(arena_map_file(arena, path, &bytes->at, &size));
    if (size < json_member_integer(file, "bytes"))
        return fail(task->run.err, ERR_INTERNAL, "the stored file %s is cut short; upload it again", path);
    if (!bytes->at) return fail(task->run.err, ERR_INTERNAL, "an input file did not reach the worker");
    bytes->end = bytes->at + size;
    return OK;
}

static enum status file_decode(struct task *task, struct arena *arena, const json_t *spec, const json_t *file,
                               enum wanted wanted, struct span *bytes, struct contents *contents) {
    TRY(file_open(task, arena, file, bytes));
    const char *dtype = json_member_text(spec, "dtype");
    if (!dtype) return contents_read(&task->run, arena, *bytes, wanted, contents);
    array_spec_shape(spec, &contents->dense);
    contents->dense.dtype = (enum dtype)names_find(dtype_names, dtype);
    return raw_read(&task->run, arena, *bytes, &contents->dense);
}

static bool points_into(const struct contents *contents, struct span file) {
    const struct array *arrays[] = {&contents->dense, &contents->sparse.major, &contents->sparse.minor,
                                    &contents->sparse.values};
    for (int k = 0; k < COUNT_OF(arrays); k++)
        if ((uintptr_t)arrays[k]->data - (uintptr_t)file.at <= (uintptr_t)span_size(file)) return true;
    return false;
}

/* A large file is decoded once. One that is used where it lies is not kept, so that deleting it frees the
 * disk. */
static enum status file_contents(struct task *task, const json_t *spec, const json_t *file,
                                 enum wanted wanted, struct contents *contents) {
    struct span bytes;
    if (!json_object_get(file, "path"))
        return file_decode(task, task->run.host, spec, file, wanted, &bytes, contents);
    SCRATCH(peeking, task->run.host);
    TRY(file_open(task, &peeking, file, &bytes));
    if (SPAN_STARTS(bytes, NPY_MAGIC))
        return file_decode(task, task->run.host, spec, file, wanted, &bytes, contents);
    struct cached *cached;
    TRY(task->cache_open(task, json_pack("[s i O]", "decoded", (int)wanted, spec), &cached));
    if (cached->value) {
        *contents = *(const struct contents *)cached->value;
        return OK;
    }
    TRY(file_decode(task, &cached->host, spec, file, wanted, &bytes, contents));
    if (points_into(contents, bytes)) {
        arena_absorb(task->run.host, &cached->host);
        return task->cache_publish(task, cached);
    }
    arena_free(&cached->host, bytes.at);
    TRY(arena_alloc(&cached->host, 1, sizeof *contents, &cached->value));
    *(struct contents *)cached->value = *contents;
    return task->cache_publish(task, cached);
}

static enum status member_read(struct task *task, const json_t *spec, const char *path, const char *name,
                               struct array *array) {
    char member[PATH_TEXT_MAX];
    return input_dense(task, json_object_get(spec, name), path_join(path, name, member), -1, array);
}

static enum status sparse_of(struct task *task, const json_t *spec, const char *path, struct sparse *sparse) {
    *sparse = (struct sparse){.form = array_spec_form(spec) == FORM_COO ? SPARSE_COO : SPARSE_CSR};
    TRY(member_read(task, spec, path, sparse_major_name(sparse), &sparse->major));
    TRY(member_read(task, spec, path, sparse_minor_name(sparse), &sparse->minor));
    struct array stated;
    bool is_stated = array_spec_shape(spec, &stated);
    sparse->rows = is_stated ? stated.shape[0] : MAX(0, array_count(&sparse->major) - 1);
    sparse->columns = is_stated ? stated.shape[1] : sparse->rows;
    return member_read(task, spec, path, "data", &sparse->values);
}

static enum status any_contents_of(struct task *task, const json_t *spec, const char *path,
                                   enum wanted wanted, struct contents *contents) {
    struct run *run = &task->run;
    enum array_form form = array_spec_form(spec);
    *contents = (struct contents){.is_sparse = form == FORM_CSR || form == FORM_COO};
    if (contents->is_sparse) return sparse_of(task, spec, path, &contents->sparse);
    if (form == FORM_NUMBER || form == FORM_LIST) return array_spec_inline(run->host, spec, &contents->dense);
    if (form == FORM_GENERATED || form == FORM_PATTERN)
        return fail_field(run->err, path, "must be a plain array, not a sparse matrix");

    if (form == FORM_NONE)
        return fail_field(run->err, path, "must be an array, not %s", json_type_name(spec));

    char key[2 * PATH_TEXT_MAX];
    const char *job = json_member_text(spec, "job"), *output = json_member_text(spec, "output");
    if (job) snprintf(key, sizeof key, "%s/%s", job, output);
    const json_t *file = json_object_get(json_object_get(task->order->body, "files"),
                                         job ? key : json_member_text(spec, "dataset"));
    if (job && !file) return fail_field(run->err, path, "job %s has no output \"%s\"", job, output);
    return error_blame(run->err, path, file_contents(task, spec, file, wanted, contents));
}

static enum status mesh_refuse(struct task *task, const char *path, const struct contents *contents) {
    return contents->mesh.nodes
               ? fail_field(task->run.err, path,
                            "is a Gmsh file, which belongs in the field mesh of the mesh kind")
               : OK;
}

static enum status contents_of(struct task *task, const json_t *spec, const char *path,
                               struct contents *contents) {
    TRY(any_contents_of(task, spec, path, WANTED_NUMBERS, contents));
    return mesh_refuse(task, path, contents);
}

enum status input_mesh(struct task *task, const json_t *spec, const char *path, struct mesh *mesh) {
    struct contents contents;
    TRY(any_contents_of(task, spec, path, WANTED_MESH, &contents));
    *mesh = contents.mesh;
    return mesh->nodes ? OK
                       : fail_field(task->run.err, path,
                                    "is not a Gmsh file of format 2.2 or 4.1; convert it, or send arrays as "
                                    "mesh.points and mesh.cells");
}

enum status input_ragged(struct task *task, const json_t *spec, const char *path, struct contents *contents) {
    TRY(any_contents_of(task, spec, path, WANTED_LISTS, contents));
    if (contents->is_sparse)
        return fail_field(
            task->run.err, path,
            "is a sparse matrix; send its indices, with its indptr less the first 0 as neighbor_ends");
    return mesh_refuse(task, path, contents);
}

static enum status header_doubt(struct error *err, const char *path, const struct contents *contents) {
    return fail_field(
        err, path,
        "is one row short, and line %lld was skipped as a header, since it does not hold plain numbers",
        (long long)contents->header_line);
}

/* `rows` is how many the caller expects, or -1. */
static enum status dense_of(struct task *task, const struct contents *contents, const char *path,
                            int64_t rows, struct array *array) {
    if (contents->is_sparse)
        return error_blame(task->run.err, path,
                           sparse_to_dense(&task->run, task->run.host, &contents->sparse, array));
    *array = contents->dense;
    if (contents->may_be_one_column && array->shape[0] > 1)
        return fail_field(
            task->run.err, path,
            "the comma in each line may be a decimal comma, group thousands, or separate two columns; write "
            "plain numbers with decimal points, or add a header line that names both columns");
    return contents->header_line && array->shape[0] == rows - 1 ? header_doubt(task->run.err, path, contents)
                                                                : OK;
}

enum status input_dense(struct task *task, const json_t *spec, const char *path, int64_t length,
                        struct array *array) {
    struct contents contents;
    TRY(contents_of(task, spec, path, &contents));
    if (contents.is_sparse && length >= 0 && contents.sparse.rows != length &&
        contents.sparse.columns != length)
        return fail_field(task->run.err, path, "is %lld x %lld, and must have length %lld",
                          (long long)contents.sparse.rows, (long long)contents.sparse.columns,
                          (long long)length);
    TRY(dense_of(task, &contents, path, length, array));
    if (contents.may_be_wrapped && (length < 0 || array_count(array) == length))
        *array = array_vector(array->dtype, array->data, array_count(array));
    return OK;
}

enum status input_table(struct task *task, const json_t *spec, const char *path, int64_t rows,
                        struct array *array) {
    struct contents contents;
    TRY(contents_of(task, spec, path, &contents));
    return dense_of(task, &contents, path, rows, array);
}

enum status input_curves(struct task *task, const json_t *spec, const char *path, struct array *array,
                         const char **notes) {
    struct contents contents;
    TRY(any_contents_of(task, spec, path, WANTED_CURVES, &contents));
    TRY(mesh_refuse(task, path, &contents));
    *notes = contents.notes ? contents.notes : "";
    return dense_of(task, &contents, path, -1, array);
}

enum status input_checkpoint(struct task *task, const char *output, struct array *array) {
    *array = (struct array){0};
    const json_t *saved = json_object_get(json_object_get(task->order->body, "checkpoint"), output);
    if (!saved) return OK;
    struct span file;
    TRY(file_open(task, task->run.host, saved, &file));
    return npy_read_growing(file, array, task->run.err);
}

enum status input_matrix(struct task *task, const json_t *spec, const char *path,
                         struct matrix_input *matrix) {
    *matrix = (struct matrix_input){.path = path};
    if (array_spec_form(spec) == FORM_PATTERN) {
        TRY(input_matrix(task, json_object_get(spec, "pattern"), path, matrix));
        return member_read(task, spec, path, "data", &matrix->new_values);
    }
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
    if (contents->header_line && matrix->rows == matrix->columns - 1)
        return header_doubt(task->run.err, path, contents);
    matrix->entries = contents_entries(contents);
    return OK;
}

/* A matrix that only the device can build comes back from there. */
static enum status built_matrix_read(struct task *task, const json_t *spec, const char *path,
                                     struct contents *contents) {
    struct matrix_input matrix;
    struct csr built, host;
    SCRATCH(device, task->run.device);
    TRY(input_matrix(task, spec, path, &matrix));
    TRY(input_matrix_load(task, &matrix, &device, &built));
    TRY(csr_download(&task->run, task->run.host, &built, &host));
    *contents = (struct contents){true, .sparse = {SPARSE_CSR, host.rows, matrix.columns,
                                                   array_vector(DTYPE_INT64, host.row_start, host.rows + 1),
                                                   array_vector(DTYPE_INT32, host.column, host.entries),
                                                   array_vector(DTYPE_FLOAT64, host.value, host.entries)}};
    return OK;
}

enum status input_any(struct task *task, const json_t *spec, const char *path, struct contents *contents) {
    enum array_form form = array_spec_form(spec);
    if (form == FORM_GENERATED || form == FORM_PATTERN) return built_matrix_read(task, spec, path, contents);
    TRY(contents_of(task, spec, path, contents));
    if (!contents->is_table) return OK;
    struct array *table = &contents->dense;
    TRY(dense_of(task, contents, path, -1, table));
    if (array_is_vector(table)) *table = array_vector(table->dtype, table->data, array_count(table));
    return OK;
}
