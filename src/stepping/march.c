#include "src/stepping/march.h"

int march_plan(struct march *m) {
    bool is_fixed = m->tolerance == 0;
    m->grid.run = m->run;
    m->grid.stage_count = is_fixed ? schemes[m->stepper].stages : 0;
    m->grid.extras = is_fixed                                                   ? schemes[m->stepper].extras
                     : m->stepper == STEPPER_AUTO || m->stepper == STEPPER_RK45 ? EXTRAS_MAX
                                                                                : EXTRA_DIRECTION + 1;
    m->grid.may_block &= is_fixed && !m->has_kicks;
    m->grid.steps_left = is_fixed ? (m->stops[m->stop_count - 1] - m->at.t) / m->dt : 0;
    return 2 + (m->grid.stage_count != 1) + m->grid.extras;
}

static enum status auxiliary_open(struct march *m, const struct program *program, int extras,
                                  struct arena *device, struct grid *grid) {
    if (!program) return OK;
    *grid = m->grid;
    grid->slopes = program;
    grid->stage_count = 0;
    grid->extras = extras;
    grid->may_block = false;
    grid->is_auxiliary = true;
    grid->forced = (struct tiling){0};
    grid->plan = NULL;
    return m->run->backend->grid->open(m->run->stream, device, grid);
}

enum status march_open(struct march *m, struct arena *host, struct arena *device) {
    struct run *run = m->run;
    int fields = m->grid.slopes->outputs;
    size_t bytes = (size_t)grid_state_bytes(&m->grid);
    TRY(ALLOC(host, m->measures, fields));
    TRY(ALLOC(host, m->trial, fields));
    TRY(ALLOC(host, m->underflows, 2 * (int64_t)fields));
    TRY(ALLOC(host, m->uniforms, 2 * (int64_t)m->grid.slopes->length));
    TRY(ALLOC(host, m->uses, m->grid.slopes->length));
    TRY(arena_alloc(device, 1, bytes, &m->buffers.state));
    TRY(arena_alloc(device, 1, bytes, &m->buffers.next));
    if (m->grid.stage_count != 1) TRY(arena_alloc(device, 1, bytes, &m->buffers.spare));
    if (m->grid.extras) TRY(arena_alloc(device, m->grid.extras, bytes, &m->buffers.extras));
    run->backend->upload(run->stream, m->buffers.state, m->host, (int64_t)bytes);
    m->saved = m->at;
    m->kicked_until = m->at.t;
    TRY(march_measure(m, m->buffers.state, NULL, m->measures));
    for (int field = 0; field < fields; field++) {
        m->underflows[field] = m->underflows[fields + field] = (struct underflow){0};
        m->scales[field].now = measure_magnitude(&m->measures[field]);
        m->scales[field].peak = fmax(m->scales[field].peak, m->scales[field].now);
    }
    run_enter(run, STAGE_SETUP);
    TRY(run->backend->grid->open(run->stream, device, &m->grid));
    TRY(auxiliary_open(m, m->growth_program, EXTRA_RUNNING + 1, device, &m->growth));
    return auxiliary_open(m, m->adjustment_program, 0, device, &m->adjustment);
}

void march_close(struct march *m) {
    struct grid *grids[] = {&m->grid, &m->growth, &m->adjustment};
    for (int k = 0; m->run && k < COUNT_OF(grids); k++)
        m->run->backend->grid->close(m->run->stream, grids[k]);
}

enum status march_advance(struct march *m) {
    if (m->stops[(int64_t)m->at.stop] > m->at.t)
        return m->tolerance > 0 ? adaptive_advance(m) : fixed_advance(m);
    m->at.stop++;
    return OK;
}

enum status march_save(struct march *m) {
    if (m->saved.steps != m->at.steps)
        TRY(m->run->backend->download(m->run->stream, m->host, m->buffers.state, grid_state_bytes(&m->grid)));
    m->saved = m->at;
    return OK;
}

enum status march_measure(struct march *m, const void *values, const void *before,
                          struct field_measure *measures) {
    struct measure_args args = {.values = values, .before = before, .is_narrow = m->grid.is_narrow};
    return m->run->backend->grid->measure(m->run->stream, &m->grid, &args, measures);
}

enum status march_stage(struct march *m, const struct stage *stage, double length, const void *in,
                        void *out) {
    struct grid_step step = {stage, 1, length, {m->at.t, 0, (long long)m->at.steps}};
    struct grid_launch launch = grid_launch_for(&m->grid, &step, 0, 1, &m->buffers, in, out);
    m->at.evaluations++;
    return m->run->backend->grid->stage(m->run->stream, &m->grid, &launch);
}

enum status march_adjust(struct march *m, double time, double length, int64_t draw) {
    struct grid_step step = {&(struct stage){.slope.wide = 1}, 1, length, {time, 0, draw}};
    TRY(grid_step_take(m->run->backend->grid, m->run->stream, &m->adjustment, &step, &m->buffers));
    grid_step_accept(&step, &m->buffers, 1);
    return OK;
}

int march_most_negative(const struct march *m) {
    int found = -1;
    double least = 0;
    for (int field = 0; field < m->grid.slopes->outputs; field++) {
        const struct field_measure *measure = &m->measures[field];
        if (!march_traits(m, field).is_clipped || measure->min >= least * measure_magnitude(measure))
            continue;
        least = measure->min / measure_magnitude(measure);
        found = field;
    }
    return found;
}

void march_check_steady(struct march *m, double length) {
    m->is_steady = m->steady_tolerance > 0 && m->at.t >= m->steady_after;
    for (int field = 0; field < m->grid.slopes->outputs; field++)
        m->is_steady &= m->measures[field].change_max <= m->steady_tolerance * length;
}
