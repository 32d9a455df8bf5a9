/* Tc is where the eigenvalue is 1. It falls almost linearly with log T, but jumps a little wherever a
 * frequency leaves the sum, so secant steps are kept inside a bracket. */
#include "src/kinds/eliashberg/modes.h"

#define USUAL_SLOPE (-0.35)
#define LONGEST_STEP 1.4
#define ROUNDING 1e-15
#define JUMP_MAX 0.02
enum { ROUNDS_MAX = 200 };

/* In log T. */
struct bracket {
    double cold, hot; /* infinite until found */
    double last, last_excess, steps[2];
};

/* Gives the next log T, or NaN at the end. */
static double bracket_narrow(struct bracket *b, double now, double excess, double tolerance) {
    *(excess > 0 ? &b->cold : &b->hot) = now;
    double slope = isnan(b->last) ? USUAL_SLOPE : (excess - b->last_excess) / (now - b->last);
    /* At strong coupling the slope is as small as 1 / lambda, so a small excess alone says little. */
    bool is_near = !isnan(b->last) && fabs(excess) <= fmax(ROUNDING, tolerance * fmin(1, -10 * slope));
    if (is_near || excess == 0 || b->hot - b->cold <= tolerance) return NAN;
    double step =
        slope < 0 ? fmax(-LONGEST_STEP, fmin(LONGEST_STEP, -excess / slope)) : copysign(LONGEST_STEP, excess);
    if (isfinite(b->hot - b->cold) &&
        !(now + step > b->cold && now + step < b->hot && fabs(step) < b->steps[1] / 2))
        step = (b->cold + b->hot) / 2 - now;
    b->last = now, b->last_excess = excess;
    b->steps[1] = b->steps[0], b->steps[0] = fabs(step);
    return now + step;
}

/* The eigenvalue may cross 1 in a jump, which only bisection would find. So a bracket that holds one jump is
 * tried on each side of it. */
static double jump_probe(const struct material *m, const struct bracket *b, double next, double tolerance) {
    if (isnan(next) || !isfinite(b->hot - b->cold)) return next;
    double fewer = frequencies_at(m, exp(b->hot));
    if (frequencies_at(m, exp(b->cold)) != fewer + 1) return next;
    double jump = log(m->cutoff / (2 * M_PI * (fewer + 0.5))), gap = tolerance / 3;
    return b->hot > jump + 1.1 * gap && (next > jump || b->cold >= jump - 1.1 * gap) ? jump + gap
                                                                                     : jump - gap;
}

/* Returns whether the trial has another temperature to try. */
static bool trial_move(const struct material *m, struct trial *trial, struct bracket *bracket,
                       double lowest) {
    double tolerance = fmax(1e-13, m->params->tolerance);
    double next = bracket_narrow(bracket, log(trial->temperature), trial->solution.eigenvalue - 1, tolerance);
    next = jump_probe(m, bracket, next, tolerance);
    trial->is_superconducting = isnan(next) || isfinite(bracket->cold);
    if (isnan(next) || (!trial->is_superconducting && trial->temperature <= lowest)) return false;
    trial->temperature = fmax(lowest, exp(next));
    return true;
}

enum status critical_temperatures_find(const struct material *m, struct trial *trials, int count,
                                       double lowest) {
    struct run *run = &m->task->run;
    SCRATCH(scratch, run->host);
    struct bracket *brackets;
    struct trial **open;
    TRY(ALLOC(&scratch, brackets, count));
    TRY(arena_alloc(&scratch, count, sizeof(struct trial *), (void **)&open));
    const struct spectrum *s = &m->spectrum;
    for (int k = 0; k < count; k++) {
        /* The formula wants mu* at the phonons. */
        double given_at =
            m->params->mu_star_frequency_mev > 0 ? m->params->mu_star_frequency_mev : fmax(m->cutoff, s->top);
        double mu_star = m->band.coulomb ? 0.1
                                         : trials[k].mu_star /
                                               (1 + trials[k].mu_star * log(fmax(1, given_at / s->omega_2)));
        trials[k].temperature = fmax(lowest, fmax(tc_allen_dynes(s, mu_star), s->omega_log / 300));
        brackets[k] = (struct bracket){-(double)INFINITY, INFINITY, NAN, NAN, {INFINITY, INFINITY}};
        open[k] = &trials[k];
    }
    for (int round = 0, left = count; left > 0; round++) {
        if (round == ROUNDS_MAX || open[0]->temperature > TEMPERATURE_MAX_K * KELVIN_MEV)
            return fail(run->err, ERR_NOT_CONVERGED,
                        "the eigenvalue does not cross 1: it is %.6g near %.6g K",
                        open[0]->solution.eigenvalue, open[0]->temperature / KELVIN_MEV);
        TRY(trials_solve(m, open, left, false));
        int kept = 0;
        for (int k = 0; k < left; k++)
            if (trial_move(m, open[k], &brackets[open[k] - trials], lowest)) open[kept++] = open[k];
        left = kept;
        m->task->report(m->task, json_pack("{sf sf}", "fraction", 1 - (double)left / count, "temperature_k",
                                           open[0]->temperature / KELVIN_MEV));
    }
    for (const struct trial *trial = trials; trial < trials + count; trial++)
        if (trial->is_superconducting &&
            fabs(trial->solution.eigenvalue - 1) > JUMP_MAX + 1.0 / trial->solution.eq.frequencies)
            return fail(run->err, ERR_NOT_CONVERGED,
                        "the eigenvalue jumps past 1 at %.6g K, so the normal state has several solutions; "
                        "check the Fermi energy",
                        trial->temperature / KELVIN_MEV);
    return OK;
}
