#include "src/kinds/reaction_diffusion/simulation.h"

#include <string.h>

#include "src/base/json.h"
#include "src/kinds/input.h"

#define WIDE_TOLERANCE 1e-6
#define NARROW_TOLERANCE 1e-4

/* ---- Planning. */

/* On a line of cells, a text file's column or wrapped rows are that line. */
static enum status array_read(void *context, const json_t *spec, const char *path, struct array *array) {
    struct simulation *s = context;
    const struct model *m = &s->model;
    TRY(m->axes == 1 ? input_dense(s->task, spec, path, m->cells, array)
                     : input_table(s->task, spec, path, m->extent[1], array));
    if (m->axes == 1 && array->rank == 2 && array_is_vector(array) && array_count(array) == m->cells)
        array->rank = 1, array->shape[0] = m->cells;
    return OK;
}

/* Any method but Euler's follows a step's noise as Stratonovich would. This term takes it back to Itô. */
static term ito_correction(struct graph *g, term amplitude, int field) {
    term change = graph_derivative(g, amplitude, field, (double[]){1, 0, 0, 0});
    return WHERE(graph_apply(g, OP_UNEQUAL, amplitude, TERM_ZERO, 0),
                 MUL(MUL(NUMBER(-0.5), amplitude), change), TERM_ZERO);
}

static enum status program_make(struct simulation *s) {
    struct model *m = &s->model;
    struct graph *g = &m->graph;
    term *slopes;
    TRY(ALLOC(m->arena, slopes, m->field_count));
    for (int field = 0; field < m->field_count; field++) {
        slopes[field] = ADD(m->slopes[field], m->noises ? m->noises[field] : TERM_ZERO);
        if (m->noises && s->timetable.stepper != STEPPER_EULER)
            slopes[field] = ADD(slopes[field], ito_correction(g, m->amplitudes[field], field));
    }
    return graph_schedule(g, slopes, m->field_count, &s->hoisted, &s->program);
}

static enum status kernel_find(void *task, const char *source, void **kernel) {
    return ((struct task *)task)->kernel_find(task, source, kernel);
}

enum status simulation_plan(struct simulation *s, struct task *task, const struct grid_params *params,
                            double *device_bytes) {
    struct model *m = &s->model;
    s->task = task;
    s->params = params;
    enum status status = model_build(m, params, task->run.host, (struct array_source){s, array_read});
    if (status == OK) status = timetable_read(m, params, &s->timetable);
    model_close(m);
    TRY(status);
    TRY(program_make(s));
    bool is_narrow = params->precision == PRECISION_FLOAT32;
    /* A run that continues another must not repeat its noise. */
    uint64_t start_bits;
    memcpy(&start_bits, &params->t_start, sizeof start_bits);
    s->landscape = (struct landscape){&task->run, m, random_mix((uint64_t)params->seed), is_narrow};
    double usual = is_narrow ? NARROW_TOLERANCE : WIDE_TOLERANCE;
    s->march = (struct march){.run = &task->run,
                              .grid = {{m->extent[0], m->extent[1], m->extent[2]},
                                       m->cells,
                                       is_narrow,
                                       s->landscape.seed + random_mix(start_bits),
                                       &s->program,
                                       .map_count = s->hoisted.count,
                                       .may_block = params->blocking,
                                       .finder = {task, kernel_find}},
                              .stops = s->timetable.stops,
                              .stop_count = s->timetable.stop_count,
                              .stepper = s->timetable.stepper,
                              .tolerance = !s->timetable.is_adaptive ? 0
                                           : params->tolerance > 0   ? params->tolerance
                                                                     : usual,
                              .dt = params->dt,
                              .steady_tolerance = params->steady_tolerance,
                              .span = params->t_end - params->t_start,
                              .at = {.t = params->t_start, .origin = params->t_start}};
    double planes = (double)march_plan(&s->march) * m->field_count + s->hoisted.count;
    *device_bytes = planes * m->cells * (is_narrow ? 4 : 8) +
                    2.0 * sizeof(union scalar) * s->program.constants + sizeof(struct grid_clock);
    return record_plan(s);
}

/* ---- Starting. */

static enum status maps_upload(struct simulation *s) {
    struct run *run = &s->task->run;
    if (s->hoisted.count == 0) return OK;
    SCRATCH(scratch, run->host);
    size_t bytes = (size_t)(grid_state_bytes(&s->march.grid) / s->model.field_count);
    void *host, *device;
    TRY(arena_alloc(&scratch, s->hoisted.count, bytes, &host));
    TRY(arena_alloc(run->device, s->hoisted.count, bytes, &device));
    TRY(landscape_fill(&s->landscape, s->hoisted.terms, s->hoisted.count, 0, host));
    run->backend->upload(run->stream, device, host, s->hoisted.count * (int64_t)bytes);
    s->march.grid.maps = device;
    return OK;
}

static enum status start_check(const struct simulation *s) {
    const struct model *m = &s->model;
    for (const struct symbol *group = m->groups; group < m->groups + m->group_count; group++) {
        struct array fields = simulation_fields(s, group);
        for (int k = 0; k < group->count; k++) {
            for (int64_t i = (int64_t)k * m->cells;
                 !isfinite(s->march.measures[group->which + k].sum) && i < (k + 1LL) * m->cells; i++) {
                char position[SHAPE_TEXT_MAX];
                if (!isfinite(array_get(&fields, i)))
                    return fail_field(m->err, group->initial.formula.path,
                                      "is %g at %s, and must be finite in %s", array_get(&fields, i),
                                      array_position_text(&fields, i, position), dtype_names[fields.dtype]);
            }
        }
    }
    return OK;
}

/* Rounded down, so that the figure in the message is itself stable. */
static double limit_shown(double limit) {
    double unit = pow(10, floor(log10(limit)) - 4);
    return floor(limit / unit * (1 + 1e-12)) * unit;
}

/* A fixed step is checked at the start and at the end: an unstable one can leave nonsense long before it
 * overflows. */
static enum status stability_check(struct simulation *s, struct decay *decay) {
    const struct march *march = &s->march;
    double boundary = schemes[march->stepper].boundary, dt = fmin(march->dt, march->span);
    double enough = march->tolerance > 0 || dt == 0 ? (double)INFINITY : boundary / dt * (1 + 1e-9);
    TRY(landscape_decay(&s->landscape, march->host, march->at.t, enough, decay));
    if (decay->binding <= enough) return OK;
    char name[FIELD_NAME_MAX];
    error_set(
        s->model.err, ERR_DIVERGED, "dt",
        "%g is past the stability limit of %.5g, which %s sets for %s at t = %.6g; lower dt, or leave it out",
        march->dt, limit_shown(boundary / decay->binding), model_field_name(&s->model, decay->field, name),
        stepper_names[march->stepper], march->at.t);
    return ERR_DIVERGED;
}

static enum status start(struct simulation *s, struct decay *decay) {
    struct run *run = &s->task->run;
    struct march *march = &s->march;
    TRY(landscape_open(&s->landscape));
    TRY(arena_alloc(run->host, 1, (size_t)grid_state_bytes(&march->grid), &march->host));
    TRY(ALLOC(run->host, march->scales, s->model.field_count));
    memset(march->scales, 0, sizeof *march->scales * (size_t)s->model.field_count);
    bool resumed;
    TRY(record_resume(s, &resumed));
    if (!resumed)
        TRY(landscape_fill(&s->landscape, s->model.starts, s->model.field_count, march->at.t, march->host));
    TRY(maps_upload(s));
    run_enter(run, STAGE_SETUP);
    enum status stability = stability_check(s, decay);
    /* A run that resumes goes on as it would have without the break. */
    if (!resumed || stability != ERR_DIVERGED) TRY(stability);
    march->rate = decay->fastest;
    march->rate_floor = decay->lasting;
    run_enter(run, STAGE_LOAD);
    TRY(march_open(march));
    return start_check(s);
}

/* ---- Running. */

static enum status blow_up_explain(const struct simulation *s) {
    const struct march *march = &s->march;
    char name[FIELD_NAME_MAX];
    model_field_name(&s->model, march->failed_field, name);
    if (march->tolerance == 0)
        return fail(
            s->model.err, ERR_DIVERGED,
            "field %s blew up at t = %.9g: it is no longer finite. Lower dt or leave it out; if that does "
            "not help, the equations themselves blow up, or take a root or logarithm of a negative number",
            name, march->failed_at);
    return fail(s->model.err, ERR_DIVERGED,
                "field %s blew up at t = %.9g: no step is short enough to follow it. It grows without bound, "
                "divides by zero, or takes a root or logarithm of a negative number",
                name, march->failed_at);
}

static enum status advance(struct simulation *s) {
    struct task *task = s->task;
    struct march *march = &s->march;
    while (!march_is_over(march)) {
        run_enter(&task->run, STAGE_SOLVE);
        TRY(run_poll(&task->run));
        enum status status = march_advance(march);
        TRY(status == ERR_DIVERGED ? blow_up_explain(s) : status);
        run_enter(&task->run, STAGE_STORE);
        if (s->snapshots < s->timetable.snapshot_count && (double)s->snapshots < march->at.stop)
            TRY(record_snapshot(s));
        task->report(task, json_pack("{sf sf sI}", "fraction",
                                     march->span > 0 ? (march->at.t - s->params->t_start) / march->span : 1,
                                     "t", march->at.t, "steps", (json_int_t)march->at.steps));
        if (march_is_over(march) || !task->checkpoint_is_due(task)) continue;
        TRY(record_outputs(s, false));
        task->checkpoint(task);
    }
    return OK;
}

static enum status run_and_record(struct simulation *s) {
    struct decay decay;
    TRY(start(s, &decay));
    enum status status = advance(s);
    if (status == ERR_DEVICE || status == ERR_DEFERRED) return status;
    run_enter(&s->task->run, STAGE_STORE);
    TRY(record_outputs(s, true));
    run_enter(&s->task->run, STAGE_SOLVE);
    return status == OK && s->march.tolerance == 0 && decay.may_change ? stability_check(s, &decay) : status;
}

enum status simulation_run(struct task *task, const void *params, void *simulation) {
    (void)task, (void)params;
    struct simulation *s = simulation;
    enum status status = run_and_record(s);
    march_close(&s->march);
    return status;
}

static enum status plan(struct task *task, const void *params, void *state, double *device_bytes) {
    return simulation_plan(state, task, params, device_bytes);
}

const struct runner reaction_diffusion_runner = {sizeof(struct simulation), plan, simulation_run};
