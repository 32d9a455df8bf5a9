/* A fixed step is checked at the start and at the end: an unstable one can leave nonsense long before it
 * overflows. */
#include "src/kinds/reaction_diffusion/simulation.h"

#include "src/kinds/reaction_diffusion/amplification.h"

/* A run fails if the steps alone could double something in its course. `auto` avoids any such growth, however
 * slow, so that a run in several parts takes the same method as the whole. */
#define GROWTH_REFUSED M_LN2

/* Rounded down, so that the figure in the message is itself stable. */
static double limit_shown(double limit) {
    double unit = pow(10, floor(log10(limit)) - 4);
    return floor(limit / unit * (1 + 1e-12)) * unit;
}

static enum status decay_check(struct simulation *s, struct decay *decay) {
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

enum status stability_check(struct simulation *s, struct decay *decay, bool *needs_rk4) {
    const struct march *march = &s->march;
    *needs_rk4 = false;
    TRY(decay_check(s, decay));
    if (march->tolerance > 0 || march->span == 0) return OK;
    struct fixed_steps steps = {march->stepper, fmin(march->dt, march->span), s->params->t_start,
                                march->span};
    struct spurious_growth growth;
    TRY(spurious_growth_find(&s->landscape, march->host, steps, &growth));
    bool is_euler = march->stepper == STEPPER_EULER;
    *needs_rk4 = is_euler && s->params->stepper == STEPPER_AUTO && growth.suspected > 0;
    if (*needs_rk4 || growth.certain * march->span <= GROWTH_REFUSED) return OK;
    bool is_rk4 = march->stepper == STEPPER_RK4;
    error_set(s->model.err, ERR_DIVERGED, is_rk4 ? "dt" : "stepper",
              "%s with a step of %g doubles a wave or an oscillation in a time of %.3g, and the "
              "equations "
              "have no such growth; %s",
              stepper_names[march->stepper], march->dt, M_LN2 / growth.certain,
              is_rk4 ? "lower dt, or leave it out" : "use rk4, lower dt, or leave both out");
    return ERR_DIVERGED;
}
