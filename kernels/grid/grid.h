/* Fields on a regular grid, and what a back end does with them. A state holds one field after another. */
#pragma once

#include "kernels/body.h"
#include "kernels/grid/program.h"
#include "kernels/grid/stage.h"
#include "src/base/arena.h"
#include "src/base/text.h"

struct run;
struct stream;

/* How a kernel that takes several steps divides a grid. In a tile, a thread holds `rows` × `columns`
 * cells of every field in registers, a warp lies along x, and a block's warps are stacked along y. */
struct tiling {
    int columns, rows, warps;
    int blocks; /* that share a multiprocessor */
    int steps;  /* in a launch; 0 for the stage kernel */
    int bands;  /* of the slowest axis, if the kernel moves along it: the prism kernel in 3D, and in 2D the
                   marching kernel, which has no use for `rows` */
};

/* The kernel for some source, from the worker's cache or newly compiled. It is good until the job ends. */
struct kernel_finder {
    void *context;
    enum status (*find)(void *context, const char *source, void **kernel);
};

struct grid {
    int32_t extent[AXES], cells; /* an axis that is not there has length 1 */
    bool is_narrow;              /* float32 */
    uint64_t seed;
    const struct program *slopes; /* with an output for each field */
    const void *maps;             /* one after another */
    int map_count;

    int stage_count;      /* of the one method that takes all steps; 0 if that varies */
    int extras;           /* copies of the state that stages may keep */
    bool may_block;       /* a launch may take several steps. The bits are the same either way. */
    double steps_left;    /* about, if their length is fixed */
    struct tiling forced; /* for tests, if it has steps */
    struct kernel_finder finder;
    struct run *run; /* if set, a stage on the CPU stops midway once it is over, and leaves its input whole */
    bool is_auxiliary; /* it runs only between the stages of another grid, and so does not add to the device's
                          load */
    void *plan;        /* the back end's own; starts as NULL */
};

static inline int64_t grid_state_bytes(const struct grid *grid) {
    return (int64_t)grid->slopes->outputs * grid->cells * (grid->is_narrow ? 4 : 8);
}

/* Each is a state, and `extras` is as many as the grid says. Only a method of several stages needs `spare`.
 */
struct grid_buffers {
    void *state, *next, *spare, *extras;
};

/* Its weights are in `wide`, and already hold the length. */
struct grid_step {
    const struct stage *stages;
    int count;
    double length;
    struct grid_clock clock;
    const struct grid_clock *replay_clock;
};

/* Of one field's values. The change is from `before`. A value that is not finite shows in the sums. */
struct field_measure {
    double min, max, sum, change_max, change_squares, error_max, error_sum;
    double relative_error_max; /* against each cell's own size; see measure_args */
};

/* Four states, of which all but the first may be NULL.
 *
 * A cell's relative error counts only up to what the cell's own growth or decay could cause, which is
 * error_constant × (length × growth)^error_order. The rest comes from larger neighbours filling the cell, and
 * they soon overwrite it. */
struct measure_args {
    const void *values, *before, *error, *growth;
    bool is_narrow;
    int error_order;
    double error_constant, length;
    double size_min;         /* a smaller cell counts as this large */
    double ceiling, gap_min; /* a cell's gap from the ceiling is its size if that is less, down to gap_min */
};

SHARED struct field_measure measure_empty(void) {
    struct field_measure empty = {(double)INFINITY, -(double)INFINITY, 0, 0, 0, 0, 0, 0};
    return empty;
}

SHARED void measure_merge(struct field_measure *m, const struct field_measure *other) {
    m->min = -larger(-m->min, -other->min);
    m->max = larger(m->max, other->max);
    m->sum += other->sum;
    m->change_max = larger(m->change_max, other->change_max);
    m->change_squares += other->change_squares;
    m->error_max = larger(m->error_max, other->error_max);
    m->error_sum += other->error_sum;
    m->relative_error_max = larger(m->relative_error_max, other->relative_error_max);
}

static inline double measure_magnitude(const struct field_measure *measure) {
    return fmax(fabs(measure->min), fabs(measure->max));
}

SHARED void measure_at(const struct measure_args *k, int64_t i, struct field_measure *m) {
    double value = state_get(k->values, k->is_narrow, i),
           change = k->before ? value - state_get(k->before, k->is_narrow, i) : 0,
           error = k->error ? state_get(k->error, k->is_narrow, i) : 0;
    struct field_measure own = {value, value, value, fabs(change), change * change, fabs(error), error, 0};
    if (k->growth) {
        double size = larger(k->size_min, larger(fabs(value), fabs(value - change)));
        double gap = larger(fabs(k->ceiling - value), fabs(k->ceiling - value + change));
        size = LESSER(size, larger(k->gap_min, gap));
        double folds = fabs(k->length * state_get(k->growth, k->is_narrow, i)), bound = k->error_constant;
        for (int power = 0; power < k->error_order; power++) bound *= folds;
        /* Most cells set no record, and are spared the division. */
        if (fabs(error) > m->relative_error_max * size && bound > m->relative_error_max)
            own.relative_error_max = fabs(error) < bound * size ? fabs(error) / size : bound;
    }
    measure_merge(m, &own);
}

/* A back end's part. Only `measure` waits for the stream. */
struct grid_backend {
    MUST_USE enum status (*open)(struct stream *stream, struct arena *device, struct grid *grid);
    void (*close)(struct stream *stream, struct grid *grid);
    /* Runs launch->stages[0]. */
    MUST_USE enum status (*stage)(struct stream *stream, const struct grid *grid,
                                  const struct grid_launch *launch);
    /* Takes `count` like steps, swapping `state` and `next` as it needs to. */
    MUST_USE enum status (*steps)(struct stream *stream, const struct grid *grid,
                                  const struct grid_step *step, struct grid_buffers *buffers, int64_t count);
    /* Counts that are a multiple of this are quickest. */
    int64_t (*stride)(const struct grid *grid);
    MUST_USE enum status (*measure)(struct stream *stream, const struct grid *grid,
                                    const struct measure_args *args, struct field_measure *fields);

    /* For the finder; the CPU has none. Compiling stops once `is_over` says so, as ERR_CANCELLED. A kernel
     * that does not load is NULL. */
    MUST_USE enum status (*compile)(const char *source, bool (*is_over)(const void *context),
                                    const void *context, struct arena *arena, struct span *binary);
    void *(*load)(struct span binary);
    void (*unload)(void *kernel);
};

/* The launch of `count` stages of a step, from stage `first` on. */
struct grid_launch grid_launch_for(const struct grid *grid, const struct grid_step *step, int first,
                                   int count, const struct grid_buffers *buffers, const void *in, void *out);

/* Where stage k of `count` writes, so that the last writes to `next`. */
static inline void *grid_stage_target(const struct grid_buffers *buffers, int k, int count) {
    return (count - k) % 2 ? buffers->next : buffers->spare;
}

/* One step, a launch for each stage, from buffers->state to buffers->next. */
MUST_USE enum status grid_step_take(const struct grid_backend *backend, struct stream *stream,
                                    const struct grid *grid, const struct grid_step *step,
                                    const struct grid_buffers *buffers);

/* After `steps` steps from `state` to `next`. */
void grid_step_accept(struct grid_step *step, struct grid_buffers *buffers, int64_t steps);

/* Merges each field's pieces, in order. */
void grid_measures_gather(const struct grid *grid, const struct field_measure *pieces, int64_t field_pieces,
                          struct field_measure *fields);

extern const struct grid_backend cpu_grid, cuda_grid;
