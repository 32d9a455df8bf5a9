#include "src/kinds/linear/linear.h"

#include "src/base/embed.h"
#include "src/kinds/array_spec.h"
#include "src/kinds/kind.h"
#include "src/linalg/choices.h"

static const struct field fields[] = {
    {FIELD(linear_params, matrix), .required = true, .doc = "The square matrix A."},
    {FIELD(linear_params, rhs), .preset = "1",
     .doc = "The right-hand side b, or several as the columns of an array."},
    {FIELD(linear_params, x0), .preset = "0", .doc = "The first guess at x."},
    {FIELD(linear_params, tolerance), .min = 0, .max = 1, .preset = PRESET(USUAL_TOLERANCE),
     .doc = "The relative residual to reach, both plain and row-scaled. The estimated error in x must also "
            "fall to 100 times this, within 1e-6 to 1e-2. If it is left out, an answer as good as float64 "
            "allows "
            "also succeeds."},
    {FIELD(linear_params, absolute_tolerance), .min = 0, .max = 1e308,
     .doc = "A norm of the residual that is also good enough."},
    {FIELD(linear_params, max_iterations), .min = 1, .max = 1e8, .preset = PRESET(USUAL_ITERATIONS_MAX),
     .doc = "The job fails after this many iterations."},
    {FIELD(linear_params, method), .choices = method_names, .preset = "auto",
     .doc = "auto picks one from the matrix, and moves to a stronger one if it fails."},
    {FIELD(linear_params, preconditioner), .choices = preconditioner_names, .preset = "auto",
     .doc = "auto picks one from the matrix."},
    {FIELD(linear_params, reuse_preconditioner), .preset = "false",
     .doc = "For new values on a known pattern: keep multigrid's coarsening from the pattern's first solve."},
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

enum status linear_check_columns(const struct array *array, const char *field, int64_t rows, int64_t *columns,
                                 struct error *err) {
    bool is_table = array->rank == 2 && array->shape[0] == rows && array->shape[1] > 0;
    *columns = is_table ? array->shape[1] : 1;
    if (array->rank == 0 || is_table || (array_is_vector(array) && array_count(array) == rows)) return OK;
    char shape[SHAPE_TEXT_MAX];
    return fail_field(err, field,
                      "has shape %s, and must have length %lld: one number for each row of the matrix, in "
                      "one column or several",
                      array_shape_text(array, shape), (long long)rows);
}

enum status linear_check_guess(int64_t guess_columns, int64_t rhs_columns, struct error *err) {
    if (guess_columns == 1 || guess_columns == rhs_columns) return OK;
    return fail_field(err, "x0", "has %lld columns, and rhs has %lld", (long long)guess_columns,
                      (long long)rhs_columns);
}

static enum status check(const void *untyped, struct error *err) {
    const struct linear_params *params = untyped;
    if (params->method == METHOD_DIRECT && params->preconditioner > PRECONDITIONER_NONE)
        return fail_field(err, "preconditioner", "does not apply to the direct method; leave it out");
    struct array matrix, b, x0;
    if (!array_spec_shape(params->matrix, &matrix)) return OK;
    TRY(linear_check_matrix(&matrix, err));
    int64_t b_columns = 0, x0_columns = 1;
    if (array_spec_shape(params->rhs, &b))
        TRY(linear_check_columns(&b, "rhs", matrix.shape[0], &b_columns, err));
    if (array_spec_shape(params->x0, &x0))
        TRY(linear_check_columns(&x0, "x0", matrix.shape[0], &x0_columns, err));
    return b_columns ? linear_check_guess(x0_columns, b_columns, err) : OK;
}

EMBED(linear_example, "examples/poisson.json");
EMBED(linear_views, "src/kinds/linear/views.json");

const struct kind linear_kind = {.name = "linear",
                                 .doc = "Solves A x = b for a sparse matrix A.",
                                 .fields = fields,
                                 .params_size = sizeof(struct linear_params),
                                 .outputs = (const char *const[]){"x", "residual_history", NULL},
                                 .example = linear_example,
                                 .views = linear_views,
                                 .check = check};
