#include "src/kinds/reaction_diffusion/amplification.h"

#include <complex.h>
#include <lapacke.h>
#include <string.h>
#include <sys/param.h>

#include "src/kinds/reaction_diffusion/growth.h"
#include "src/stepping/methods.h"

enum {
    USUAL_FIELDS = 16, /* of a larger model, the first few members of each group stand for the rest */
    SIZE_LIMIT = 64,
    VOTING_CELLS = 8,
    SAMPLES_MAX = 256,
    SAMPLED_TIMES = 32,
    SAMPLING_WORK = 200000,
    GRAPH_TERMS_MAX = 500000
};

/* The Jacobian of some of the fields, as a stencil. */
struct jacobian {
    const struct landscape *land;
    const void *state;
    struct fixed_steps steps;
    int size, fields[SIZE_LIMIT];
    bool is_fed[SIZE_LIMIT];
    struct entry {
        int row, column;
        struct offset offset;
    } * entries;
    int32_t entry_count;
    bool varies_in_time, varies_with_state;
    struct program program; /* whose outputs are the entries, and then the slopes */

    double *values, *outputs; /* of the program, in the cell that is frozen */
    double time;
    double own[SIZE_LIMIT]; /* that cell's fields */
    double complex *symbol;
};

static void fields_choose(struct jacobian *j, int *place_of) {
    const struct model *m = j->land->model;
    int wanted = MIN(m->field_count, MIN(SIZE_LIMIT, MAX(USUAL_FIELDS, m->group_count)));
    memset(place_of, -1, sizeof *place_of * (size_t)m->field_count);
    for (int member = 0; j->size < wanted; member++) {
        for (const struct symbol *group = m->groups; group < m->groups + m->group_count; group++) {
            if (member >= group->count || j->size == wanted) continue;
            place_of[group->which + member] = j->size;
            j->fields[j->size++] = group->which + member;
        }
    }
}

static enum status jacobian_build(struct jacobian *j, struct arena *arena) {
    struct model *m = j->land->model;
    struct graph *g = &m->graph;
    struct gradient gradients[SIZE_LIMIT] = {0};
    int *place_of;
    int32_t room = 0;
    term *roots;
    TRY(ALLOC(arena, place_of, m->field_count));
    fields_choose(j, place_of);
    for (int row = 0; row < j->size && g->count < GRAPH_TERMS_MAX; row++) {
        TRY(graph_gradient(g, m->slopes[j->fields[row]], arena, &gradients[row]));
        j->is_fed[row] = field_is_fed(j->land, j->fields[row]);
        room += gradients[row].count;
    }
    TRY(ALLOC(arena, j->entries, room));
    TRY(ALLOC(arena, roots, room + j->size));

    for (int row = 0; row < j->size; row++) {
        for (int32_t k = 0; k < gradients[row].count; k++) {
            struct partial partial = gradients[row].partials[k];
            const struct instruction *leaf = &g->terms[partial.leaf];
            if (place_of[leaf->which] < 0) continue;
            roots[j->entry_count] = partial.value;
            j->entries[j->entry_count++] = (struct entry){row, place_of[leaf->which], leaf->offset};
            j->varies_in_time |= g->terms[partial.value].depends & ON_TIME;
            j->varies_with_state |= g->terms[partial.value].depends & ON_STATE;
        }
    }
    for (int row = 0; row < j->size; row++) roots[j->entry_count + row] = m->slopes[j->fields[row]];
    TRY(graph_schedule(g, roots, j->entry_count + j->size, NULL, &j->program));
    TRY(ALLOC(arena, j->values, j->program.length));
    TRY(ALLOC(arena, j->outputs, j->program.outputs));
    memset(j->values, 0, sizeof *j->values * (size_t)j->program.length);
    return ALLOC(arena, j->symbol, (int64_t)j->size * j->size);
}

/* Takes the cell's fields to hold all around it. `shift` is the logarithm of a factor on them. */
static void cell_freeze(struct jacobian *j, int32_t cell, double shift) {
    const struct landscape *land = j->land;
    double *values = j->values;
    for (int32_t k = 0; k < j->program.length; k++) {
        const struct instruction *now = &j->program.code[k];
        if (now->op == OP_FIELD)
            values[k] = exp(shift) *
                        state_get(j->state, land->is_narrow, (int64_t)now->which * land->model->cells + cell);
        else if (now->op == OP_TIME)
            values[k] = j->time;
        else if (now->op < OP_OUTPUT)
            values[k] = now->depends & ON_CELL ? landscape_leaf(land, now, cell) : now->value;
        else
            values[k] = operation_apply(now->op, values[now->in[0]], values[now->in[1]], values[now->in[2]]);
        if (now->op == OP_OUTPUT) j->outputs[now->which] = values[k];
    }
    for (int row = 0; row < j->size; row++)
        j->own[row] = exp(shift) * state_get(j->state, land->is_narrow,
                                             (int64_t)j->fields[row] * land->model->cells + cell);
}

/* Diffusion and upwind differences only average a field with its neighbours. Gives the weight of all else. */
static double wave_weight(const struct jacobian *j) {
    double sum = 0;
    for (int32_t k = 0; k < j->entry_count; k++) {
        const struct entry *entry = &j->entries[k];
        const int8_t *by = entry->offset.along;
        if ((by[0] || by[1] || by[2]) && (entry->row != entry->column || j->outputs[k] < 0))
            sum += fabs(j->outputs[k]);
    }
    return sum;
}

/* What the eigenvalues for one wave show. */
struct modes {
    double true_growth, frequency; /* the largest */
    double spurious;               /* the fastest growth by the step, of a mode that has next to none */
    double spurious_frequency;     /* of that mode */
};

/* A method of s stages multiplies a mode by the first s + 1 terms of the series of exp(z). */
static double step_growth(struct fixed_steps steps, double complex eigenvalue) {
    double complex factor = 1;
    for (int power = schemes[steps.stepper].stages; power > 0; power--)
        factor = 1 + factor * steps.dt * eigenvalue / power;
    return log(cabs(factor)) / steps.dt;
}

/* `phases` are the wave's advance from cell to cell along each axis. In logarithms, a population's own rate
 * of change drops out of the Jacobian, which shows the cycles of predator and prey as neutral all the way
 * round. */
static struct modes modes_of(struct jacobian *j, const double phases[AXES], bool in_logarithms) {
    int n = j->size;
    double complex eigenvalues[SIZE_LIMIT], work[4 * SIZE_LIMIT];
    double real_work[2 * SIZE_LIMIT], size = 0;
    struct modes modes = {0};
    memset(j->symbol, 0, sizeof *j->symbol * (size_t)n * (size_t)n);
    for (int32_t k = 0; k < j->entry_count; k++) {
        const struct entry *entry = &j->entries[k];
        double phase = 0;
        for (int axis = 0; axis < AXES; axis++) phase += phases[axis] * entry->offset.along[axis];
        j->symbol[entry->column * n + entry->row] += j->outputs[k] * cexp((double complex)I * phase);
    }
    for (int row = 0; in_logarithms && row < n; row++)
        if (!j->is_fed[row] && j->own[row] > 0)
            j->symbol[row * n + row] -= j->outputs[j->entry_count + row] / j->own[row];
    for (int k = 0; k < n * n; k++) size += cabs(j->symbol[k]);
    if (!isfinite(size) || LAPACKE_zgeev_work(LAPACK_COL_MAJOR, 'N', 'N', n, j->symbol, n, eigenvalues, NULL,
                                              1, NULL, 1, work, COUNT_OF(work), real_work) != 0)
        return modes;
    for (int k = 0; k < n; k++) {
        double exact = creal(eigenvalues[k]), frequency = fabs(cimag(eigenvalues[k]));
        double stepped = step_growth(j->steps, eigenvalues[k]);
        modes.true_growth = fmax(modes.true_growth, exact);
        modes.frequency = fmax(modes.frequency, frequency);
        /* A step on the very limit of stability rounds either way. */
        if (stepped * j->steps.dt < 1e-14 || exact > 0.1 * stepped || stepped <= modes.spurious) continue;
        if (frequency < fabs(exact) && (in_logarithms || stepped * j->steps.dt < 1e-6)) continue;
        modes.spurious = stepped;
        modes.spurious_frequency = frequency;
    }
    return modes;
}

static const double UNIFORM[AXES];

/* From the reactions: in an oscillation, or in an exchange between fields that is too fast for the step. */
static double local_growth(struct jacobian *j) {
    double checkerboard[AXES] = {0};
    for (int axis = 0; axis < AXES; axis++) checkerboard[axis] = j->land->model->extent[axis] > 1 ? M_PI : 0;
    double growth = fmax(modes_of(j, UNIFORM, false).spurious, modes_of(j, checkerboard, false).spurious);
    return memchr(j->is_fed, false, (size_t)j->size) ? fmax(growth, modes_of(j, UNIFORM, true).spurious)
                                                     : growth;
}

/* From waves that travel faster than the reactions oscillate, along each axis and each diagonal. */
static double wave_growth(struct jacobian *j) {
    static const double phases[] = {M_PI / 64, M_PI / 16, M_PI / 8, M_PI / 4, M_PI / 2, 3 * M_PI / 4, M_PI};
    static const int directions[][AXES] = {{1},        {0, 1},     {0, 0, 1},  {1, 1, 1},
                                           {1, -1, 1}, {1, 1, -1}, {1, -1, -1}};
    const int32_t *extent = j->land->model->extent;
    struct modes uniform = modes_of(j, UNIFORM, false);
    double growth = 0;
    for (int d = 0; d < COUNT_OF(directions); d++) {
        bool exists = true;
        for (int axis = 0; axis < AXES; axis++)
            exists &= extent[axis] > 1 || directions[d][axis] == 0 || (d >= AXES && directions[d][axis] > 0);
        for (int p = 0; exists && p < COUNT_OF(phases); p++) {
            double wave[AXES];
            for (int axis = 0; axis < AXES; axis++)
                wave[axis] =
                    extent[axis] > 1 ? directions[d][axis] * fmax(phases[p], M_PI / extent[axis]) : 0;
            struct modes modes = modes_of(j, wave, false);
            if (modes.spurious_frequency > 2 * uniform.frequency &&
                modes.spurious_frequency * j->steps.dt > 1e-9 && modes.spurious > uniform.true_growth)
                growth = fmax(growth, modes.spurious);
        }
    }
    return growth;
}

static struct spurious_growth cell_growth(struct jacobian *j, int32_t cell,
                                          double (*growth_of)(struct jacobian *)) {
    cell_freeze(j, cell, 0);
    double growth = growth_of(j);
    struct spurious_growth found = {growth, growth};
    for (int side = -1; side <= 1 && found.certain > 0 && j->varies_with_state; side += 2) {
        cell_freeze(j, cell, 0.2 * side);
        found.certain = fmin(found.certain, growth_of(j));
    }
    return found;
}

static struct spurious_growth faster_of(struct spurious_growth a, struct spurious_growth b) {
    return (struct spurious_growth){fmax(a.suspected, b.suspected), fmax(a.certain, b.certain)};
}

/* Any pattern has a few cells that are passing through a neutral state, so three quarters of them must agree.
 */
static struct spurious_growth reactions_vote(struct jacobian *j) {
    struct spurious_growth fastest = {0};
    int calm = 0, uncertain = 0;
    for (int k = 0; k < VOTING_CELLS && (!j->varies_with_state || calm <= VOTING_CELLS / 4); k++) {
        struct spurious_growth own = cell_growth(j, landscape_sample(j->land, k), local_growth);
        fastest = faster_of(fastest, own);
        calm += own.suspected == 0;
        uncertain += own.certain == 0;
    }
    if (j->varies_with_state && calm > VOTING_CELLS / 4) fastest.suspected = 0;
    if (j->varies_with_state && uncertain > VOTING_CELLS / 4) fastest.certain = 0;
    return fastest;
}

static struct spurious_growth growth_at_one_time(struct jacobian *j, int work) {
    struct spurious_growth growth = reactions_vote(j);
    int samples = MIN(SAMPLES_MAX, MAX(VOTING_CELLS, work / j->program.length));
    double heaviest = 0;
    for (int k = 0; k < samples && !run_is_over(j->land->run); k++) {
        int32_t cell = landscape_sample(j->land, k);
        cell_freeze(j, cell, 0);
        double weight = wave_weight(j);
        /* After the first few, only a cell with much faster waves than any so far is worth its eigenvalues.
         */
        if (!(weight > (k < VOTING_CELLS / 2 && weight != heaviest ? 0 : 1.5 * heaviest))) continue;
        heaviest = fmax(heaviest, weight);
        growth = faster_of(growth, cell_growth(j, cell, wave_growth));
    }
    return growth;
}

enum status spurious_growth_find(const struct landscape *land, const void *state, struct fixed_steps steps,
                                 struct spurious_growth *growth) {
    SCRATCH(scratch, land->run->host);
    struct jacobian j = {land, state, steps};
    TRY(jacobian_build(&j, &scratch));
    int times = j.varies_in_time ? SAMPLED_TIMES : 1;
    *growth = (struct spurious_growth){0};
    for (int k = 0; k < times; k++) {
        /* Steps of the golden ratio cover the run evenly, and fall in with no period. */
        j.time = steps.start + steps.span * fmod((k + 1) * 0.6180339887498949, 1);
        struct spurious_growth now = growth_at_one_time(&j, SAMPLING_WORK / times);
        growth->suspected += now.suspected / times;
        growth->certain += now.certain / times;
        TRY(run_poll(land->run));
    }
    return OK;
}
