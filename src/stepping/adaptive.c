/* Steps whose length follows from an estimate of their error, and the choice between rk45 and rkc. */
#include "src/stepping/march.h"

#include <float.h>
#include <string.h>

#include "src/base/clock.h"

enum { RADIUS_STEPS = 25, TRIAL_STEPS = 20, STEPS_MIN = 100, FORCED_STEPS_MAX = 100 };

/* Rounding grows with the square of the number of stages. */
static int rkc_stages_max(const struct march *m) {
    return (int)fmin(STAGES_MAX, fmax(4, sqrt(m->tolerance / march_epsilon(m))));
}

/* Once rk45 is held back by stability, rkc gets a trial, and stays for as long as it costs less than rk45
 * would at best. Each trial that it loses doubles the wait for the next. */
static void method_review(struct march *m) {
    struct stiffness *stiffness = &m->stiffness;
    double reach = m->at.dt * stiffness->radius, boundary = schemes[STEPPER_RK45].boundary;
    if (m->at.steps < stiffness->next_change) return;
    if (!m->at.is_stabilised && reach > 0.75 * boundary) {
        m->at.is_stabilised = true;
        stiffness->next_change = m->at.steps + TRIAL_STEPS;
    } else if (m->at.is_stabilised &&
               (rkc_stages_for(reach) + 1) / reach > (schemes[STEPPER_RK45].stages + 1) / (0.8 * boundary)) {
        m->at.is_stabilised = false;
        stiffness->patience = fmin(1000, fmax(TRIAL_STEPS, 2 * stiffness->patience));
        stiffness->next_change = m->at.steps + stiffness->patience;
    }
}

static enum status step_try(struct march *m, enum stepper stepper, double length, double *ratio) {
    int count =
        stepper == STEPPER_RKC ? rkc_stages_for(length * m->stiffness.radius) : schemes[stepper].stages;
    method_stages(stepper, count, length, m->stages);
    method_add_estimate(stepper, count, length, m->stages);
    const void *in = m->buffers.state;
    for (int k = 0; k <= count; k++) {
        void *out = grid_stage_target(&m->buffers, k, count);
        TRY(march_stage(m, &m->stages[k], length, in, out));
        TRY(run_poll(m->run));
        in = out;
    }
    return error_judge(m, stepper, length, ratio);
}

/* A very long step could pass over a pulse without seeing it, and one of rkc would barely bring the fields
 * closer to a steady state. A run that ends there may last far less than its span. */
static double length_max(const struct march *m) {
    double length = m->span / STEPS_MIN, elapsed = m->span - (m->stops[m->stop_count - 1] - m->at.t);
    if (m->steady_tolerance > 0 && m->at.steps > 0)
        length = fmin(length, fmax(2 * elapsed / STEPS_MIN, m->at.last_dt));
    if (m->pulses.length_max > 0) length = fmin(length, m->pulses.length_max);
    return m->dt > 0 ? fmin(length, m->dt) : length;
}

/* Some weights of rk45 are negative, so at any length it may take the root of a value just below 0. */
static void trial_reject(struct march *m, enum stepper stepper, bool is_spoilt) {
    m->at.rejected++;
    if (stepper == STEPPER_RKC && m->at.steps > m->stiffness.measured_at)
        m->stiffness.measured_at = -RADIUS_STEPS;
    if (!is_spoilt || ++m->spoilt_trials < 2 || m->stepper != STEPPER_AUTO) return;
    m->at.is_stabilised = true;
    m->stiffness.next_change = m->at.steps + fmax(TRIAL_STEPS, m->stiffness.patience);
}

/* Noise that the slopes leave out comes half before a step and half after it, which is Strang's splitting.
 * What a rejected trial was given stays, and counts towards the next. */
static enum status kick_until(struct march *m, double time, int half) {
    if (!m->has_kicks || time <= m->kicked_until) return OK;
    TRY(march_adjust(m, m->at.t, time - m->kicked_until, 2 * (int64_t)(m->at.steps + m->at.rejected) - half));
    m->kicked_until = time;
    m->saved.steps = -1;
    return OK;
}

/* The estimate of error does not see the kicks. So the next step is kept short beside the time in which a
 * population multiplies, and short enough that a kick moves no cell by much of its field's range. */
static enum status kick_finish(struct march *m, double length) {
    const double folds_max = 0.03, share_max = 0.2;
    if (m->growth_program) TRY(march_measure(m, march_extra(m, EXTRA_FIRST_SLOPE), NULL, m->trial));
    TRY(m->at.t > m->kicked_until ? kick_until(m, m->at.t, 1) : march_adjust(m, m->at.t, 0, 0));
    TRY(march_measure(m, m->buffers.state, m->buffers.next, m->measures));
    for (int field = 0; field < m->grid.slopes->outputs; field++) {
        double share = m->measures[field].change_max / m->scales[field].peak;
        if (share > share_max / 2) m->at.dt = fmin(m->at.dt, length * fmax(0.5, pow(share_max / share, 2)));
        if (m->growth_program && m->trial[field].max > 0 && m->scales[field].now > 0)
            m->at.dt = fmin(m->at.dt, folds_max / m->trial[field].max);
    }
    return OK;
}

static enum status step_accept(struct march *m, double end) {
    struct march_position *at = &m->at;
    double length = end - at->t;
    grid_step_accept(&(struct grid_step){0}, &m->buffers, 1);
    memcpy(m->measures, m->trial, sizeof *m->trial * (size_t)m->grid.slopes->outputs);
    m->last_length = length;
    at->steps++;
    at->t = end;
    at->stop += end == m->stops[(int64_t)at->stop];
    if (length >= at->last_dt / 4) march_check_steady(m, length);
    TRY(scales_update(m));
    if (m->has_kicks) return kick_finish(m, length);
    if (march_most_negative(m) < 0) return OK;
    TRY(march_adjust(m, end, 0, 0));
    return march_measure(m, m->buffers.state, NULL, m->measures);
}

static enum status attempt(struct march *m) {
    struct march_position *at = &m->at;
    struct stiffness *stiffness = &m->stiffness;
    bool may_stabilise = m->stepper == STEPPER_AUTO || m->stepper == STEPPER_RKC;
    if (may_stabilise &&
        (stiffness->direction_size == 0 || at->steps >= stiffness->measured_at + RADIUS_STEPS))
        TRY(radius_estimate(m));
    if (m->stepper == STEPPER_AUTO) method_review(m);
    enum stepper stepper = m->stepper != STEPPER_AUTO ? m->stepper
                           : at->is_stabilised        ? STEPPER_RKC
                                                      : STEPPER_RK45;
    at->dt = fmin(at->dt, length_max(m));
    if (stepper == STEPPER_RKC) at->dt = fmin(at->dt, rkc_reach_of(rkc_stages_max(m)) / stiffness->radius);
    double stop = m->stops[(int64_t)at->stop], way = stop - at->t,
           shortest = fmax(4 * DBL_EPSILON * fabs(at->t), 1e-30 * m->span);
    bool is_shortest = at->dt <= shortest;
    at->dt = fmax(at->dt, shortest);
    bool is_near = way <= at->dt * (1 + 1e-9) || way < 2 * shortest;
    /* The length is one that t can hold exactly, and leaves no sliver before the stop. */
    double end = landmark_approach(m, is_near ? stop : at->t + fmin(at->dt, way / 2)), length = end - at->t;
    double ratio;
    TRY(kick_until(m, at->t + length / 2, 0));
    TRY(step_try(m, stepper, length, &ratio));
    double factor = fmin(5, fmax(0.1, 0.85 * pow(ratio, -1.0 / schemes[stepper].error_order)));
    /* The shortest step that t can hold is taken whatever its error, since it may only be crossing a switch.
     * While that error keeps falling, a field is on its way up from 0, and longer steps will follow. */
    m->forced_steps = is_shortest ? m->forced_steps + !(ratio < at->last_ratio) : 0;
    if (is_shortest && (isinf(ratio) || m->forced_steps > FORCED_STEPS_MAX)) {
        m->failed_at = at->t;
        return ERR_DIVERGED;
    }
    m->was_rejected = ratio > 1 && !is_shortest;
    if (m->was_rejected) {
        trial_reject(m, stepper, isinf(ratio));
        at->dt = length * factor;
        return OK;
    }
    m->spoilt_trials = 0;
    at->last_dt = at->dt;
    /* An error that is rising would get the next step rejected, so its trend counts too. */
    if (at->last_ratio > 0)
        factor *= fmax(0.5, fmin(1, pow(at->last_ratio / ratio, 0.5 / schemes[stepper].error_order)));
    at->last_ratio = ratio;
    at->dt = factor > 1 ? fmax(at->dt, length * factor) : length * factor;
    return step_accept(m, end);
}

enum status adaptive_advance(struct march *m) {
    if (m->at.dt == 0)
        m->at.dt = fmax(fmin((m->has_kicks ? 1e-9 : 1e-3) * m->span, 0.1 / m->rate),
                        fmax(1e-12 * m->span, 1e3 * DBL_EPSILON * fabs(m->at.t)));
    double until = clock_now() + CHUNK_SECONDS, stop = m->at.stop;
    do {
        TRY(attempt(m));
    } while (m->at.stop == stop && !m->is_steady && clock_now() < until);
    return OK;
}
