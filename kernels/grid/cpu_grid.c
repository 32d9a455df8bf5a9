/* Grids on the CPU: the interpreter gives the slopes, and each run of them is combined while it is in cache.
 */
#include "kernels/cpu.h"

#include <stdlib.h>
#include <sys/param.h>

#include "kernels/grid/interpret.h"
#include "src/base/file.h"
#include "src/base/parallel.h"

struct combining {
    const struct grid *grid;
    const struct grid_launch *launch;
};

#define COMBINE(name, number)                                                                                \
    VECTORISED static void name(void *context, int field, int64_t first, int count, const void *slopes) {    \
        const struct grid *grid = ((const struct combining *)context)->grid;                                 \
        const struct grid_launch *launch = ((const struct combining *)context)->launch;                      \
        const struct stage stage = launch->stages[0];                                                        \
        int64_t at = (int64_t)field * grid->cells + first,                                                   \
                state = (int64_t)grid->slopes->outputs * grid->cells;                                        \
        const number *k = slopes, *y = (const number *)launch->in + at,                                      \
                     *b = (const number *)launch->base + at;                                                 \
        number *restrict out = (number *)launch->out + at;                                                   \
        if (grid->stage_count == 1) {                                                                        \
            for (int i = 0; i < count; i++) out[i] = STAGE_EULER(stage, y[i], k[i]);                         \
            return;                                                                                          \
        }                                                                                                    \
        number mixed[RUN_CELLS] = {0};                                                                       \
        for (int j = 0; j < grid->extras; j++) {                                                             \
            const number *extra = (const number *)launch->extras + j * state + at,                           \
                         by = weight(stage.extra[j]);                                                        \
            for (int i = 0; i < (by != 0 ? count : 0); i++) mixed[i] = fused(by, extra[i], mixed[i]);        \
        }                                                                                                    \
        for (int i = 0; i < count; i++) out[i] = STAGE_OUT(stage, b[i], y[i], mixed[i], k[i]);               \
        if (!stage.keeps) return;                                                                            \
        number *kept = (number *)launch->extras + stage.kept * state + at;                                   \
        const number *old = weight(stage.kept_self) != 0 ? kept : out;                                       \
        for (int i = 0; i < count; i++) mixed[i] = STAGE_KEPT(stage, b[i], y[i], old[i], k[i]);              \
        for (int i = 0; i < count; i++) kept[i] = mixed[i];                                                  \
    }
#define weight(scalar) (scalar).wide
COMBINE(combine_wide, double)
#undef weight
#define weight(scalar) (scalar).narrow
COMBINE(combine_narrow, float)

static enum status cpu_grid_stage(struct stream *stream, const struct grid *grid,
                                  const struct grid_launch *launch) {
    return interpret(&(struct interpretation){.program = grid->slopes,
                                              .extent = grid->extent,
                                              .is_narrow = grid->is_narrow,
                                              .fields = {launch->in, grid->is_narrow},
                                              .maps = {launch->maps, grid->is_narrow},
                                              .seed = launch->seed,
                                              .step = launch->clock.step,
                                              .time = launch->clock.origin +
                                                      ((double)launch->clock.taken + launch->stages[0].at) *
                                                          launch->length,
                                              .step_length = launch->length,
                                              .sink = grid->is_narrow ? combine_narrow : combine_wide,
                                              .context = &(struct combining){grid, launch},
                                              .run = grid->run},
                     stream->err);
}

static enum status cpu_grid_steps(struct stream *stream, const struct grid *grid,
                                  const struct grid_step *first, struct grid_buffers *buffers,
                                  int64_t count) {
    /* Several steps are asked for only if they are quick, and the caller could not tell how many were taken.
     */
    struct grid polled = *grid;
    if (count > 1) polled.run = NULL;
    for (struct grid_step step = *first; count > 0; count--) {
        TRY(grid_step_take(&cpu_grid, stream, &polled, &step, buffers));
        grid_step_accept(&step, buffers, 1);
    }
    return OK;
}

enum { MEASURE_CELLS = 1 << 14 };

struct measuring {
    const struct measure_args *args;
    int64_t cells, field_pieces;
    struct field_measure *pieces;
};

static void pieces_measure(void *context, int64_t begin, int64_t end) {
    const struct measuring *job = context;
    const struct measure_args args = *job->args;
    for (int64_t piece = begin; piece < end; piece++) {
        int64_t field = piece / job->field_pieces * job->cells,
                first = piece % job->field_pieces * MEASURE_CELLS;
        struct field_measure measure = measure_empty();
        for (int64_t i = first; i < MIN(job->cells, first + MEASURE_CELLS); i++)
            measure_at(&args, field + i, &measure);
        job->pieces[piece] = measure;
    }
}

static enum status cpu_grid_measure(struct stream *stream, const struct grid *grid,
                                    const struct measure_args *args, struct field_measure *fields) {
    int64_t field_pieces = howmany(grid->cells, MEASURE_CELLS), count = field_pieces * grid->slopes->outputs;
    SCOPED(memory_free) struct field_measure *pieces = calloc((size_t)count, sizeof *pieces);
    if (!pieces) return fail_memory(stream->err);
    parallel_for(count, howmany(MEASURE_CELLS, grid->cells), pieces_measure,
                 &(struct measuring){args, grid->cells, field_pieces, pieces});
    grid_measures_gather(grid, pieces, field_pieces, fields);
    return OK;
}

static enum status cpu_grid_open(struct stream *stream, struct arena *device, struct grid *grid) {
    (void)stream, (void)device, (void)grid;
    return OK;
}

static void cpu_grid_close(struct stream *stream, struct grid *grid) {
    (void)stream, (void)grid;
}

static int64_t cpu_grid_stride(const struct grid *grid) {
    (void)grid;
    return 1;
}

const struct grid_backend cpu_grid = {.open = cpu_grid_open,
                                      .close = cpu_grid_close,
                                      .stage = cpu_grid_stage,
                                      .steps = cpu_grid_steps,
                                      .stride = cpu_grid_stride,
                                      .measure = cpu_grid_measure};
