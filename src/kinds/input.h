/* Turns a request's array fields into arrays. Errors name the field; memory is the run's host arena. */
#pragma once

#include "src/formats/contents.h"
#include "src/kinds/generator.h"
#include "src/kinds/task.h"

/* For a field that wants a list, or columns, of `length` numbers (-1 if any will do). The length only settles
 * what a text file leaves open; the caller checks the shape. One number gives an array of rank 0. */
MUST_USE enum status input_dense(struct task *task, const json_t *spec, const char *path, int64_t length,
                                 struct array *array);

/* The same for a field that wants `rows` rows, so that a text file's lines are never joined. */
MUST_USE enum status input_table(struct task *task, const json_t *spec, const char *path, int64_t rows,
                                 struct array *array);

/* Columns, with the text that a file has above and below them. */
MUST_USE enum status input_curves(struct task *task, const json_t *spec, const char *path,
                                  struct array *array, const char **notes);

/* Dense or sparse, as it comes. One row or column of text is a list, as for NumPy's loadtxt. */
MUST_USE enum status input_any(struct task *task, const json_t *spec, const char *path,
                               struct contents *contents);

/* A dense array, or text whose lines have any lengths. */
MUST_USE enum status input_ragged(struct task *task, const json_t *spec, const char *path,
                                  struct contents *contents);

MUST_USE enum status input_mesh(struct task *task, const json_t *spec, const char *path, struct mesh *mesh);

/* An output of this job's last checkpoint. Leaves array->data NULL if there is none. */
MUST_USE enum status input_checkpoint(struct task *task, const char *output, struct array *array);

/* A matrix whose size is known, and which has not been built yet. */
struct matrix_input {
    const char *path;
    int64_t rows, columns, entries; /* entries: at most this many */
    struct contents contents;
    struct generator generator; /* used if it has rows */
    struct array new_values;    /* if it has data, they replace the matrix's own */
};

MUST_USE enum status input_matrix(struct task *task, const json_t *spec, const char *path,
                                  struct matrix_input *matrix);

/* Checks every entry, and builds the matrix in `device`. */
MUST_USE enum status input_matrix_load(struct task *task, const struct matrix_input *matrix,
                                       struct arena *device, struct csr *csr);
