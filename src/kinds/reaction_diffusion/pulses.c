/* In each cell, bisection finds the landmarks of the terms in time and position. The terms' values around a
 * landmark then show how long a step could be and still see what happens there. */
#include "src/kinds/reaction_diffusion/pulses.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/file.h"
#include "src/base/parallel.h"

enum {
    WINDOWS = 8, /* that the run is cut into before any bisection */
    CELL_LANDMARKS_MIN =
        8, /* a cell may have this many listed, or its share of ROUND_LANDMARKS if that is more */
    ROUND_LANDMARKS = 32768,
    SAMPLED_CELLS = 64,
    GRAIN = 16
};

struct search {
    const struct landscape *land;
    struct program program; /* of the terms */
    bool *has_landmarks;    /* for each instruction: whether they are wanted */
    struct interval times;

    /* A round of cells, which follow `first` or are samples beside it. */
    int32_t first;
    bool is_sample;
    int room; /* for each cell in `found`; unused places have no width */
    struct pulse *found;
    _Atomic bool lacked_memory;
};

/* The program's values at several times, in one cell. */
enum { AT_START, AT_TRIAL, AT_BEFORE, AT_AFTER, AT_EARLIER, AT_LATER, MOMENTS };
struct cell_values {
    const struct search *search;
    double *at[MOMENTS];
};

static bool varies_by_both(const struct instruction *now) {
    return (now->depends & (ON_TIME | ON_PLACE)) == (ON_TIME | ON_PLACE) && now->op > OP_OUTPUT;
}

static void cell_enter(struct cell_values *values, int32_t cell) {
    const struct program *program = &values->search->program;
    double *first = values->at[0];
    for (int32_t k = 0; k < program->length; k++) {
        const struct instruction *now = &program->code[k];
        if (now->depends & ON_TIME) continue;
        first[k] = !(now->depends & ON_CELL) ? now->value
                   : now->op < OP_OUTPUT
                       ? landscape_leaf(values->search->land, now, cell)
                       : operation_apply(now->op, first[now->in[0]], first[now->in[1]], first[now->in[2]]);
    }
    for (int moment = 1; moment < MOMENTS; moment++)
        memcpy(values->at[moment], first, sizeof *first * (size_t)program->length);
}

static void time_set(struct cell_values *values, int moment, double time) {
    const struct program *program = &values->search->program;
    double *at = values->at[moment];
    for (int32_t k = 0; k < program->length; k++) {
        const struct instruction *now = &program->code[k];
        if (!(now->depends & ON_TIME)) continue;
        at[k] = now->op == OP_TIME ? time
                                   : operation_apply(now->op, at[now->in[0]], at[now->in[1]], at[now->in[2]]);
    }
}

static bool has_landmark_by(struct cell_values *values, double time) {
    const struct search *search = values->search;
    time_set(values, AT_TRIAL, time);
    for (int32_t k = 0; k < search->program.length; k++)
        if (search->has_landmarks[k] &&
            islessgreater(landmark_phase(&search->program, k, values->at[AT_START]),
                          landmark_phase(&search->program, k, values->at[AT_TRIAL])))
            return true;
    return false;
}

/* How far an instruction's values at the landmark lie outside those `reach` before and after it. */
static void excesses_find(struct cell_values *values, double time, double reach, double *excesses) {
    time_set(values, AT_EARLIER, time - reach);
    time_set(values, AT_LATER, time + reach);
    double *const *at = values->at;
    for (int32_t k = 0; k < values->search->program.length; k++) {
        if (!varies_by_both(&values->search->program.code[k])) continue;
        double above =
            GREATER(at[AT_BEFORE][k], at[AT_AFTER][k]) - GREATER(at[AT_EARLIER][k], at[AT_LATER][k]);
        double below = LESSER(at[AT_EARLIER][k], at[AT_LATER][k]) - LESSER(at[AT_BEFORE][k], at[AT_AFTER][k]);
        excesses[k] = GREATER(above, below);
    }
}

/* A pulse is far narrower than `reach` if half that reach still misses nearly all of it. At a smooth peak it
 * would miss a quarter as much, and at a corner half. The search starts above the longest step. */
static double width_at(struct cell_values *values, double time) {
    enum { HALVINGS_PAST_THE_LAST = 3 };
    const struct search *search = values->search;
    double *wider = values->at[AT_START], *narrower = values->at[AT_TRIAL];
    double reach = (search->times.high - search->times.low) / 25, width = INFINITY;
    excesses_find(values, time, reach, wider);
    for (int since = 0; since < HALVINGS_PAST_THE_LAST && reach > 64 * DBL_EPSILON * fabs(time); since++) {
        reach /= 2;
        excesses_find(values, time, reach, narrower);
        for (int32_t k = 0; k < search->program.length; k++) {
            if (!varies_by_both(&search->program.code[k])) continue;
            if (wider[k] > 1e-9 * fabs(values->at[AT_AFTER][k]) && narrower[k] >= 0.7 * wider[k]) {
                width = reach / 2;
                since = 0;
            }
            wider[k] = narrower[k];
        }
    }
    return width;
}

static bool jumps(const struct cell_values *values) {
    const struct program *program = &values->search->program;
    for (int32_t k = 0; k < program->length; k++) {
        enum operation op = program->code[k].op;
        bool can_jump = op == OP_LESS || op == OP_LESS_EQUAL || op == OP_SIGN || op == OP_MOD ||
                        (op >= OP_FLOOR && op <= OP_ROUND);
        if (can_jump && varies_by_both(&program->code[k]) &&
            islessgreater(landmark_phase(program, k, values->at[AT_BEFORE]),
                          landmark_phase(program, k, values->at[AT_AFTER])))
            return true;
    }
    return false;
}

/* `after` is past a landmark, and AT_START holds the values at `before`. Gives a time just past the first. */
static double landmark_describe(struct cell_values *values, double before, double after,
                                struct pulse *pulse) {
    const struct search *search = values->search;
    double span = search->times.high - search->times.low;
    while (after - before > 4 * DBL_EPSILON * fmax(fabs(after), 1e-9 * span)) {
        double middle = before + (after - before) / 2;
        *(has_landmark_by(values, middle) ? &after : &before) = middle;
    }
    time_set(values, AT_BEFORE, before);
    time_set(values, AT_AFTER, after);
    /* The device compares times in the precision of the fields. */
    double margin = 4 * (search->land->is_narrow ? (double)FLT_EPSILON : DBL_EPSILON) * fabs(after);
    double width = width_at(values, after);
    if (isfinite(width) || jumps(values)) *pulse = (struct pulse){before - margin, after + margin, width};
    return after;
}

/* Gives whether the cell's landmarks were few enough for its room. */
static bool cell_search(struct cell_values *values, int32_t cell, struct pulse *found) {
    const struct search *search = values->search;
    double time = search->times.low;
    int count = 0;
    cell_enter(values, cell);
    time_set(values, AT_START, time);
    for (int window = 1; window <= WINDOWS; window++) {
        double end = search->times.low + (search->times.high - search->times.low) * window / WINDOWS;
        while (has_landmark_by(values, end)) {
            if (count == search->room) return false;
            time = landmark_describe(values, time, end, &found[count++]);
            time_set(values, AT_START, time);
        }
        time = end;
    }
    return true;
}

/* Gives the first place in the round whose cell has too many landmarks, unless the round is a sample. */
static int64_t cells_search(void *context, int64_t begin, int64_t end) {
    struct search *search = context;
    size_t length = (size_t)search->program.length;
    SCOPED(memory_free) double *memory = calloc(MOMENTS * length, sizeof *memory);
    if (!memory) search->lacked_memory = true;
    struct cell_values values = {search};
    for (int moment = 0; memory && moment < MOMENTS; moment++) values.at[moment] = memory + moment * length;
    for (int64_t k = begin; memory && k < end && !run_is_over(search->land->run); k++) {
        int32_t cell =
            search->is_sample && k ? landscape_sample(search->land, (int)k) : search->first + (int32_t)k;
        if (!cell_search(&values, cell, search->found + k * search->room) && !search->is_sample) return k;
    }
    return -1;
}

static enum status round_search(struct search *search, int64_t cells, int64_t *crowded) {
    search->room = (int)(ROUND_LANDMARKS / cells);
    memset(search->found, 0, sizeof *search->found * ROUND_LANDMARKS);
    *crowded = parallel_find(cells, search->is_sample ? 1 : GRAIN, cells_search, search);
    return search->lacked_memory ? fail_memory(search->land->run->err) : run_poll(search->land->run);
}

static int pulses_compare(const void *first, const void *second) {
    const struct pulse *a = first, *b = second;
    if (a->after != b->after) return a->after < b->after ? -1 : 1;
    return (a->width > b->width) - (a->width < b->width);
}

/* Sorts, and keeps the narrowest of those at one time. Gives how many are left. */
static int64_t pulses_merge(struct pulse *list, int64_t count) {
    int64_t kept = 0;
    qsort(list, (size_t)count, sizeof *list, pulses_compare);
    for (int64_t k = 0; k < count; k++)
        if (!kept || list[k].after != list[kept - 1].after) list[kept++] = list[k];
    return kept;
}

/* Where pulses come again and again, the narrowest in a sample of cells limits every step. */
static enum status sample_search(struct search *search, int32_t crowded, struct pulses *pulses) {
    search->first = crowded;
    search->is_sample = true;
    TRY(round_search(search, MIN(SAMPLED_CELLS, 4 * (int64_t)search->land->model->cells), &(int64_t){0}));
    *pulses = (struct pulses){.length_max = INFINITY};
    for (int k = 0; k < ROUND_LANDMARKS; k++)
        if (search->found[k].width > 0) pulses->length_max = fmin(pulses->length_max, search->found[k].width);
    return OK;
}

static enum status grid_search(struct search *search, struct arena *arena, struct pulses *pulses) {
    int64_t cells = search->land->model->cells, round = MIN(cells, ROUND_LANDMARKS / CELL_LANDMARKS_MIN),
            room = 0;
    struct pulse *list = NULL;
    for (int64_t first = 0; first < cells; first += round) {
        int64_t crowded;
        search->first = (int32_t)first;
        TRY(round_search(search, MIN(round, cells - first), &crowded));
        if (crowded >= 0) return sample_search(search, (int32_t)(first + crowded), pulses);
        if (pulses->count + ROUND_LANDMARKS > room) {
            struct pulse *earlier = list;
            if (earlier) pulses->count = pulses_merge(earlier, pulses->count);
            room = 2 * (pulses->count + ROUND_LANDMARKS);
            TRY(ALLOC(arena, list, room));
            if (earlier) memcpy(list, earlier, sizeof *list * (size_t)pulses->count);
            arena_free(arena, earlier);
        }
        for (int k = 0; list && k < ROUND_LANDMARKS; k++)
            if (search->found[k].width > 0) list[pulses->count++] = search->found[k];
    }
    if (list) pulses->count = pulses_merge(list, pulses->count);
    pulses->list = list;
    return OK;
}

/* Sums and products of waves hide nothing from an estimate of error. */
static bool can_sharpen(const struct program *program, const struct instruction *now) {
    switch (now->op) {
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_MULTIPLY:
    case OP_NEGATE:
    case OP_SIN:
    case OP_COS: return false;
    case OP_DIVIDE: return program->code[now->in[1]].depends & ON_TIME;
    case OP_WHERE: return false; /* its condition does */
    default: return varies_by_both(now);
    }
}

enum status pulses_find(const struct landscape *land, const term *slopes, int32_t count,
                        struct interval times, struct arena *arena, struct pulses *pulses) {
    struct model *m = land->model;
    *pulses = (struct pulses){0};
    if (!m->is_forcing || times.low == times.high) return OK;
    SCRATCH(scratch, arena);
    SCOPED(closure_free) struct closure closure = graph_closure(&m->graph, slopes, count);
    int32_t forcings = 0;
    for (int32_t k = 0; k < closure.count; k++)
        if (closure.terms[k] < MODEL_TERMS_MAX && m->is_forcing[closure.terms[k]])
            closure.terms[forcings++] = closure.terms[k];
    struct search search = {land, .times = times};
    TRY(graph_schedule(&m->graph, closure.terms, forcings, NULL, &search.program));
    TRY(ALLOC(&scratch, search.has_landmarks, search.program.length));
    memset(search.has_landmarks, 0, (size_t)search.program.length);
    bool has_any = false;
    for (int32_t k = search.program.length; k-- > 0;) {
        const struct instruction *now = &search.program.code[k];
        search.has_landmarks[k] |= varies_by_both(now) && can_sharpen(&search.program, now);
        has_any |= search.has_landmarks[k];
        for (int j = 0; search.has_landmarks[k] && j < operation_operands(now->op); j++)
            search.has_landmarks[now->in[j]] = search.program.code[now->in[j]].depends & ON_TIME;
    }
    if (!has_any) return OK;
    TRY(ALLOC(&scratch, search.found, ROUND_LANDMARKS));
    return grid_search(&search, arena, pulses);
}
