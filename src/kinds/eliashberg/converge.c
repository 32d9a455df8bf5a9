#include "src/kinds/eliashberg/converge.h"

#include <stdio.h>

#include "src/base/json.h"
#include "src/base/parallel.h"
#include "src/kinds/eliashberg/eliashberg.h"
#include "src/linalg/anderson.h"
#include "src/linalg/arnoldi.h"

/* Mixing starts again from the best state, with less of a step, when the change has grown by SETBACK or has
 * not fallen for PATIENCE steps. */
enum {
    Z_CHI_WARM_UP = 12,
    GAP_WARM_UP = 1,
    SETBACK = 1000,
    PATIENCE = 40,
    ROUNDING_PATIENCE = 4,
    PIECE_VALUES = 1 << 13
};
/* In BCS theory the gap shifts the eigenvalue as if (πT)² became (πT)² + Δ² / GAP_SCALE. */
#define GAP_SCALE 0.4

struct seeker {
    bool is_done, has_failed;
    struct anderson mixer;
    double *best, *residual, least_change, damping;
    int64_t since_best, warm_up;
    double normal_width, gain, aim; /* of a gap */
    struct arnoldi eigen;
};

/* A search in which every member that is not done hands the device a state, and then takes the result. */
struct lockstep {
    const struct search *search;
    struct seeker *seekers;
    bool has_gap;
    void (*take)(const struct lockstep *lockstep, int member);
    void (*put)(const struct lockstep *lockstep, int member);
};

/* One member's view of it. */
struct turn {
    const struct search *search;
    struct seeker *seeker;
    struct solution *solution;
    struct state_layout at;
    double *in, *out;
};

static struct turn turn_of(const struct lockstep *lockstep, int member) {
    const struct batch *batch = lockstep->search->batch;
    struct solution *solution = lockstep->search->solutions[member];
    return (struct turn){lockstep->search,
                         &lockstep->seekers[member],
                         solution,
                         state_layout_of(&batch->args, solution->eq.frequencies),
                         batch->in + member * batch->args.stride,
                         batch->out + member * batch->args.stride};
}

static void members_take(void *context, int64_t begin, int64_t end) {
    const struct lockstep *lockstep = context;
    for (int member = (int)begin; member < end; member++) {
        if (lockstep->seekers[member].is_done) continue;
        lockstep->search->solutions[member]->iterations++;
        lockstep->take(lockstep, member);
        if (!lockstep->seekers[member].is_done) lockstep->put(lockstep, member);
    }
}

static enum status failure_explain(const struct search *search, const struct solution *solution,
                                   bool has_failed) {
    char where[64] = "";
    if (search->batch->args.model != MODEL_Z_CHI)
        snprintf(where, sizeof where, " at %.6g K", solution->eq.temperature / KELVIN_MEV);
    if (has_failed)
        return fail(search->task->run.err, ERR_DIVERGED,
                    "the iteration%s gives values that are not finite; check the scale of the inputs", where);
    return fail(search->task->run.err, ERR_NOT_CONVERGED,
                "after %lld iterations%s the change is still %.3g, and the tolerance is %.3g; raise "
                "max_iterations or tolerance",
                (long long)solution->iterations, where, solution->change, search->tolerance);
}

static enum status lockstep_run(struct lockstep *lockstep) {
    const struct search *search = lockstep->search;
    const struct eliashberg_args *k = &search->batch->args;
    for (int member = 0; member < k->members; member++)
        if (!lockstep->seekers[member].is_done) lockstep->put(lockstep, member);
    for (;;) {
        const struct solution *open = NULL;
        for (int member = 0; member < k->members; member++) {
            const struct seeker *seeker = &lockstep->seekers[member];
            if (seeker->is_done && !seeker->has_failed) continue;
            open = search->solutions[member];
            if (seeker->has_failed || open->iterations >= search->max_iterations)
                return failure_explain(search, open, seeker->has_failed);
        }
        if (!open) return OK;
        if (search->reports && open->iterations)
            search->task->report(search->task,
                                 json_pack("{sI so}", "iterations", (json_int_t)open->iterations, "change",
                                           json_from_double(open->change)));
        TRY(batch_apply(search->batch));
        parallel_for(k->members, 1 + PIECE_VALUES / k->stride, members_take, lockstep);
    }
}

static enum status seekers_make(struct arena *arena, struct lockstep *lockstep) {
    int members = lockstep->search->batch->args.members;
    TRY(ALLOC(arena, lockstep->seekers, members));
    memset(lockstep->seekers, 0, sizeof *lockstep->seekers * (size_t)members);
    return OK;
}

static void values_copy(double *to, const double *from, int64_t count) {
    memcpy(to, from, sizeof *to * (size_t)count);
}

static void values_scale(double *values, int32_t first, int32_t end, double factor) {
    for (int32_t i = first; i < end; i++) values[i] *= factor;
}

double pairing_at(const struct solution *solution, const double *state, struct state_layout at, int32_t n) {
    if (at.field == at.end) return state[at.phi + n];
    const double *near = state + at.field + solution->fermi_point;
    return state[at.phi + n] + near[0] + solution->fermi_fraction * (near[1] - near[0]);
}

/* ---- Fixed points. */

/* NaN if a value is not finite. */
static double part_change(const double *in, const double *out, int32_t first, int32_t end,
                          double least_size) {
    double change = 0, size = least_size, sum = 0;
#pragma omp simd reduction(max : change, size) reduction(+ : sum)
    for (int32_t i = first; i < end; i++)
        change = larger(change, fabs(out[i] - in[i])), size = larger(size, fabs(out[i])),
        sum += out[i] - in[i];
    return !isfinite(sum) ? (double)NAN : change > 0 ? change / larger(size, change) : 0;
}

/* A shift in energy may be 0 by symmetry, so it is also measured against a typical energy. */
static double energy_scale(const struct search *search, const struct equations *eq) {
    return search->batch->args.model == MODEL_Z_CHI
               ? 1e-6 * eq->temperature
               : matsubara(eq->temperature, 0) + search->phonon_energy / 10;
}

double state_change(const struct search *search, const struct equations *eq, bool has_gap, const double *in,
                    const double *out) {
    struct state_layout at = state_layout_of(&search->batch->args, eq->frequencies);
    bool is_z_chi = search->batch->args.model == MODEL_Z_CHI;
    double z = part_change(in, out, 0, at.chi, 0),
           shift = part_change(in, out, at.chi, is_z_chi ? at.end : at.level, energy_scale(search, eq)),
           gap = has_gap ? part_change(in, out, at.phi, at.end, 0) : 0;
    return isnan(z + shift + gap) ? (double)NAN : fmax(z, fmax(shift, gap));
}

/* Zero always solves the gap equation, and near Tc a plain iteration barely feels the size of the gap. So the
 * mixer works on the gap's shape, with P = 1 at the first frequency, and on a level, log(1 + P² / a typical
 * (wZ)²), with which the eigenvalue falls almost linearly. */
static double gap_size(const struct turn *t) {
    return t->seeker->normal_width * sqrt(GAP_SCALE * expm1(t->solution->state[t->at.level]));
}

static void state_put(const struct lockstep *lockstep, int member) {
    struct turn t = turn_of(lockstep, member);
    values_copy(t.in, t.solution->state, t.at.end);
    if (!lockstep->has_gap) return;
    /* At this size, the sources of phi are as large as those of Z. */
    double size = gap_size(&t), scale = hypot(size, t.seeker->normal_width);
    values_scale(t.in, t.at.phi, t.at.end, scale);
    t.in[t.at.level] = (size / scale) * (size / scale);
}

static void gap_residual(const struct turn *t) {
    double scale = pairing_at(t->solution, t->in, t->at, 0),
           growth = pairing_at(t->solution, t->out, t->at, 0) / scale;
    for (int32_t i = t->at.phi; i < t->at.end; i++)
        t->seeker->residual[i] = (t->out[i] - growth * t->in[i]) / (scale * fmax(growth, 0.5));
    t->seeker->residual[t->at.level] = t->seeker->gain * (growth - 1);
}

static void state_mix(const struct turn *t, bool has_gap) {
    struct seeker *s = t->seeker;
    double *state = t->solution->state, level = has_gap ? state[t->at.level] : 0;
    for (int64_t i = 0; i < s->mixer.length; i++) s->residual[i] = t->out[i] - t->in[i];
    if (t->at.level > t->at.potential) s->residual[t->at.potential] *= t->solution->potential_gain;
    if (has_gap) gap_residual(t);
    if (s->warm_up-- > 0) s->mixer.taken = 0;
    anderson_step(&s->mixer, state, s->residual, s->damping);
    if (has_gap) state[t->at.level] = fmin(fmax(state[t->at.level], level / 8), level + 4);
}

static void state_take(const struct lockstep *lockstep, int member) {
    struct turn t = turn_of(lockstep, member);
    struct seeker *s = t.seeker;
    double change = state_change(t.search, &t.solution->eq, lockstep->has_gap, t.in, t.out);
    /* Some states with Z < 0 solve the equations too, and far outside the band nothing seems to change. */
    if (!(t.in[0] > 0) ||
        (t.at.level > t.at.potential && fabs(t.in[t.at.potential]) > t.solution->widest_shift))
        change = NAN;
    s->since_best++;
    if (change < s->least_change) {
        t.solution->change = s->least_change = change;
        s->since_best = 0;
        values_copy(s->best, t.solution->state, s->mixer.length);
    }
    s->has_failed = isinf(s->least_change);
    s->is_done = s->has_failed || s->least_change <= s->aim ||
                 (s->least_change <= t.search->tolerance && s->since_best >= ROUNDING_PATIENCE);
    if (!s->is_done && change <= SETBACK * s->least_change && s->since_best < PATIENCE) {
        state_mix(&t, lockstep->has_gap);
        return;
    }
    values_copy(t.solution->state, s->best, s->mixer.length);
    s->damping = s->damping < 0.02 ? 0.6 : s->damping / 2;
    s->warm_up = PATIENCE / 2;
    s->since_best = -s->warm_up;
}

/* Low frequencies matter most, and each part of the state counts about as much as another. */
static void weights_fill(const struct turn *t) {
    double *weights = t->seeker->mixer.weights, energy = energy_scale(t->search, &t->solution->eq);
    bool is_z_chi = t->search->batch->args.model == MODEL_Z_CHI;
    if (is_z_chi) energy = t->search->phonon_energy;
    for (int32_t i = 0; i < t->seeker->mixer.length; i++)
        weights[i] = i < t->at.chi         ? 1 / sqrt(i + 1)
                     : i < t->at.potential ? 0.1 / (energy * sqrt(i - t->at.chi + 1))
                     : i < t->at.level     ? 0.1 / energy
                     : i < t->at.phi       ? 1 / t->seeker->gain
                     : i < t->at.field     ? 1 / sqrt(i - t->at.phi + 1)
                                           : 1 / ((is_z_chi ? energy : 1) * sqrt(t->at.end - t->at.field));
}

static void gap_start(const struct turn *t) {
    struct seeker *s = t->seeker;
    double temperature = t->solution->eq.temperature, excess = t->solution->eigenvalue - 1;
    s->is_done = !(excess > 0);
    s->normal_width = matsubara(temperature, 0) * t->solution->state[0];
    s->gain = 2 * log(M_E + t->search->phonon_energy / temperature) / t->solution->eigenvalue;
    /* The gap's error is the change over the excess. */
    s->aim *= fmin(1, excess);
    t->solution->state[t->at.level] = s->is_done ? 0 : s->gain * excess;
}

static enum status fixed_points_find(const struct search *search, bool has_gap) {
    SCRATCH(scratch, search->task->run.host);
    struct lockstep lockstep = {search, NULL, has_gap, state_take, state_put};
    struct eliashberg_args *k = &search->batch->args;
    bool is_z_chi = k->model == MODEL_Z_CHI;
    k->is_linear = false;
    TRY(seekers_make(&scratch, &lockstep));
    for (int member = 0; member < k->members; member++) {
        struct turn t = turn_of(&lockstep, member);
        struct seeker *s = t.seeker;
        int64_t length = has_gap || is_z_chi ? t.at.end : t.at.level;
        s->least_change = INFINITY, s->aim = search->tolerance;
        s->damping = has_gap || is_z_chi ? 0.5 : 1;
        s->warm_up = is_z_chi ? Z_CHI_WARM_UP : has_gap ? GAP_WARM_UP : 0;
        if (has_gap) gap_start(&t);
        if (s->is_done) continue;
        TRY(anderson_open(&s->mixer, &scratch, length));
        TRY(ALLOC(&scratch, s->best, 2 * length));
        s->residual = s->best + length;
        values_copy(s->best, t.solution->state, length);
        weights_fill(&t);
    }
    TRY(lockstep_run(&lockstep));
    for (int member = 0; has_gap && member < k->members; member++) {
        struct turn t = turn_of(&lockstep, member);
        double size = gap_size(&t);
        for (int32_t i = t.at.phi; i < t.at.end; i++)
            t.solution->state[i] = size > 0 ? size * t.solution->state[i] : 0;
    }
    return OK;
}

enum status normal_states_find(const struct search *search) {
    return fixed_points_find(search, false);
}

enum status gaps_find(const struct search *search) {
    return fixed_points_find(search, true);
}

/* ---- Eigenvalues. */

static void operand_put(const struct lockstep *lockstep, int member) {
    struct turn t = turn_of(lockstep, member);
    values_copy(t.in + t.at.phi, arnoldi_operand(&t.seeker->eigen), t.at.end - t.at.phi);
}

static void product_take(const struct lockstep *lockstep, int member) {
    struct turn t = turn_of(lockstep, member);
    struct arnoldi *eigen = &t.seeker->eigen;
    t.seeker->is_done = arnoldi_step(eigen, t.out + t.at.phi, t.search->tolerance / 10);
    t.seeker->has_failed = isnan(eigen->value);
    t.solution->eigenvalue = eigen->value, t.solution->change = eigen->residual;
    double first = pairing_at(t.solution, t.solution->state, t.at, 0);
    if (t.seeker->is_done && first != 0) values_scale(t.solution->state, t.at.phi, t.at.end, 1 / first);
}

enum status eigenvalues_find(const struct search *search) {
    SCRATCH(scratch, search->task->run.host);
    struct lockstep lockstep = {search, NULL, false, product_take, operand_put};
    search->batch->args.is_linear = true;
    TRY(seekers_make(&scratch, &lockstep));
    for (int member = 0; member < search->batch->args.members; member++) {
        struct turn t = turn_of(&lockstep, member);
        double *state = t.solution->state;
        values_copy(t.in, state, t.at.phi);
        for (int32_t n = 0; n < t.solution->eq.frequencies; n++) {
            double ratio = matsubara(t.solution->eq.temperature, n) / search->phonon_energy;
            state[t.at.phi + n] = 1 / (1 + ratio * ratio);
        }
        TRY(arnoldi_open(&t.seeker->eigen, &scratch, state + t.at.phi, t.at.end - t.at.phi));
    }
    return lockstep_run(&lockstep);
}
