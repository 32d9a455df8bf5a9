#include "src/kinds/reaction_diffusion/landscape.h"

#include <string.h>

#include "kernels/backend.h"
#include "src/formats/dense.h"

enum { SAMPLED_RUNS = 64 };

/* `values` is row-major, and may have axes of length 1. */
static enum status map_spread(const struct landscape *land, const struct array *array,
                              const loose_float64 *values, struct plane *plane) {
    const struct model *m = land->model;
    int64_t strides[AXES] = {0}, count = 1;
    for (int axis = 0; axis < m->axes; count *= array->shape[array->rank - 1 - axis++])
        strides[axis] = array->shape[array->rank - 1 - axis] > 1 ? count : 0;
    *plane = (struct plane){values};
    if (count == m->cells && (uintptr_t)values % sizeof(double) == 0) return OK;
    double *spread;
    TRY(ALLOC(land->run->host, spread, m->cells));
    plane->values = spread;
    for (int64_t z = 0; z < m->extent[2]; z++)
        for (int64_t y = 0; y < m->extent[1]; y++)
            for (int64_t x = 0; x < m->extent[0]; x++)
                *spread++ = values[z * strides[2] + y * strides[1] + x * strides[0]];
    return OK;
}

enum status landscape_open(struct landscape *land) {
    struct run *run = land->run;
    struct model *m = land->model;
    TRY(ALLOC(run->host, land->maps, m->map_count));
    const loose_float64 *values = NULL;
    for (int k = 0; k < m->map_count; k++) {
        const struct map *map = &m->maps[k];
        if (!map->given) continue;
        const struct array *array = &map->given->array;
        int64_t each = 1;
        for (int axis = map->subscripts; axis < array->rank; axis++) each *= array->shape[axis];
        if (k == 0 || map->element == 0)
            TRY(error_blame(
                run->err, map->given->formula.path,
                dense_finite(run, run->host, array, "element ", array_count(array), &values, &(double){0})));
        TRY(map_spread(land, array, values + map->element * each, &land->maps[k]));
    }
    return OK;
}

static struct interpretation job_for(const struct landscape *land, const struct program *program,
                                     double time) {
    return (struct interpretation){
        program,      land->model->extent, .map_list = land->maps, .seed = land->seed,
        .time = time, .run = land->run};
}

struct filling {
    const struct landscape *land;
    void *values;
};

static void fill_sink(void *context, int output, int64_t first, int count, const void *values) {
    const struct filling *filling = context;
    int64_t at = (int64_t)output * filling->land->model->cells + first;
    if (!filling->land->is_narrow)
        memcpy((double *)filling->values + at, values, sizeof(double) * (size_t)count);
    for (int i = 0; filling->land->is_narrow && i < count; i++)
        ((float *)filling->values)[at + i] = (float)((const double *)values)[i];
}

enum status landscape_fill(const struct landscape *land, const term *terms, int32_t count, double time,
                           void *values) {
    struct program program;
    TRY(graph_schedule(&land->model->graph, terms, count, NULL, &program));
    struct interpretation job = job_for(land, &program, time);
    job.sink = fill_sink;
    job.context = &(struct filling){land, values};
    return interpret(&job, land->run->err);
}

enum status landscape_upload(const struct landscape *land, const struct hoisted *hoisted,
                             struct arena *device, const void **maps) {
    struct run *run = land->run;
    if (hoisted->count == 0) return OK;
    SCRATCH(scratch, run->host);
    size_t bytes = (size_t)land->model->cells * (land->is_narrow ? sizeof(float) : sizeof(double));
    void *filled, *uploaded;
    TRY(arena_alloc(&scratch, hoisted->count, bytes, &filled));
    TRY(arena_alloc(device, hoisted->count, bytes, &uploaded));
    TRY(landscape_fill(land, hoisted->terms, hoisted->count, 0, filled));
    run->backend->upload(run->stream, uploaded, filled, hoisted->count * (int64_t)bytes);
    *maps = uploaded;
    return OK;
}

/* ---- Single cells, and bounds. */

double landscape_leaf(const struct landscape *land, const struct instruction *leaf, int32_t cell) {
    const int32_t *extent = land->model->extent;
    int64_t at[AXES] = {cell % extent[0], cell / extent[0] % extent[1], cell / extent[0] / extent[1]};
    for (int axis = 0; axis < AXES; axis++)
        at[axis] = (at[axis] + leaf->offset.along[axis] + extent[axis]) % extent[axis];
    int32_t read = (int32_t)((at[2] * extent[1] + at[1]) * extent[0] + at[0]);
    switch (leaf->op) {
    case OP_MAP: return ((const double *)land->maps[leaf->which].values)[read];
    case OP_POSITION: return (double)at[leaf->which];
    case OP_RANDOM: return (double)random_at(land->seed, leaf->which, -1, read);
    default: return 0;
    }
}

int32_t landscape_sample(const struct landscape *land, int number) {
    return (int32_t)(random_mix((uint64_t)number + 1) % (uint64_t)land->model->cells);
}

enum status landscape_range_maps(struct landscape *land) {
    if (land->map_ranges) return OK;
    TRY(ALLOC(land->run->host, land->map_ranges, land->model->map_count));
    for (int k = 0; k < land->model->map_count; k++) {
        const double *values = land->maps[k].values;
        struct interval range = {values[0], values[0]};
        for (int32_t cell = 0; cell < land->model->cells; cell++)
            range = (struct interval){LESSER(range.low, values[cell]), GREATER(range.high, values[cell])};
        land->map_ranges[k] = range;
        TRY(run_poll(land->run));
    }
    return OK;
}

struct interval landscape_bounds(const struct landscape *land, const struct instruction *leaf,
                                 struct interval times) {
    switch (leaf->op) {
    case OP_TIME: return times;
    case OP_MAP: return land->map_ranges ? land->map_ranges[leaf->which] : ANY_NUMBER;
    case OP_POSITION: return (struct interval){0, land->model->extent[leaf->which] - 1};
    case OP_AT_EDGE:
    case OP_RANDOM: return (struct interval){0, 1};
    default: return ANY_NUMBER;
    }
}

/* ---- Decay. */

struct range {
    _Atomic double least, most;
};

static void range_sink(void *context, int output, int64_t first, int count, const void *untyped) {
    (void)first;
    struct range *range = (struct range *)context + output;
    const double *values = untyped;
    double least = INFINITY, most = 0;
    for (int i = 0; i < count; i++) {
        double rate = isfinite(values[i]) ? values[i] : 0;
        least = rate < least ? rate : least;
        most = larger(most, rate);
    }
    for (double seen = range->least;
         least < seen && !atomic_compare_exchange_weak(&range->least, &seen, least);) {
    }
    for (double seen = range->most;
         most > seen && !atomic_compare_exchange_weak(&range->most, &seen, most);) {
    }
}

static enum status ranges_find(const struct landscape *land, const term *rates, const void *state,
                               double time, bool samples, struct range *ranges) {
    const struct model *m = land->model;
    struct program program;
    TRY(graph_schedule(&land->model->graph, rates, m->field_count, NULL, &program));
    struct interpretation job = job_for(land, &program, time);
    job.fields = (struct plane){state, land->is_narrow};
    job.sink = range_sink;
    job.context = ranges;
    /* What varies only by its walls looks the same all through the inside. */
    bool is_even = true;
    for (const struct instruction *now = program.code; now < program.code + program.length; now++)
        is_even &= !(now->depends & ON_CELL) || now->op >= OP_OUTPUT || now->op == OP_AT_EDGE;
    if (samples || is_even) job.run_stride = m->cells / (RUN_CELLS * SAMPLED_RUNS) | 1;
    for (int field = 0; field < m->field_count; field++) ranges[field] = (struct range){INFINITY, 0};
    return interpret(&job, land->run->err);
}

/* Transport binds wherever it is fastest, which is the textbook limit, and so does a decay that never
 * changes. Other reactions bind only through the slowest cell: a few cells may be stiff for a moment and come
 * to no harm. */
enum status landscape_decay(const struct landscape *land, const void *state, double time, double enough,
                            struct decay *decay) {
    struct model *m = land->model;
    SCRATCH(scratch, land->run->host);
    term *transports, *wholes;
    struct range *transport, *whole;
    TRY(ALLOC(&scratch, transports, m->field_count));
    TRY(ALLOC(&scratch, wholes, m->field_count));
    TRY(ALLOC(&scratch, transport, m->field_count));
    TRY(ALLOC(&scratch, whole, m->field_count));
    for (int field = 0; field < m->field_count; field++) {
        /* Waves of two cells and of four, less a uniform change. The second is the faster for a wide stencil.
         */
        struct graph *g = &m->graph;
        term of_two = graph_derivative(g, m->slopes[field], field, (double[]){0, 2, 0, 2}),
             of_four = graph_derivative(g, m->slopes[field], field, (double[]){0, 1, 2, 1});
        wholes[field] = graph_derivative(g, m->slopes[field], field, (double[]){-1, 1, -1, 1});
        bool is_linear = !(g->terms[wholes[field]].depends & (ON_STATE | ON_TIME));
        transports[field] = graph_apply(g, OP_MAX, is_linear ? wholes[field] : of_two, of_four, 0);
        TRY(run_poll(land->run));
    }
    TRY(ranges_find(land, transports, state, time, isinf(enough), transport));
    TRY(ranges_find(land, wholes, state, time, true, whole));
    bool is_suspect = false;
    for (int field = 0; field < m->field_count; field++) is_suspect |= whole[field].least > enough;
    if (is_suspect) TRY(ranges_find(land, wholes, state, time, false, whole));
    *decay = (struct decay){0};
    for (int field = 0; field < m->field_count; field++) {
        double binding = fmax(transport[field].most, whole[field].least);
        bool changes = m->graph.terms[transports[field]].depends & (ON_STATE | ON_TIME);
        if (binding > decay->binding) decay->binding = binding, decay->field = field;
        decay->fastest = fmax(decay->fastest, fmax(binding, whole[field].most));
        decay->lasting = fmax(decay->lasting, changes ? 0 : transport[field].most);
    }
    return OK;
}
