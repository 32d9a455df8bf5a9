#include "src/kinds/reduce/reduce.h"

#include "src/base/json.h"
#include "src/base/parallel.h"
#include "src/kinds/input.h"
#include "src/kinds/reduce/lines.h"

#define CHUNK_BYTES_MAX (INT64_C(1) << 30)
enum { GRAIN = 4096 };

struct reduce_state {
    const struct reduce_params *params;
    struct contents contents;
    struct reductions reductions;
    struct reducer reducer;
    struct array answers[REDUCTIONS];
    int64_t first_line;
    const struct summary *lines;
    bool has_margins; /* a whole matrix's norm_1 or norm_inf is wanted */
    struct matrix_summary matrix;
};

/* ---- From a summary to answers. */

static bool is_spoilt(const struct reduce_state *state, const struct summary *s) {
    return s->nan_at != NOWHERE && (!state->params->skip_nan || s->count == 0);
}

static struct array element_of(const struct reduce_state *state, int64_t line, int64_t position, void *room) {
    reducer_element(&state->reducer, state->reductions.axis, line, position, room);
    return (struct array){state->reducer.array.dtype, .data = room};
}

/* Keys are symmetric about 0, apart from those of uint64, which is never negative. */
static int64_t position_of(const struct reduce_state *state, const struct summary *s, enum reduction op) {
    if (is_spoilt(state, s)) return s->nan_at;
    if (op == REDUCE_MIN || op == REDUCE_ARGMIN) return s->low_at;
    if (op == REDUCE_MAX || op == REDUCE_ARGMAX || s->low >= 0 || state->reducer.array.dtype == DTYPE_UINT64)
        return s->high_at;
    int64_t balance = s->high < 0 ? -1 : s->low + s->high;
    return balance < 0 || (balance == 0 && s->low_at < s->high_at) ? s->low_at : s->high_at;
}

/* The magnitude of a signed integer is stored unsigned, so that the most negative one has one too. */
static void magnitude_take(enum dtype dtype, void *element) {
    if (!signbit(array_get(&(struct array){dtype, .data = element}, 0))) return;
    switch (dtype) {
    case DTYPE_FLOAT64: *(double *)element = -*(double *)element; break;
    case DTYPE_FLOAT32: *(float *)element = -*(float *)element; break;
    case DTYPE_FLOAT16: *(uint16_t *)element &= INT16_MAX; break;
    case DTYPE_FLOAT128: *(long double *)element = -*(long double *)element; break;
    case DTYPE_INT64: *(uint64_t *)element = -*(uint64_t *)element; break;
    case DTYPE_INT32: *(uint32_t *)element = -*(uint32_t *)element; break;
    case DTYPE_INT16: *(uint16_t *)element = (uint16_t) - *(uint16_t *)element; break;
    default: *(uint8_t *)element = (uint8_t) - *(uint8_t *)element;
    }
}

static enum dtype dtype_for(enum reduction op, enum dtype own) {
    if (op == REDUCE_MAX_ABS && dtype_kind(own) == 'i') return own - DTYPE_INT64 + DTYPE_UINT64;
    return op <= REDUCE_MAX_ABS ? own : op <= REDUCE_ARGMAX_ABS ? DTYPE_INT64 : DTYPE_FLOAT64;
}

static double largest_magnitude(const struct reduce_state *state, int64_t line, const struct summary *s) {
    long double room;
    if (s->count == 0) return 0;
    struct array element = element_of(state, line, position_of(state, s, REDUCE_MAX_ABS), &room);
    return fabs(array_get(&element, 0));
}

static double number_for(const struct reduce_state *state, int64_t line, const struct summary *s,
                         enum reduction op) {
    if (s->nan_at != NOWHERE && !state->params->skip_nan) return NAN;
    double mean = s->shift + s->offset, squares = s->squares < 0 ? 0 : s->squares;
    switch (op) {
    case REDUCE_SUM: return s->sum;
    case REDUCE_MEAN: return s->count > 0 ? s->sum / s->count : (double)NAN;
    case REDUCE_STD: return s->count > 0 ? sqrt(squares / s->count) / s->scale : (double)NAN;
    case REDUCE_NORM_1: return state->has_margins ? state->matrix.column_sum : s->magnitudes;
    case REDUCE_NORM_INF:
        return state->has_margins ? state->matrix.row_sum : largest_magnitude(state, line, s);
    default:
        return isfinite(squares + mean) ? sqrt(squares + s->count * mean * mean) / s->scale
                                        : (double)INFINITY;
    }
}

/* Gives a line that has no position to give. */
static int64_t lines_answer(void *context, int64_t begin, int64_t end) {
    const struct reduce_state *state = context;
    for (enum reduction op = 0; op < REDUCTIONS; op++) {
        const struct array *answers = &state->answers[op];
        for (int64_t k = begin; answers->data && k < end; k++) {
            const struct summary *s = &state->lines[k];
            int64_t line = state->first_line + k;
            void *answer = (char *)answers->data + line * dtype_bytes(answers->dtype);
            if (op > REDUCE_ARGMAX_ABS) {
                *(double *)answer = number_for(state, line, s, op);
            } else if (op > REDUCE_MAX_ABS) {
                if (s->count == 0 && state->params->skip_nan) return line;
                *(int64_t *)answer = position_of(state, s, op);
            } else {
                element_of(state, line, position_of(state, s, op), answer);
                if (op == REDUCE_MAX_ABS) magnitude_take(state->reducer.array.dtype, answer);
            }
        }
    }
    return -1;
}

static enum status answers_fill(void *context, int64_t first, int64_t count, const struct summary *lines) {
    struct reduce_state *state = context;
    state->first_line = first;
    state->lines = lines;
    int64_t empty = parallel_find(count, GRAIN, lines_answer, state);
    if (empty < 0) return OK;
    return fail_field(state->reducer.run->err, "array",
                      "line %lld, counting from 0, is all NaN, so with skip_nan it has no argmax or argmin",
                      (long long)empty);
}

/* ---- The job. */

static enum status plan(struct task *task, const void *untyped_params, void *untyped_state,
                        double *device_bytes) {
    const struct reduce_params *params = untyped_params;
    struct reduce_state *state = untyped_state;
    struct contents *contents = &state->contents;
    state->params = params;
    TRY(input_any(task, params->array, "array", contents));
    struct reducer *reducer = &state->reducer;
    *reducer = (struct reducer){&task->run, .array = contents->dense, .chunk_bytes = CHUNK_BYTES_MAX};
    if (contents->is_sparse) {
        reducer->sparse = &contents->sparse;
        reducer->array = (struct array){DTYPE_FLOAT64, 2, {contents->sparse.rows, contents->sparse.columns}};
    }
    TRY(reductions_read(params, &reducer->array, &state->reductions, task->run.err));
    const bool *wanted = state->reductions.wanted;
    reducer->wants_squares = wanted[REDUCE_STD] || wanted[REDUCE_NORM_2] || wanted[REDUCE_NORM_FRO];
    state->has_margins = state->reductions.axis < 0 && reducer->array.rank == 2 &&
                         (wanted[REDUCE_NORM_1] || wanted[REDUCE_NORM_INF]);
    while (reducer->chunk_bytes > task->device_memory / 4) reducer->chunk_bytes /= 2;
    *device_bytes = reducer_bytes(reducer, state->reductions.axis);
    return OK;
}

static enum status answers_make(struct reduce_state *state) {
    struct reducer *reducer = &state->reducer;
    struct array shape = {0};
    for (int axis = 0; axis < reducer->array.rank && state->reductions.axis >= 0; axis++)
        if (axis != state->reductions.axis) shape.shape[shape.rank++] = reducer->array.shape[axis];
    for (enum reduction op = 0; op < REDUCTIONS; op++) {
        if (!state->reductions.wanted[op]) continue;
        shape.dtype = dtype_for(op, reducer->array.dtype);
        TRY(arena_alloc(reducer->run->host, array_count(&shape), (size_t)dtype_bytes(shape.dtype),
                        (void **)&shape.data));
        state->answers[op] = shape;
    }
    if (!state->has_margins) return reducer_visit(reducer, state->reductions.axis, answers_fill, state);
    TRY(reducer_matrix(reducer, &state->matrix));
    return answers_fill(state, 0, 1, &state->matrix.whole);
}

static enum status run(struct task *task, const void *params, void *untyped_state) {
    (void)params;
    struct reduce_state *state = untyped_state;
    TRY(answers_make(state));
    run_enter(&task->run, STAGE_STORE);
    task->result = json_pack("{so ss}", "shape", array_shape_to_json(&state->reducer.array), "dtype",
                             dtype_names[state->reducer.array.dtype]);
    for (enum reduction op = 0; op < REDUCTIONS; op++) {
        const struct array *answer = &state->answers[op];
        if (!answer->data) continue;
        if (state->reductions.axis >= 0) TRY(task_output(task, reduction_names[op], *answer));
        if (answer->rank == 0)
            json_object_set_new(task->result, reduction_names[op], array_element_to_json(answer, 0));
    }
    return OK;
}

const struct runner reduce_runner = {sizeof(struct reduce_state), plan, run};
