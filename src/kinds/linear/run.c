#include "src/kinds/linear/linear.h"

#include "src/base/json.h"
#include "src/formats/dense.h"
#include "src/kinds/input.h"
#include "src/linalg/solve.h"

struct linear_state {
    struct cached *op;          /* its value is a struct linear_operator */
    struct matrix_input matrix; /* read only if that has to be built */
    int64_t rows;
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

static enum status matrix_plan(struct task *task, json_t *spec, struct linear_state *state,
                               double *device_bytes) {
    TRY(task->cache_open(task, json_pack("[s O]", "operator", spec), true, &state->op));
    const struct linear_operator *op = state->op->value;
    const struct matrix_input *matrix = &state->matrix;
    if (!op) TRY(input_matrix(task, spec, "matrix", &state->matrix));
    state->rows = op ? op->a.rows : matrix->rows;
    *device_bytes = op ? 0 : operator_bytes((double)matrix->rows, (double)matrix->entries);
    if (op) return OK;
    TRY(linear_check_matrix(&(struct array){.rank = 2, .shape = {matrix->rows, matrix->columns}},
                            task->run.err));
    /* Said now, so that a short file cannot make us build long arrays. */
    if (matrix->entries < matrix->rows && matrix->rows > 1 << 20)
        return fail_field(task->run.err, "matrix",
                          "has %lld rows and only %lld entries, so a row is empty and the matrix is singular",
                          (long long)matrix->rows, (long long)matrix->entries);
    return OK;
}

static enum status linear_plan(struct task *task, const void *untyped_params, void *untyped_state,
                               double *device_bytes) {
    const struct linear_params *params = untyped_params;
    struct linear_state *state = untyped_state;
    TRY(matrix_plan(task, params->matrix, state, device_bytes));
    struct array b, x0;
    TRY(input_dense(task, params->rhs, "rhs", state->rows, &b));
    TRY(vector_check(&task->run, &b, "rhs", state->rows, &state->b));
    TRY(input_checkpoint(task, "residual_history", &state->history));
    TRY(state->history.data ? input_checkpoint(task, "x", &x0)
                            : input_dense(task, params->x0, "x0", state->rows, &x0));
    TRY(vector_check(&task->run, &x0, "x0", state->rows, &state->x0));
    *device_bytes += solve_bytes((double)state->rows);
    return OK;
}

static enum status operator_make(struct task *task, struct linear_state *state) {
    struct run *run = &task->run;
    if (state->rows > ROWS_MAX)
        return fail_field(run->err, "matrix", "has more rows than the limit of %d", ROWS_MAX);
    struct csr csr;
    TRY(input_matrix_load(task, &state->matrix, &state->op->device, &csr));
    TRY(run->backend->wait(run->stream));
    run_enter(run, STAGE_SETUP);
    TRY(arena_alloc(&state->op->host, 1, sizeof(struct linear_operator), &state->op->value));
    TRY(error_blame(run->err, "matrix", operator_build(run, &state->op->device, csr, state->op->value)));
    return task->cache_publish(task, state->op);
}

static enum status outputs_set(struct task *task, struct linear_state *state, struct solve *solve) {
    int64_t rows = state->rows;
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
    bool cached = state->op->value;
    if (!cached) TRY(operator_make(task, state));
    run_enter(run, STAGE_SETUP);
    struct solve_request request = {.jacobi = params->preconditioner != PRECONDITIONER_NONE,
                                    .tolerance = params->tolerance,
                                    .absolute_tolerance = params->absolute_tolerance,
                                    .may_stop_at_rounding =
                                        !json_is_number(json_object_get(task->request, "tolerance")),
                                    .max_iterations = params->max_iterations};
    SCOPED(solve_close) struct solve solve;
    TRY(solve_begin(&solve, run, state->op->value, &request, state->b, state->x0,
                    state->history.data ? &state->history : NULL));
    enum status status = iterate(task, state, &solve);
    if (status == ERR_CANCELLED || status == ERR_TIMEOUT) TRY(solve_abandon(&solve));
    if (!solve.finished) return status;

    run_enter(run, STAGE_STORE);
    TRY(outputs_set(task, state, &solve));
    task->result = json_pack("{sb sI so so ss? ss ss sb}", "converged", status == OK, "iterations",
                             (json_int_t)solve.iterations, "residual", json_from_double(solve.residual),
                             "scaled_residual", json_from_double(solve.scaled_residual), "limited_by",
                             solve.limited_by_rounding ? "float64" : NULL, "method", "cg", "preconditioner",
                             request.jacobi ? "jacobi" : "none", "cached", cached);
    return status;
}

const struct runner linear_runner = {sizeof(struct linear_state), linear_plan, linear_run};
