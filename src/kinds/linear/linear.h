/* The `linear` kind: A x = b for a sparse A. */
#pragma once

#include "src/base/array.h"
#include "src/kinds/fields.h"

#define USUAL_TOLERANCE 1e-8
#define USUAL_ITERATIONS_MAX 1000000

struct linear_params {
    json_t *matrix, *rhs, *x0;
    double tolerance, absolute_tolerance;
    int64_t max_iterations;
    choice method, preconditioner;
    bool reuse_preconditioner;
};

/* The daemon applies these to the shapes that a request states, and the worker to those of its files. */
MUST_USE enum status linear_check_matrix(const struct array *matrix, struct error *err);
MUST_USE enum status linear_check_columns(const struct array *array, const char *field, int64_t rows,
                                          int64_t *columns, struct error *err);
MUST_USE enum status linear_check_guess(int64_t guess_columns, int64_t rhs_columns, struct error *err);
