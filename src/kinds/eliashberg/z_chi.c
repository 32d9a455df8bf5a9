/* The Z-chi problem. */
#include "src/kinds/eliashberg/modes.h"

#include <sys/param.h>

#include "src/base/json.h"
#include "src/base/parallel.h"
#include "src/expr/evaluate.h"
#include "src/formats/dense.h"
#include "src/kinds/input.h"

enum { UPLOAD_ENTRIES = 1 << 22, FORMULA_ENTRIES = 1 << 24, GRAIN = 1 << 14 };

/* A list of `count` numbers, or of any length if that is -1. */
static enum status list_read(struct task *task, const json_t *spec, const char *field, int64_t count,
                             struct array *list) {
    struct run *run = &task->run;
    struct array given;
    char shape[SHAPE_TEXT_MAX];
    TRY(input_dense(task, spec, field, count, &given));
    if (count < 0 || given.rank > 0) {
        if (!array_is_vector(&given) || array_count(&given) == 0 ||
            (count >= 0 && array_count(&given) != count))
            return count < 0 ? fail_field(run->err, field, "has shape %s, and must be a list of numbers",
                                          array_shape_text(&given, shape))
                             : fail_field(run->err, field, "has shape %s, and must have length %lld",
                                          array_shape_text(&given, shape), (long long)count);
        count = array_count(&given);
    }
    double *values;
    TRY(numbers_take(run, &given, field, count, &values));
    *list = array_vector(DTYPE_FLOAT64, values, count);
    return OK;
}

static enum status grid_check(struct array x, struct error *err) {
    const double *at = x.data;
    if (x.shape[0] > ENERGIES_MAX)
        return fail_field(err, "x", "has %lld points, and the limit is %d", (long long)x.shape[0],
                          ENERGIES_MAX);
    if (at[0] != 0)
        return fail_field(
            err, "x", "must start at 0, not at %.15g: the equations fold the band about that point", at[0]);
    for (int64_t j = 1; j < x.shape[0]; j++)
        if (!(at[j] > at[j - 1]))
            return fail_field(err, "x", "must rise, and x[%lld] is %.15g after %.15g", (long long)j, at[j],
                              at[j - 1]);
    return OK;
}

static enum status matrix_open(struct task *task, const json_t *spec, const char *field, int64_t points,
                               struct array *matrix) {
    char shape[SHAPE_TEXT_MAX];
    TRY(input_table(task, spec, field, points, matrix));
    if (matrix->rank == 0 ||
        (array_count(matrix) == points * points && (array_is_vector(matrix) || matrix->shape[0] == points)))
        return OK;
    return fail_field(task->run.err, field,
                      "has shape %s, and must be %lld x %lld, as x has that many points",
                      array_shape_text(matrix, shape), (long long)points, (long long)points);
}

enum status z_chi_plan(struct task *task, const struct eliashberg_params *params, struct z_chi *z,
                       double *device_bytes) {
    struct error *err = task->run.err;
    TRY(list_read(task, params->x, "x", -1, &z->x));
    TRY(grid_check(z->x, err));
    TRY(list_read(task, params->g, "g",
                  json_is_number(params->g) && params->frequencies ? 2 * params->frequencies : -1, &z->g));
    int64_t frequencies = params->frequencies ? params->frequencies : MAX(1, z->g.shape[0] / 2),
            points = z->x.shape[0];
    if (z->g.shape[0] < 2 * frequencies)
        return fail_field(err, "g", "has %lld values, and %lld frequencies need %lld",
                          (long long)z->g.shape[0], (long long)frequencies, 2 * (long long)frequencies);
    if (frequencies > FREQUENCIES_MAX)
        return fail_field(err, "g", "is for %lld frequencies, and the limit is %d", (long long)frequencies,
                          FREQUENCIES_MAX);
    z->frequencies = (int32_t)frequencies;
    if (params->initial_z) TRY(list_read(task, params->initial_z, "initial_z", frequencies, &z->initial_z));
    if (params->initial_chi)
        TRY(list_read(task, params->initial_chi, "initial_chi", points, &z->initial_chi));
    if (params->mu1) TRY(matrix_open(task, params->mu1, "mu1", points, &z->mu[0]));
    if (params->mu2) TRY(matrix_open(task, params->mu2, "mu2", points, &z->mu[1]));
    *device_bytes = batch_bytes(1, (double)frequencies, (double)points) +
                    (params->mu1 || json_is_string(params->mu.json) ? 8.0 * (double)(points * points) : 0);
    return OK;
}

/* ---- The matrix, mu1 - mu2. */

struct subtraction {
    const struct array *mu;
    int64_t first;
    double *to;
};

static inline double entry_of(const struct array *matrix, int64_t entry) {
    if (matrix->rank == 0) entry = 0;
    return matrix->dtype == DTYPE_FLOAT64 && !matrix->swapped && !matrix->column_major
               ? ((const loose_float64 *)matrix->data)[entry]
               : array_get(matrix, entry);
}

static int64_t entries_subtract(void *context, int64_t begin, int64_t end) {
    const struct subtraction *s = context;
    const struct array first = s->mu[0], second = s->mu[1];
    for (int64_t i = begin; i < end; i++)
        if (!isfinite(s->to[i] = entry_of(&first, s->first + i) - entry_of(&second, s->first + i))) return i;
    return -1;
}

static enum status matrix_upload(struct run *run, const struct z_chi *z, double *matrix) {
    int64_t points = z->x.shape[0], entries = points * points;
    SCRATCH(scratch, run->host);
    struct subtraction s = {z->mu};
    TRY(ALLOC(&scratch, s.to, MIN(entries, UPLOAD_ENTRIES)));
    for (; s.first < entries; s.first += UPLOAD_ENTRIES) {
        int64_t count = MIN(UPLOAD_ENTRIES, entries - s.first),
                bad = parallel_find(count, GRAIN, entries_subtract, &s);
        if (bad >= 0)
            return fail_field(run->err, isfinite(entry_of(&z->mu[0], s.first + bad)) ? "mu2" : "mu1",
                              "is not finite at [%lld][%lld]", (long long)((s.first + bad) / points),
                              (long long)((s.first + bad) % points));
        UPLOAD(run, matrix + s.first, s.to, count);
        TRY(run_poll(run));
    }
    return run->backend->wait(run->stream);
}

static enum status steps_list(struct arena *arena, const struct program *program, struct formula_step **steps,
                              int64_t *count) {
    double *known;
    if (program->cell_slots > FORMULA_SLOTS)
        return fail_field(arena->pool->err, "mu",
                          "holds more than %d partial results at once; simplify it, or send mu1 and mu2",
                          FORMULA_SLOTS);
    TRY(ALLOC(arena, known, program->length));
    TRY(ALLOC(arena, *steps, program->length));
    program_uniforms(program, 0, 0, known);
    for (int32_t k = 0; k < program->length; k++) {
        const struct instruction *now = &program->code[k];
        if (!(now->depends & ON_CELL)) continue;
        struct formula_step *step = &(*steps)[(*count)++];
        *step = (struct formula_step){now->op, (int8_t)program->slot[k]};
        for (int j = 0; j < 3; j++) {
            bool varies = j < operation_operands(now->op) && program->code[now->in[j]].depends & ON_CELL;
            step->from[j] = (int8_t)(varies ? program->slot[now->in[j]] : -1),
            step->known[j] = known[now->in[j]];
        }
    }
    return OK;
}

static enum status matrix_compute(struct batch *batch, const char *text, const double *x, double *matrix) {
    struct run *run = batch->run;
    struct formula formula = {"mu", text};
    struct program program;
    struct folded_formula_args args = {
        .x = batch->args.energy, .points = batch->args.field_points, .matrix = matrix};
    int64_t steps = 0, entries = (int64_t)args.points * args.points;
    TRY(formula_parse_in(&formula, mu_variables, &batch->host));
    TRY(formula_compile(&batch->host, &formula, &program));
    TRY(steps_list(&batch->host, &program, (struct formula_step **)&args.steps, &steps));
    TRY(UPLOAD_NEW(run, &batch->device, args.steps, steps));
    for (int64_t piece = FORMULA_ENTRIES / (1 + steps / 16); args.first < entries; args.first += piece) {
        struct tally found;
        TRY(run_poll(run));
        TRY(run->backend->kernels->folded_formula(run->stream, &args, MIN(piece, entries - args.first),
                                                  &found));
        int64_t bad = tally_found(&found, 0);
        if (bad >= 0)
            return fail_field(run->err, "mu", "is not finite at y = %.6g or at y = %.6g",
                              fabs(x[bad / args.points] - x[bad % args.points]),
                              x[bad / args.points] + x[bad % args.points]);
    }
    return OK;
}

/* ---- The job. */

static enum status tables_load(struct batch *batch, const struct eliashberg_params *params,
                               const struct z_chi *z) {
    struct run *run = batch->run;
    struct eliashberg_args *k = &batch->args;
    int64_t points = z->x.shape[0];
    double *weights, *matrix;
    TRY(ALLOC(&batch->host, weights, points));
    for (int64_t j = 0; j < points; j++) weights[j] = trapezoid_weight(z->x.data, points, j);
    k->energy = z->x.data, k->weight = weights;
    TRY(UPLOAD_NEW(run, &batch->device, k->energy, points));
    TRY(UPLOAD_NEW(run, &batch->device, k->weight, points));
    if (!params->mu1 && !json_is_string(params->mu.json)) return OK;
    TRY(ALLOC(&batch->device, matrix, points * points));
    k->matrix = matrix;
    if (params->mu1) return matrix_upload(run, z, matrix);
    run_enter(run, STAGE_SETUP);
    return matrix_compute(batch, json_string_value(params->mu.json), z->x.data, matrix);
}

struct stepping {
    struct task *task;
    int64_t total;
};

static void steps_report(void *context, int64_t done) {
    const struct stepping *s = context;
    s->task->report(s->task, json_pack("{sf sI}", "fraction", (double)done / (double)s->total, "iterations",
                                       (json_int_t)done));
}

static enum status steps_take(const struct search *search, int64_t steps) {
    struct batch *batch = search->batch;
    struct solution *solution = search->solutions[0];
    size_t bytes = sizeof *batch->in * (size_t)batch->args.stride;
    memcpy(batch->in, solution->state, bytes);
    TRY(batch_repeat(batch, steps, steps_report, &(struct stepping){search->task, steps}));
    memcpy(solution->state, batch->out, bytes);
    solution->iterations = steps;
    solution->change = state_change(search, &solution->eq, false, batch->in, batch->out);
    return isnan(solution->change) ? fail(batch->run->err, ERR_DIVERGED,
                                          "the values are not finite after %lld steps; leave steps out to "
                                          "have them damped and mixed",
                                          (long long)steps)
                                   : OK;
}

static enum status answer(struct task *task, const struct eliashberg_params *params,
                          const struct solution *solution) {
    const struct equations *eq = &solution->eq;
    double *omega;
    run_enter(&task->run, STAGE_STORE);
    TRY(ALLOC(task->run.host, omega, eq->frequencies));
    for (int32_t n = 0; n < eq->frequencies; n++) omega[n] = matsubara(eq->temperature, n);
    task->result = json_pack("{sI so sb so si sf sb ss}", "iterations", (json_int_t)solution->iterations,
                             "change", json_from_double(solution->change), "converged",
                             solution->iterations > 0 && solution->change <= params->tolerance, "z0",
                             json_from_double(solution->state[0]), "frequencies", eq->frequencies, "cutoff",
                             matsubara(eq->temperature, eq->frequencies), "tail", params->tail, "units",
                             "those of temperature and x");
    TRY(task_output(task, "omega", array_vector(DTYPE_FLOAT64, omega, eq->frequencies)));
    TRY(task_output(task, "z", array_vector(DTYPE_FLOAT64, solution->state, eq->frequencies)));
    return task_output(task, "chi",
                       array_vector(DTYPE_FLOAT64, solution->state + eq->frequencies, eq->energies));
}

enum status z_chi_run(struct task *task, const struct eliashberg_params *params, const struct z_chi *z) {
    struct run *run = &task->run;
    int32_t points = (int32_t)z->x.shape[0];
    struct solution solution = {{params->temperature, .fermi_dos = 0.5, .frequencies = z->frequencies,
                                 .energies = points}},
                    *only = &solution;
    SCOPED(batch_close)
    struct batch batch =
        batch_of(run, (struct eliashberg_args){1, .model = MODEL_Z_CHI, .has_exact_tail = params->tail,
                                               .largest = solution.eq, .field_points = points});
    TRY(tables_load(&batch, params, z));
    run_enter(run, STAGE_SETUP);
    TRY(batch_open(&batch, &solution.eq));
    UPLOAD(run, (double *)batch.args.g, z->g.data, 2 * (int64_t)z->frequencies);
    TRY(batch_couple(&batch));
    TRY(ALLOC(run->host, solution.state, batch.args.stride));
    for (int32_t n = 0; n < z->frequencies; n++)
        solution.state[n] = z->initial_z.data ? array_get(&z->initial_z, n) : 1;
    for (int32_t j = 0; j < points; j++)
        solution.state[z->frequencies + j] = z->initial_chi.data ? array_get(&z->initial_chi, j) : 0;

    run_enter(run, STAGE_SOLVE);
    double energy = params->temperature + array_get(&z->x, points - 1) / 100;
    struct search search = {task, &batch, &only, params->tolerance, params->max_iterations, energy, true};
    enum status status = params->steps ? steps_take(&search, params->steps) : normal_states_find(&search);
    if (status == OK || status == ERR_NOT_CONVERGED) TRY(answer(task, params, &solution));
    return status;
}
