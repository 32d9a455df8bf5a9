/* How the stages of a step pass through the buffers, on any back end. */
#include "kernels/grid/grid.h"

static void stage_narrow(struct stage *stage) {
    union scalar *weights[] = {&stage->base,        &stage->change,    &stage->slope,
                               &stage->kept_change, &stage->kept_self, &stage->kept_slope};
    for (int k = 0; k < COUNT_OF(weights) + EXTRAS_MAX; k++) {
        union scalar *weight = k < EXTRAS_MAX ? &stage->extra[k] : weights[k - EXTRAS_MAX];
        *weight = (union scalar){.narrow = (float)weight->wide};
    }
}

struct grid_launch grid_launch_for(const struct grid *grid, const struct grid_step *step, int first,
                                   int count, const struct grid_buffers *buffers, const void *in, void *out) {
    struct grid_launch launch = {.extent = {grid->extent[0], grid->extent[1], grid->extent[2]},
                                 .in = in,
                                 .base = buffers->state,
                                 .maps = grid->maps,
                                 .out = out,
                                 .extras = buffers->extras,
                                 .seed = grid->seed,
                                 .length = step->length,
                                 .clock = step->clock,
                                 .replay_clock = step->replay_clock};
    for (int k = 0; k < count; k++) {
        launch.stages[k] = step->stages[first + k];
        if (grid->is_narrow) stage_narrow(&launch.stages[k]);
    }
    return launch;
}

enum status grid_step_take(const struct grid_backend *backend, struct stream *stream, const struct grid *grid,
                           const struct grid_step *step, const struct grid_buffers *buffers) {
    const void *in = buffers->state;
    for (int k = 0; k < step->count; k++) {
        void *out = grid_stage_target(buffers, k, step->count);
        struct grid_launch launch = grid_launch_for(grid, step, k, 1, buffers, in, out);
        TRY(backend->stage(stream, grid, &launch));
        in = out;
    }
    return OK;
}

void grid_step_accept(struct grid_step *step, struct grid_buffers *buffers, int64_t steps) {
    void *old = buffers->state;
    buffers->state = buffers->next;
    buffers->next = old;
    step->clock.taken += steps;
    step->clock.step += steps;
}

void grid_measures_gather(const struct grid *grid, const struct field_measure *pieces, int64_t field_pieces,
                          struct field_measure *fields) {
    for (int field = 0; field < grid->slopes->outputs; field++) {
        fields[field] = measure_empty();
        for (int64_t k = 0; k < field_pieces; k++) measure_merge(&fields[field], pieces++);
    }
}
