#include "src/kinds/reaction_diffusion/simulation.h"

#include <string.h>

#include "src/base/json.h"
#include "src/kinds/input.h"
#include "src/kinds/reaction_diffusion/growth.h"
#include "src/kinds/reaction_diffusion/noise.h"
#include "src/kinds/reaction_diffusion/pulses.h"

#define WIDE_TOLERANCE 1e-6
#define NARROW_TOLERANCE 1e-4

/* Derivatives of the slopes add to the terms that the request was allowed. */
enum { ANALYSIS_TERMS_MAX = 2000000 };
/* The slopes, the growth, the adjustment, and the slopes again to test a steady state. */
enum { PROGRAMS_MAX = 4 };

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

static enum status program_make(struct simulation *s, enum stepper stepper) {
    struct model *m = &s->model;
    term *slopes;
    TRY(ALLOC(m->arena, slopes, m->field_count));
    for (int field = 0; field < m->field_count; field++) slopes[field] = slope_with_noise(m, field, stepper);
    return graph_schedule(&m->graph, slopes, m->field_count, &s->hoisted, &s->program);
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
    m->graph.limit = ANALYSIS_TERMS_MAX;
    TRY(program_make(s, s->timetable.stepper));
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
                              .steady_after = params->t_start,
                              .span = params->t_end - params->t_start,
                              .at = {.t = params->t_start, .origin = params->t_start}};
    for (int field = 0; field < m->field_count; field++) s->march.has_kicks |= noise_is_kicked(m, field);
    int states = march_plan(&s->march) + (params->steady_tolerance > 0 ? STEADY_TEST_STATES : 0);
    double planes = (double)states * m->field_count + s->hoisted.count;
    double program_bytes = 2.0 * sizeof(union scalar) * s->program.constants + sizeof(struct grid_clock);
    *device_bytes = planes * m->cells * (is_narrow ? 4 : 8) + PROGRAMS_MAX * program_bytes;
    return record_plan(s);
}

/* ---- Starting. */

/* A run that resumes may have the errors of its steps just below 0. */
static bool starts_positive(const struct simulation *s, int field) {
    const struct march *march = &s->march;
    double least = 0;
    for (int64_t i = (int64_t)field * s->model.cells; i < (field + 1LL) * s->model.cells; i++)
        least = LESSER(state_get(march->host, march->grid.is_narrow, i), least);
    return least >= -fmax(march->tolerance, 1e-6) * march->scales[field].peak;
}

/* Fields that the manual promises to keep at or above 0 are clipped, once the equations are known to keep
 * them there.
 */
static enum status adjustment_make(struct simulation *s, struct field_traits *traits, term *adjusted) {
    struct model *m = &s->model;
    struct graph *g = &m->graph;
    bool changes_any = false;
    for (int field = 0; field < m->field_count; field++) {
        bool is_kicked = noise_is_kicked(m, field);
        term value = graph_leaf(g, OP_FIELD, field, (struct offset){0}, 0);
        traits[field].is_clipped = traits[field].stays_positive && (is_kicked || m->is_carried[field]);
        if (traits[field].is_clipped) value = APPLY(MAX, value, TERM_ZERO);
        adjusted[field] = is_kicked ? noise_kick(m, field, value) : value;
        changes_any |= is_kicked || traits[field].is_clipped;
    }
    if (!changes_any) return OK;
    s->march.adjustment_program = &s->adjustment_program;
    return graph_schedule(g, adjusted, m->field_count, &s->hoisted, &s->adjustment_program);
}

/* Tells the march what it cannot see from the slopes alone. */
static enum status equations_analyse(struct simulation *s) {
    struct model *m = &s->model;
    struct march *march = &s->march;
    bool is_adaptive = march->tolerance > 0, may_any_regrow = false;
    if (!is_adaptive && !march->has_kicks && !memchr(m->is_carried, true, (size_t)m->field_count)) return OK;
    struct interval times = {s->params->t_start, s->params->t_end};
    struct field_traits *traits;
    term *terms;
    TRY(ALLOC(m->arena, traits, m->field_count));
    TRY(ALLOC(m->arena, terms, m->field_count));
    for (int field = 0; field < m->field_count; field++)
        traits[field] = (struct field_traits){.stays_positive = starts_positive(s, field)};
    TRY(traits_find(&s->landscape, times, traits, terms));
    march->traits = traits;
    for (int field = 0; field < m->field_count; field++) may_any_regrow |= traits[field].may_regrow;
    if (is_adaptive && may_any_regrow) {
        march->growth_program = &s->growth_program;
        TRY(graph_schedule(&m->graph, terms, m->field_count, &s->hoisted, &s->growth_program));
    }
    TRY(adjustment_make(s, traits, terms));
    return is_adaptive
               ? pulses_find(&s->landscape, m->slopes, m->field_count, times, m->arena, &march->pulses)
               : OK;
}

static enum status rk4_take(struct simulation *s) {
    s->march.stepper = STEPPER_RK4;
    s->march.at.is_stabilised = true;
    march_plan(&s->march);
    return program_make(s, STEPPER_RK4);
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

/* From the state in march.host. */
static enum status start(struct simulation *s, struct decay *decay) {
    struct run *run = &s->task->run;
    struct march *march = &s->march;
    bool has_resumed = march->at.steps > 0, needs_rk4;
    run_enter(run, STAGE_SETUP);
    if (march->tolerance == 0 && march->at.is_stabilised) TRY(rk4_take(s));
    enum status stability = stability_check(s, decay, &needs_rk4);
    if (needs_rk4 && !has_resumed) {
        TRY(rk4_take(s));
        stability = stability_check(s, decay, &needs_rk4);
    }
    /* A run that resumes goes on as it would have without the break. */
    if (!has_resumed || stability != ERR_DIVERGED) TRY(stability);
    march->rate = decay->fastest;
    march->rate_floor = decay->lasting;
    TRY(equations_analyse(s));
    run_enter(run, STAGE_LOAD);
    march->grid.map_count = s->hoisted.count;
    TRY(landscape_upload(&s->landscape, &s->hoisted, &s->device, &march->grid.maps));
    TRY(march_open(march, run->host, &s->device));
    return start_check(s);
}

static enum status state_fill(struct simulation *s) {
    struct march *march = &s->march;
    memset(march->scales, 0, sizeof *march->scales * (size_t)s->model.field_count);
    return landscape_fill(&s->landscape, s->model.starts, s->model.field_count, march->at.t, march->host);
}

static enum status state_load(struct simulation *s) {
    struct run *run = &s->task->run;
    TRY(landscape_open(&s->landscape));
    TRY(time_means_fill(s));
    run_enter(run, STAGE_LOAD);
    TRY(arena_alloc(run->host, 1, (size_t)grid_state_bytes(&s->march.grid), &s->march.host));
    TRY(ALLOC(run->host, s->march.scales, s->model.field_count));
    bool resumed;
    TRY(record_resume(s, &resumed));
    return resumed ? OK : state_fill(s);
}

/* ---- Running. */

static enum status failure_explain(const struct simulation *s) {
    const struct march *march = &s->march;
    struct error *err = s->model.err;
    char name[FIELD_NAME_MAX];
    model_field_name(&s->model, march->failed_field, name);
    if (march->failure == FAILURE_UNDERFLOW)
        return fail(err, ERR_DIVERGED,
                    "field %s fell below the least number that %s can follow, and by t = %.9g it should have "
                    "grown back "
                    "from there. %s",
                    name, precision_names[s->params->precision], march->failed_at,
                    march->grid.is_narrow ? "Use float64, or give it a small source"
                                          : "Give it a small source, such as seeds that blow in");
    if (march->failure == FAILURE_GAP_LOST)
        return fail(err, ERR_DIVERGED,
                    "field %s came closer to %.9g than %s can follow, and by t = %.9g it should have left "
                    "again. Make "
                    "the difference from that level a field of its own",
                    name, march->traits[march->failed_field].ceiling, precision_names[s->params->precision],
                    march->failed_at);
    if (march->failure == FAILURE_NEGATIVE) {
        error_set(err, ERR_DIVERGED, "dt",
                  "%g let field %s fall below 0 by t = %.9g: a step of %s may move it half a cell at most; "
                  "lower dt, or "
                  "leave out `stepper`",
                  march->dt, name, march->failed_at, stepper_names[march->stepper]);
        return ERR_DIVERGED;
    }
    if (march->tolerance == 0)
        return fail(
            err, ERR_DIVERGED,
            "field %s blew up at t = %.9g: it is no longer finite. Lower dt or leave it out; if that does "
            "not help, the equations themselves blow up, or take a root or logarithm of a negative number",
            name, march->failed_at);
    return fail(err, ERR_DIVERGED,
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
        TRY(status == ERR_DIVERGED ? failure_explain(s) : status);
        if (march->is_steady) TRY(steady_confirm(s));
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

/* Gives `needs_rk4` if the last state shows that Euler's method did not serve. */
static enum status run_and_record(struct simulation *s, bool *needs_rk4) {
    struct decay decay;
    TRY(start(s, &decay));
    enum status status = advance(s);
    if (status == ERR_DEVICE || status == ERR_DEFERRED) return status;
    run_enter(&s->task->run, STAGE_STORE);
    TRY(record_outputs(s, true));
    run_enter(&s->task->run, STAGE_SOLVE);
    TRY(status);
    return s->march.tolerance == 0 ? stability_check(s, &decay, needs_rk4) : OK;
}

/* Drops all that the run has made, and starts again from the first state. */
static enum status rerun_with_rk4(struct simulation *s, struct march planned) {
    march_close(&s->march);
    arena_release(&s->device);
    planned.host = s->march.host;
    planned.scales = s->march.scales;
    planned.at.is_stabilised = true;
    s->march = planned;
    s->snapshots = 0;
    s->task->outputs = NULL;
    json_decref(s->task->result);
    s->task->result = NULL;
    TRY(state_fill(s));
    return run_and_record(s, &(bool){0});
}

enum status simulation_run(struct task *task, const void *params, void *simulation) {
    (void)params;
    struct simulation *s = simulation;
    const struct march planned = s->march;
    bool needs_rk4 = false;
    s->device = (struct arena){.pool = task->run.device->pool};
    enum status status = state_load(s);
    if (status == OK) status = run_and_record(s, &needs_rk4);
    if (status == OK && needs_rk4) status = rerun_with_rk4(s, planned);
    march_close(&s->march);
    arena_absorb(task->run.device, &s->device);
    return status;
}

static enum status plan(struct task *task, const void *params, void *state, double *device_bytes) {
    return simulation_plan(state, task, params, device_bytes);
}

const struct runner reaction_diffusion_runner = {sizeof(struct simulation), plan, simulation_run};
