/* The `linear` kind: A x = b for a sparse A. */
#pragma once

#include "src/base/array.h"
#include "src/kinds/fields.h"

enum { METHOD_AUTO, METHOD_CG };
enum { PRECONDITIONER_AUTO, PRECONDITIONER_NONE, PRECONDITIONER_JACOBI };

struct linear_params {
    json_t *matrix, *rhs, *x0;
    double tolerance, absolute_tolerance;
    int64_t max_iterations;
    choice method, preconditioner;
};

/* The daemon applies these to the shapes that a request states, and the worker to those of its files. */
MUST_USE enum status linear_check_matrix(const struct array *matrix, struct error *err);
MUST_USE enum status linear_check_vector(const struct array *vector, const char *field, int64_t rows,
                                         struct error *err);
