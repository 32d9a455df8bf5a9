/* Steps of one length. Where the chunks end depends on the clock, and nothing else depends on that. */
#include "src/stepping/march.h"

#include <float.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/clock.h"

/* Noise that the slopes leave out comes half before each step and half after it. */
static enum status kicked_steps_take(struct march *m, struct grid_step step, int64_t count) {
    struct run *run = m->run;
    for (; count > 0; count--, step.clock.taken++, step.clock.step++) {
        double start = step.clock.origin + (double)step.clock.taken * step.length;
        TRY(march_adjust(m, start, step.length / 2, 2 * step.clock.step));
        TRY(run->backend->grid->steps(run->stream, &m->grid, &step, &m->buffers, 1));
        TRY(march_adjust(m, start + step.length, step.length / 2, 2 * step.clock.step + 1));
    }
    return OK;
}

/* Takes up to `count` steps towards the next stop. If dt does not divide the way there, the last is shorter.
 */
static enum status steps_take(struct march *m, int64_t count, double *length) {
    struct march_position *at = &m->at;
    double stop = m->stops[(int64_t)at->stop], fitting = (stop - at->origin) / m->dt;
    double slack = 1e-9 + 4 * DBL_EPSILON * fmax(fabs(stop), fabs(at->origin)) / m->dt;
    bool divides = round(fitting) >= 1 && fabs(fitting - round(fitting)) <= slack;
    double whole = divides ? round(fitting) : floor(fitting);
    struct grid_step step = {
        m->stages, m->grid.stage_count, m->dt, {at->origin, (long long)at->taken, (long long)at->steps}};
    count = MIN(count, (int64_t)(whole - at->taken));
    if (count == 0) {
        count = 1;
        step.length = stop - at->t;
        step.clock = (struct grid_clock){at->t, 0, step.clock.step};
    }
    *length = step.length;
    method_stages(m->stepper, step.count, step.length, m->stages);
    TRY(m->has_kicks ? kicked_steps_take(m, step, count)
                     : m->run->backend->grid->steps(m->run->stream, &m->grid, &step, &m->buffers, count));
    at->steps += (double)count;
    at->evaluations += (double)(count * step.count);
    at->taken += (double)count;
    at->t = at->origin + at->taken * m->dt;
    at->last_dt = m->dt;
    if (at->taken < whole + !divides) return OK;
    at->t = at->origin = stop;
    at->taken = 0;
    at->stop++;
    return OK;
}

static bool is_finite(const struct march *m) {
    for (int field = 0; field < m->grid.slopes->outputs; field++)
        if (!isfinite(m->measures[field].sum)) return false;
    return true;
}

/* Goes back to the saved state, and on to step `steps`. */
static enum status replay(struct march *m, double steps) {
    m->run->backend->upload(m->run->stream, m->buffers.state, m->host, grid_state_bytes(&m->grid));
    for (m->at = m->saved; m->at.steps < steps;) {
        m->at.stop += m->stops[(int64_t)m->at.stop] == m->at.t;
        TRY(steps_take(m, MIN(m->chunk, (int64_t)(steps - m->at.steps)), &(double){0}));
        TRY(m->run->backend->wait(m->run->stream));
        if (run_is_over(m->run)) break;
    }
    return march_measure(m, m->buffers.state, NULL, m->measures);
}

/* Finds the first step that is not finite by bisection, so that watching for it costs a healthy run nothing.
 */
static enum status blow_up_locate(struct march *m, double good) {
    double bad = INFINITY;
    for (bool is_first = true;; is_first = false) {
        double middle = is_first ? good : floor((m->saved.steps + bad) / 2);
        if (is_finite(m)) {
            TRY(march_save(m));
        } else {
            bad = m->at.steps;
            m->failed_at = m->at.t;
            memcpy(m->trial, m->measures, sizeof *m->trial * (size_t)m->grid.slopes->outputs);
        }
        if (bad <= m->saved.steps + 1 || run_is_over(m->run)) break;
        TRY(replay(m, fmin(bad - 1, fmax(middle, m->saved.steps + 1))));
    }
    TRY(replay(m, m->saved.steps));
    /* Within a step's stages one field may have spoilt others. The culprit is likely the largest. */
    double largest = -1;
    for (int field = 0; field < m->grid.slopes->outputs; field++)
        if (!isfinite(m->trial[field].sum) && measure_magnitude(&m->measures[field]) > largest)
            largest = measure_magnitude(&m->measures[m->failed_field = field]);
    return ERR_DIVERGED;
}

/* The steps before the next one that is tested for a steady state. Tests thin out, to one in 1/16 of the run
 * so far. */
static int64_t steps_before_test(const struct march *m) {
    int64_t steps = (int64_t)m->at.steps, interval = 16;
    while (interval * 32 <= steps) interval *= 2;
    return interval - 1 - steps % interval;
}

/* Rounding is clipped. Anything more comes from a step that empties a cell faster than it can be emptied. */
static enum status negative_clip(struct march *m) {
    int field = march_most_negative(m);
    if (field < 0) return OK;
    if (m->measures[field].min < -(m->grid.is_narrow ? 1e-6 : 1e-9) * m->measures[field].max) {
        m->failure = FAILURE_NEGATIVE;
        m->failed_field = field;
        m->failed_at = m->at.t;
        return ERR_DIVERGED;
    }
    TRY(march_adjust(m, m->at.t, 0, 0));
    return march_measure(m, m->buffers.state, NULL, m->measures);
}

enum status fixed_advance(struct march *m) {
    double began = clock_now(), good = m->at.steps, stop = m->at.stop, length;
    int64_t stride = m->run->backend->grid->stride(&m->grid),
            free_steps = m->steady_tolerance > 0 ? steps_before_test(m) : INT64_MAX;
    m->chunk = MAX(m->chunk, stride);
    int64_t count = m->chunk / stride * stride;
    TRY(steps_take(m, MAX(1, MIN(count, free_steps)), &length));
    TRY(march_measure(m, m->buffers.state, free_steps == 0 ? m->buffers.next : NULL, m->measures));
    if (!is_finite(m)) return blow_up_locate(m, good);
    if (free_steps == 0 && length == m->dt) march_check_steady(m, length);
    if (m->at.steps - good == (double)count) m->chunk = chunk_after(count, clock_now() - began);
    return m->at.stop > stop || m->is_steady ? negative_clip(m) : OK;
}
