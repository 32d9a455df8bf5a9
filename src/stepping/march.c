#include "src/stepping/march.h"

int march_plan(struct march *m) {
    bool is_fixed = m->tolerance == 0;
    m->grid.stage_count = is_fixed ? schemes[m->stepper].stages : 0;
    m->grid.extras = is_fixed                                                   ? schemes[m->stepper].extras
                     : m->stepper == STEPPER_AUTO || m->stepper == STEPPER_RK45 ? EXTRAS_MAX
                                                                                : EXTRA_DIRECTION + 1;
    m->grid.may_block &= is_fixed;
    m->grid.steps_left = is_fixed ? (m->stops[m->stop_count - 1] - m->at.t) / m->dt : 0;
    return 2 + (m->grid.stage_count != 1) + m->grid.extras;
}

enum status march_open(struct march *m) {
    struct run *run = m->run;
    size_t bytes = (size_t)grid_state_bytes(&m->grid);
    TRY(ALLOC(run->host, m->measures, m->grid.slopes->outputs));
    TRY(ALLOC(run->host, m->trial, m->grid.slopes->outputs));
    TRY(ALLOC(run->host, m->uniforms, 2 * (int64_t)m->grid.slopes->length));
    TRY(ALLOC(run->host, m->uses, m->grid.slopes->length));
    TRY(arena_alloc(run->device, 1, bytes, &m->buffers.state));
    TRY(arena_alloc(run->device, 1, bytes, &m->buffers.next));
    if (m->grid.stage_count != 1) TRY(arena_alloc(run->device, 1, bytes, &m->buffers.spare));
    if (m->grid.extras) TRY(arena_alloc(run->device, m->grid.extras, bytes, &m->buffers.extras));
    run->backend->upload(run->stream, m->buffers.state, m->host, (int64_t)bytes);
    m->saved = m->at;
    TRY(march_measure(m, m->buffers.state, NULL, NULL, m->measures));
    run_enter(run, STAGE_SETUP);
    return run->backend->grid->open(run->stream, run->device, &m->grid);
}

void march_close(struct march *m) {
    if (m->run) m->run->backend->grid->close(m->run->stream, &m->grid);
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

enum status march_measure(struct march *m, const void *values, const void *before, const void *error,
                          struct field_measure *measures) {
    return m->run->backend->grid->measure(
        m->run->stream, &m->grid, &(struct measure_args){values, before, error, m->grid.is_narrow}, measures);
}

enum status march_stage(struct march *m, const struct stage *stage, double length, const void *in,
                        void *out) {
    struct grid_step step = {stage, 1, length, {m->at.t, 0, (long long)m->at.steps}};
    struct grid_launch launch = grid_launch_for(&m->grid, &step, 0, 1, &m->buffers, in, out);
    m->at.evaluations++;
    return m->run->backend->grid->stage(m->run->stream, &m->grid, &launch);
}

void march_check_steady(struct march *m, double length) {
    m->is_steady = m->steady_tolerance > 0;
    for (int field = 0; field < m->grid.slopes->outputs; field++)
        m->is_steady &= m->measures[field].change_max <= m->steady_tolerance * length;
}
