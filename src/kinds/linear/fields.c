#include "src/kinds/linear/linear.h"

#include "src/kinds/array_spec.h"
#include "src/kinds/kind.h"

static const char *const methods[] = {"auto", "cg", NULL};
static const char *const preconditioners[] = {"auto", "none", "jacobi", NULL};

static const struct field fields[] = {
    {FIELD(linear_params, matrix), .required = true, .doc = "The square matrix A."},
    {FIELD(linear_params, rhs), .preset = "1", .doc = "The right-hand side b."},
    {FIELD(linear_params, x0), .preset = "0", .doc = "The first guess at x."},
    {FIELD(linear_params, tolerance), .min = 0, .max = 1, .preset = "1e-8",
     .doc = "The relative residual to reach, both plain and row-scaled. If it is left out, an answer as good "
            "as float64 allows also succeeds."},
    {FIELD(linear_params, absolute_tolerance), .min = 0, .max = 1e308,
     .doc = "A norm of the residual that is also good enough."},
    {FIELD(linear_params, max_iterations), .min = 1, .max = 1e8, .preset = "1000000",
     .doc = "The job fails after this many iterations."},
    {FIELD(linear_params, method), .choices = methods, .preset = "auto", .doc = "The iterative method."},
    {FIELD(linear_params, preconditioner), .choices = preconditioners, .preset = "auto",
     .doc = "The preconditioner."},
    {0}};

enum status linear_check_matrix(const struct array *matrix, struct error *err) {
    char shape[SHAPE_TEXT_MAX];
    if (matrix->rank == 2 && matrix->shape[0] == matrix->shape[1] && matrix->shape[0] > 0) return OK;
    return fail_field(err, "matrix", "has shape %s, and must be square with at least one row%s",
                      array_shape_text(matrix, shape),
                      matrix->rank == 2 && matrix->shape[0] != matrix->shape[1]
                          ? "; a rectangular matrix has no single solution"
                          : "");
}

enum status linear_check_vector(const struct array *vector, const char *field, int64_t rows,
                                struct error *err) {
    char shape[SHAPE_TEXT_MAX];
    if (vector->rank == 0 || (array_is_vector(vector) && array_count(vector) == rows)) return OK;
    return fail_field(err, field,
                      "has shape %s, and must have length %lld: one number for each row of the matrix",
                      array_shape_text(vector, shape), (long long)rows);
}

static enum status check(const void *untyped, struct error *err) {
    const struct linear_params *params = untyped;
    struct array matrix, vector;
    if (!array_spec_shape(params->matrix, &matrix)) return OK;
    TRY(linear_check_matrix(&matrix, err));
    if (array_spec_shape(params->rhs, &vector))
        TRY(linear_check_vector(&vector, "rhs", matrix.shape[0], err));
    if (array_spec_shape(params->x0, &vector)) TRY(linear_check_vector(&vector, "x0", matrix.shape[0], err));
    return OK;
}

const struct kind linear_kind = {.name = "linear",
                                 .doc = "Solves A x = b for a sparse matrix A.",
                                 .fields = fields,
                                 .params_size = sizeof(struct linear_params),
                                 .outputs = (const char *const[]){"x", "residual_history", NULL},
                                 .check = check};
