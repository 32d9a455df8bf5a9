#include "src/kinds/linear/linear.h"

#include "src/formats/dense.h"
#include "src/kinds/input.h"
#include "src/kinds/linear/solving.h"

struct linear_state {
    struct task *task;
    const struct linear_params *params;
    struct cached *op;          /* its value is a struct linear_operator */
    struct matrix_input matrix; /* read only if that has to be built */
    int64_t rows;
    struct solve_request request;
    struct solve solve;
    double *x;
};

/* ---- Planning. */

static enum status columns_take(struct run *run, const struct array *array, const char *field, int64_t rows,
                                struct host_columns *taken) {
    TRY(linear_check_columns(array, field, rows, &taken->columns, run->err));
    const loose_float64 *values = NULL;
    TRY(error_blame(run->err, field,
                    dense_finite(run, run->host, array, array->rank ? "element " : "the value",
                                 array_count(array), &values, &taken->largest_magnitude)));
    taken->values = array->rank ? values : NULL;
    taken->fill = values[0];
    return OK;
}

static enum status matrix_plan(struct task *task, json_t *spec, struct linear_state *state,
                               double *device_bytes) {
    TRY(task->cache_open(task, json_pack("[s O]", "operator", spec), &state->op));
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
                          "has %lld rows and only %lld entries, so a row is empty, and such a matrix may "
                          "have at most 1,048,576 rows",
                          (long long)matrix->rows, (long long)matrix->entries);
    return OK;
}

static enum status linear_plan(struct task *task, const void *untyped_params, void *untyped_state,
                               double *device_bytes) {
    const struct linear_params *params = untyped_params;
    struct linear_state *state = untyped_state;
    struct solve_request *request = &state->request;
    TRY(matrix_plan(task, params->matrix, state, device_bytes));
    struct array b, x0;
    TRY(input_dense(task, params->rhs, "rhs", state->rows, &b));
    TRY(columns_take(&task->run, &b, "rhs", state->rows, &request->b));
    TRY(input_checkpoint(task, "residual_history", &request->history));
    TRY(request->history.data ? input_checkpoint(task, "x", &x0)
                              : input_dense(task, params->x0, "x0", state->rows, &x0));
    TRY(columns_take(&task->run, &x0, "x0", state->rows, &request->x0));
    TRY(linear_check_guess(request->x0.columns, request->b.columns, task->run.err));
    *device_bytes += solve_bytes((double)state->rows, (double)request->b.columns);
    return OK;
}

/* ---- What stays on the device. */

static bool came_as_float32(const struct matrix_input *matrix) {
    const struct contents *contents = &matrix->contents;
    const struct array *values = contents->is_sparse ? &contents->sparse.values : &contents->dense;
    return (matrix->new_values.data ? &matrix->new_values : values)->dtype == DTYPE_FLOAT32;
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
    TRY(came_as_float32(&state->matrix)
            ? operator_build_float32(run, &state->op->device, csr, state->op->value)
            : operator_build(run, &state->op->device, csr, state->op->value));
    return task->cache_publish(task, state->op);
}

/* A hierarchy on a reused coarsening is kept apart, so that a job which did not ask for one never gets it.
 * So is each way of estimating the condition, so that no job's bits depend on which came first. */
static enum status keeper_open(void *context, enum keepsake what, struct cached **cached) {
    const struct linear_state *state = context;
    json_t *matrix = state->params->matrix, *pattern = json_object_get(matrix, "pattern");
    json_t *key = json_pack("[s i b O]", "preconditioner", (int)what,
                            (what == KEEP_HIERARCHY || what == KEEP_CONDITION) &&
                                state->request.keeper.may_reuse_coarsening,
                            what == KEEP_COARSENING && pattern ? pattern : matrix);
    const struct attempt *attempt = state->solve.attempt;
    if (what == KEEP_CONDITION)
        json_array_append_new(key, json_pack("[i i b i]", (int)attempt->method, (int)attempt->preconditioner,
                                             attempt->is_least_squares, state->solve.column_count));
    return state->task->cache_open(state->task, key, cached);
}

static enum status keeper_publish(void *context, struct cached *cached) {
    const struct linear_state *state = context;
    return state->task->cache_publish(state->task, cached);
}

/* ---- Solving. */

static enum status outputs_set(void *context) {
    struct linear_state *state = context;
    struct task *task = state->task;
    int64_t columns = state->request.b.columns;
    if (!state->x) TRY(ALLOC(task->run.host, state->x, state->rows * columns));
    TRY(solve_export(&state->solve, state->x));
    TRY(task_output(
        task, "x",
        (struct array){.rank = columns > 1 ? 2 : 1, .shape = {state->rows, columns}, .data = state->x}));
    return task_output(task, "residual_history",
                       array_vector(DTYPE_FLOAT64, state->solve.history, state->solve.iterations + 1));
}

static enum status solve_and_report(struct task *task, struct linear_state *state, bool cached) {
    struct solve *solve = &state->solve;
    TRY(solve_begin(solve, &task->run, state->op->value, &state->request));
    enum status status = solving_run(task, solve, outputs_set, state);
    if (!solve->finished) return status;
    run_enter(&task->run, STAGE_STORE);
    TRY(outputs_set(state));
    task->result = solving_result(solve, status);
    json_object_update_new(task->result, json_pack("{sb sb}", "cached", cached, "reused_preconditioner",
                                                   solve->reused_coarsening));
    return status;
}

static enum status linear_run(struct task *task, const void *untyped_params, void *untyped_state) {
    const struct linear_params *params = untyped_params;
    struct linear_state *state = untyped_state;
    struct solve_request *request = &state->request;
    state->task = task;
    state->params = params;
    request->method = (enum method)params->method;
    request->preconditioner = (enum preconditioner)params->preconditioner;
    request->tolerances = (struct tolerances){params->tolerance, params->absolute_tolerance,
                                              !json_is_number(json_object_get(task->request, "tolerance"))};
    request->max_iterations = params->max_iterations;
    request->keeper =
        (struct keeper){state, keeper_open, keeper_publish,
                        params->reuse_preconditioner && json_object_get(params->matrix, "pattern")};

    bool cached = state->op->value;
    if (!cached) TRY(operator_make(task, state));
    enum status status = solve_and_report(task, state, cached);
    solve_close(&state->solve);
    return status;
}

const struct runner linear_runner = {sizeof(struct linear_state), linear_plan, linear_run};
