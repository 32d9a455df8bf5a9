#include "src/kinds/linear/linear.h"

#include "src/base/json.h"
#include "src/formats/dense.h"
#include "src/kinds/input.h"
#include "src/linalg/solve.h"

struct linear_state {
    struct matrix_input matrix;
    struct host_vector b, x0;
    struct array history; /* of the checkpoint, if there is one */
    double *x;
};

static enum status vector_check(struct run *run, const struct array *array, const char *field, int64_t rows,
                                struct host_vector *vector) {
    TRY(linear_check_vector(array, field, rows, run->err));
    const loose_float64 *values = NULL;
    TRY(error_blame(run->err, field,
                    dense_finite(run, run->host, array, array->rank ? "element " : "the value",
                                 array_count(array), &values, &vector->largest_magnitude)));
    vector->values = array->rank ? values : NULL;
    vector->fill = values[0];
    return OK;
}

static enum status linear_plan(struct task *task, const void *untyped_params, void *untyped_state,
                               double *device_bytes) {
    const struct linear_params *params = untyped_params;
    struct linear_state *state = untyped_state;
    struct run *run = &task->run;
    const struct matrix_input *matrix = &state->matrix;
    TRY(input_matrix(task, params->matrix, "matrix", &state->matrix));
    TRY(linear_check_matrix(&(struct array){.rank = 2, .shape = {matrix->rows, matrix->columns}}, run->err));
    /* Said now, so that a short file cannot make us build long arrays. */
    if (matrix->entries < matrix->rows && matrix->rows > 1 << 20)
        return fail_field(run->err, "matrix",
                          "has %lld rows and only %lld entries, so a row is empty and the matrix is singular",
                          (long long)matrix->rows, (long long)matrix->entries);

    struct array b, x0;
    TRY(input_dense(task, params->rhs, "rhs", &b));
    TRY(vector_check(run, &b, "rhs", matrix->rows, &state->b));
    TRY(input_checkpoint(task, "residual_history", &state->history));
    TRY(state->history.data ? input_checkpoint(task, "x", &x0) : input_dense(task, params->x0, "x0", &x0));
    TRY(vector_check(run, &x0, "x0", matrix->rows, &state->x0));
    *device_bytes =
        operator_bytes((double)matrix->rows, (double)matrix->entries) + solve_bytes((double)matrix->rows);
    return OK;
}

static enum status outputs_set(struct task *task, struct linear_state *state, struct solve *solve) {
    int64_t rows = state->matrix.rows;
    if (!state->x) TRY(ALLOC(task->run.host, state->x, rows));
    TRY(solve_export(solve, state->x));
    task_output(task, "x", array_vector(DTYPE_FLOAT64, state->x, rows));
    task_output(task, "residual_history", array_vector(DTYPE_FLOAT64, solve->history, solve->iterations + 1));
    return OK;
}

static enum status iterate(struct task *task, struct linear_state *state, struct solve *solve) {
    for (;;) {
        TRY(solve_advance(solve));
        if (solve->finished) return OK;
        TRY(run_poll(&task->run));
        task->report(task,
                     json_pack("{sf sI so}", "fraction", solve_fraction(solve), "iterations",
                               (json_int_t)solve->iterations, "residual", json_from_double(solve->residual)));
        if (!task->checkpoint_is_due(task)) continue;
        run_enter(&task->run, STAGE_STORE);
        TRY(outputs_set(task, state, solve));
        task->checkpoint(task);
        run_enter(&task->run, STAGE_SOLVE);
    }
}

static enum status linear_run(struct task *task, const void *untyped_params, void *untyped_state) {
    const struct linear_params *params = untyped_params;
    struct linear_state *state = untyped_state;
    struct run *run = &task->run;
    if (state->matrix.rows > ROWS_MAX)
        return fail_field(run->err, "matrix", "has more rows than the limit of %d", ROWS_MAX);
    struct csr csr;
    TRY(input_matrix_load(task, &state->matrix, run->device, &csr));
    TRY(run->backend->wait(run->stream));

    run_enter(run, STAGE_SETUP);
    struct linear_operator op;
    TRY(error_blame(run->err, "matrix", operator_build(run, run->device, csr, &op)));
    struct solve_request request = {.jacobi = params->preconditioner != PRECONDITIONER_NONE,
                                    .tolerance = params->tolerance,
                                    .absolute_tolerance = params->absolute_tolerance,
                                    .may_stop_at_rounding =
                                        !json_is_number(json_object_get(task->request, "tolerance")),
                                    .max_iterations = params->max_iterations};
    SCOPED(solve_close) struct solve solve;
    TRY(solve_begin(&solve, run, &op, &request, state->b, state->x0,
                    state->history.data ? &state->history : NULL));
    enum status status = iterate(task, state, &solve);
    if (status == ERR_CANCELLED || status == ERR_TIMEOUT) TRY(solve_abandon(&solve));
    if (!solve.finished) return status;

    run_enter(run, STAGE_STORE);
    TRY(outputs_set(task, state, &solve));
    task->result = json_pack("{sb sI so so ss? ss ss}", "converged", status == OK, "iterations",
                             (json_int_t)solve.iterations, "residual", json_from_double(solve.residual),
                             "scaled_residual", json_from_double(solve.scaled_residual), "limited_by",
                             solve.limited_by_rounding ? "float64" : NULL, "method", "cg", "preconditioner",
                             request.jacobi ? "jacobi" : "none");
    return status;
}

const struct runner linear_runner = {sizeof(struct linear_state), linear_plan, linear_run};
