#include "src/kinds/mesh/problem.h"

#include "src/base/json.h"
#include "src/kinds/input.h"
#include "src/kinds/linear/linear.h"
#include "src/kinds/linear/solving.h"
#include "src/linalg/shelf.h"
#include "src/linalg/tuples.h"

struct mesh_state {
    struct problem problem;
    struct array start;
};

static bool is_swept(const struct task *task) {
    return json_is_number(json_object_get(task->request, "sweeps"));
}

static enum status plan(struct task *task, const void *untyped_params, void *untyped_state,
                        double *device_bytes) {
    const struct mesh_params *params = untyped_params;
    struct mesh_state *state = untyped_state;
    struct problem *p = &state->problem;
    *p = (struct problem){
        .task = task, .run = &task->run, .params = params, .is_fem = weights_are_fem(params, is_swept(task))};
    if (params->mesh.json) TRY(geometry_read(p));
    TRY(input_dense(task, params->values, "values", params->mesh.json ? p->nodes : -1, &state->start));
    if (!params->mesh.json) TRY(lists_read(p, state->start.rank ? array_count(&state->start) : -1));
    struct simplices cells = cells_of(&p->mesh);
    double tuples = (double)cells.count * cells.corners * (cells.corners + (p->is_fem ? 1 : -1));
    *device_bytes = TUPLE_BYTES * tuples + (is_swept(task) ? 16 : TUPLE_BYTES) * (double)p->lists.entries +
                    124.0 * (double)p->nodes;
    return OK;
}

static enum status converge(struct problem *p) {
    struct run *run = p->run;
    struct system system;
    struct linear_operator op;
    double *host;
    double least = INFINITY, most = -INFINITY;
    for (int64_t i = 0; i < p->nodes; i++)
        if (p->role[i] == ROLE_FIXED) least = fmin(least, p->values[i]), most = fmax(most, p->values[i]);
    p->level = least > most ? (p->params->convection.json ? (double)NAN : 0)
               : least > 0  ? least
                            : fmin(most, 0);
    TRY(system_build(p, true, &system));
    TRY(ALLOC(run->host, host, p->nodes));
    TRY(DOWNLOAD(run, host, system.b, p->nodes));
    floating_loads_balance(p, host, &system.largest_b);
    TRY(operator_build(run, run->device, system.a, &op));
    SCOPED(shelf_clear) struct shelf shelf;
    double tolerance = p->params->tolerance;
    struct solve_request request = {
        .tolerances = {tolerance > 0 ? tolerance : USUAL_TOLERANCE, 0, tolerance == 0},
        .max_iterations = USUAL_ITERATIONS_MAX,
        .b = {host, 1, 0, system.largest_b},
        .x0.columns = 1,
        .keeper = shelf_open(&shelf, run)};
    SCOPED(solve_close) struct solve solve;
    TRY(solve_begin(&solve, run, &op, &request));
    enum status status = solving_run(p->task, &solve, NULL, NULL);
    if (!solve.finished) return status;
    run_enter(run, STAGE_STORE);
    TRY(solve_export(&solve, host));
    floating_parts_centre(p, host);
    double change = 0;
    for (int64_t i = 0; i < p->nodes; i++)
        change = p->role[i] == ROLE_FIXED ? change : larger(change, fabs(host[i] + p->level - p->values[i]));
    free_values_take(p, host);
    periodic_values_copy(p);
    p->history = array_vector(DTYPE_FLOAT64, solve.history, solve.iterations + 1);
    p->task->result = solving_result(&solve, status);
    json_object_set_new(p->task->result, "max_change", json_from_double(change));
    return status;
}

/* Gmsh also saves points that only served to draw the shape, such as the centre of an arc. NULL if all nodes
 * count. */
static enum status used_find(struct problem *p, bool **is_used) {
    struct simplices cells = cells_of(&p->mesh);
    *is_used = NULL;
    if (!p->mesh.numbers) return OK;
    TRY(ALLOC(p->run->host, *is_used, p->nodes));
    memset(*is_used, false, (size_t)p->nodes);
    for (int64_t k = 0; k < cells.count * cells.corners; k++) (*is_used)[cells.nodes[k]] = true;
    const bool *unused = memchr(*is_used, false, (size_t)p->nodes);
    if (unused)
        json_array_append_new(p->notes, json_sprintf("nodes that are in no cell, such as %lld, keep their "
                                                     "starting values, and are left out of min and max",
                                                     node_name(p, unused - *is_used)));
    return OK;
}

static enum status answer_output(struct problem *p) {
    bool *is_used;
    TRY(used_find(p, &is_used));
    struct array values = array_vector(DTYPE_FLOAT64, p->values, p->nodes);
    double least = INFINITY, most = -INFINITY;
    float *narrow = NULL;
    if (p->params->precision == PRECISION_FLOAT32) TRY(ALLOC(p->run->host, narrow, p->nodes));
    for (int64_t i = 0; i < p->nodes; i++) {
        double value = narrow ? (double)(narrow[i] = (float)p->values[i]) : p->values[i];
        if (!is_used || is_used[i]) least = -larger(-least, -value), most = larger(most, value);
    }
    json_object_update_new(p->task->result, json_pack("{sI so so sO*}", "nodes", (json_int_t)p->nodes, "min",
                                                      json_from_double(least), "max", json_from_double(most),
                                                      "notes", json_array_size(p->notes) ? p->notes : NULL));
    TRY(task_output(p->task, "values", narrow ? array_vector(DTYPE_FLOAT32, narrow, p->nodes) : values));
    if (p->history.data) TRY(task_output(p->task, "residual_history", p->history));
    TRY(geometry_output(p));
    return narrow && !isfinite(most - least)
               ? fail_field(p->run->err, "precision", "the values are too large for float32")
               : OK;
}

static enum status run(struct task *task, const void *params, void *untyped_state) {
    (void)params;
    struct mesh_state *state = untyped_state;
    struct problem *p = &state->problem;
    json_auto_t *notes = p->notes = json_array();
    p->cells = cells_of(&p->mesh);
    p->points = points_of(&p->mesh);
    if (p->cells.count) {
        TRY(UPLOAD_NEW(p->run, p->run->device, p->cells.nodes, p->cells.count * p->cells.corners));
        TRY(UPLOAD_NEW(p->run, p->run->device, p->points.coordinates, p->nodes * p->points.axes));
    }
    TRY(p->run->backend->wait(p->run->stream));
    run_enter(p->run, STAGE_SETUP);
    TRY(periodic_read(p));
    TRY(surface_check(p));
    TRY(start_read(p, &state->start));
    periodic_fixed_share(p);
    enum status status = is_swept(task) ? sweeps_run(p) : converge(p);
    if (task->result) TRY(answer_output(p));
    return status;
}

const struct runner mesh_runner = {sizeof(struct mesh_state), plan, run};
