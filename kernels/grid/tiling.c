/* Chooses a tiling by estimating the time of each. The figures are in cycles, and were fitted on an H100. */
#include "kernels/grid/source.h"

#include <math.h>
#include <sys/param.h>

struct reach reach_of(const struct grid *grid) {
    const struct program *program = grid->slopes;
    struct reach reach = {.suits_tiles = grid->extent[2] == 1 && program->outputs <= TILE_FIELDS_MAX};
    for (const struct instruction *now = program->code;
         now < program->code + program->length && reach.suits_tiles; now++) {
        if (now->op != OP_FIELD) continue;
        const int8_t *by = now->offset.along;
        reach.suits_tiles = by[0] * by[0] + by[1] * by[1] <= 1;
        for (int axis = 0; axis < 2; axis++) reach.along[axis] |= (uint32_t)(by[axis] != 0) << now->which;
    }
    return reach;
}

static struct tile_layout march_layout_of(const struct grid *grid, struct reach reach,
                                          const struct tiling *tiling) {
    struct tile_layout layout = {.halo = {reach.along[0] ? roundup(tiling->steps, tiling->columns) : 0},
                                 .band_rows = howmany(grid->extent[1], tiling->bands)};
    layout.tiles_across = howmany(grid->extent[0], 32 * tiling->columns - 2 * layout.halo[0]);
    layout.tiles = howmany(layout.tiles_across * tiling->bands, tiling->warps);
    return layout;
}

struct tile_layout tile_layout_of(const struct grid *grid, struct reach reach, const struct tiling *tiling,
                                  int steps) {
    if (tiling->bands) return march_layout_of(grid, reach, tiling);
    int rings = steps * grid->stage_count, columns = tiling_is_aligned(grid, tiling) ? tiling->columns : 1;
    struct tile_layout layout = {
        .halo = {reach.along[0] ? roundup(rings, columns) : 0, reach.along[1] ? rings : 0}};
    int64_t width = 32 * tiling->columns - 2 * layout.halo[0],
            height = tiling->warps * tiling->rows - 2 * layout.halo[1];
    if (width <= 0 || height <= 0) return layout;
    layout.tiles_across = howmany(grid->extent[0], width);
    layout.tiles = layout.tiles_across * howmany(grid->extent[1], height);
    if (reach.along[1])
        layout.shared_bytes = grid_state_bytes(grid) / grid->cells * 2 * MIN(2, tiling->rows) *
                              tiling->warps * 32 * tiling->columns;
    return layout;
}

/* ---- Estimates. */

#define LAUNCH_CYCLES 1400.0
#define MEMORY_BYTES_PER_CYCLE 12.3 /* for each multiprocessor */
#define TILE_BYTES_PER_CYCLE 20.0
enum { SCHEDULERS = 4, THREAD_REGISTERS_MAX = 255, STEPS_MAX = 32 };
/* Of a thread's unrolled cells, which keeps compiling under a second. */
enum { UNROLLED_WORK_MAX = 1100 };

struct costs {
    const struct grid *grid;
    const struct gpu_traits *gpu;
    struct reach reach;
    int sharers, words; /* a number's, of 32 bits */
    double work;        /* instructions for a cell's slopes */
    double cell;        /* issue slots for a cell's stage */
    double memory;      /* cycles to read and write the state */
};

static double work_of(const struct program *program) {
    double work = 0;
    for (const struct instruction *now = program->code; now < program->code + program->length; now++) {
        if (!(now->depends & ON_CELL) || (now->op <= OP_OUTPUT && now->op != OP_NOISE)) continue;
        work += now->op == OP_RECIPROCAL ? 7 : now->op == OP_NOISE || operation_is_costly(now->op) ? 30 : 1;
    }
    return work;
}

/* Two costs that overlap the more, the higher the power. */
static double overlapped(double a, double b, double power) {
    return pow(pow(a, power) + pow(b, power), 1 / power);
}

static double stage_cycles(const struct costs *c) {
    const struct grid *grid = c->grid;
    double cells = (double)grid->cells * c->sharers / c->gpu->multiprocessors;
    double issue = cells / 32 / SCHEDULERS * (c->cell + 25.0 * c->words * grid->slopes->outputs);
    return grid->stage_count *
           (2 * LAUNCH_CYCLES + overlapped(issue, c->memory * (grid->stage_count > 1 ? 1.8 : 1.1), 3));
}

static bool registers_suffice(const struct costs *c, const struct tiling *t) {
    int fields = c->grid->slopes->outputs, copies = 1 + (c->grid->stage_count > 1) + c->grid->extras;
    int held =
        c->words * t->columns * (t->rows * (fields * copies + c->grid->map_count) + MIN(t->rows, 2) * fields);
    return held + 2 * c->words * fields + 24 <=
           MIN(THREAD_REGISTERS_MAX, MULTIPROCESSOR_REGISTERS / (32 * t->warps * t->blocks));
}

/* For one step; infinite if the tiling does not fit. */
static double tile_cycles(const struct costs *c, const struct tiling *t) {
    struct tile_layout layout = tile_layout_of(c->grid, c->reach, t, t->steps);
    if (!layout.tiles || (layout.shared_bytes + 1024) * t->blocks > c->gpu->shared_bytes) return INFINITY;
    double turns = t->steps * c->grid->stage_count, words = c->words * c->grid->slopes->outputs,
           height = t->rows * t->warps;
    double turn = t->rows * t->columns * c->cell +
                  words * (3.3 * t->rows + 0.5 * t->columns * (2 + MIN(t->rows, 2))) + 25;
    double busy_warps = t->warps * (1 - fmax(0, layout.halo[1] - t->rows) / height);
    double moving = 32.0 * t->columns * height * words * 4 *
                    (tiling_is_aligned(c->grid, t) ? 1 : sqrt(t->columns)) / TILE_BYTES_PER_CYCLE;
    double throughput = turns * turn * busy_warps / SCHEDULERS + moving;
    double latency = turns * turn * fmax(1.76, busy_warps / SCHEDULERS) + moving + 230;
    /* Those of a multiprocessor. In a crowd, other jobs fill the gaps. */
    double tiles = fmax(1, (double)layout.tiles * c->sharers / c->gpu->multiprocessors);
    if (c->sharers == 1) tiles = ceil(tiles);
    return (LAUNCH_CYCLES + overlapped(tiles * overlapped(throughput, latency / fmin(t->blocks, tiles), 3),
                                       c->memory, 3 * t->blocks)) /
           t->steps;
}

/* Marching is 5 to 25% quicker than tiles for light float64 models beyond the cache, and takes 0.8 s more to
 * compile. It needs all of a thread's registers, and tall bands that fill the GPU at once. */
static bool march_choose(const struct costs *c, struct tiling *chosen) {
    enum { LIGHT_WORK = 17, WORK_MAX = 30, BAND_ROWS_MIN = 80 };
    const double repaying_values = 3e12;
    const struct grid *grid = c->grid;
    int fields = grid->slopes->outputs;
    if (grid->is_narrow || grid->stage_count != 1 || grid->map_count || fields > 2 || !c->reach.along[1] ||
        c->work > WORK_MAX || c->sharers > 1 || c->gpu->wide_slowdown > 2 || c->memory == 0 ||
        grid->steps_left * grid->cells * fields < repaying_values)
        return false;
    struct tiling t = {
        .columns = 4 / fields, .warps = 4, .blocks = 2, .steps = c->work <= LIGHT_WORK ? 8 : 7, .bands = 1};
    int64_t warps = (int64_t)c->gpu->multiprocessors * t.blocks * t.warps,
            strips = march_layout_of(grid, c->reach, &t).tiles_across;
    t.bands = (int)(warps / strips);
    if (!tiling_is_aligned(grid, &t) || 10 * strips * t.bands < 9 * warps ||
        grid->extent[1] < BAND_ROWS_MIN * t.bands)
        return false;
    *chosen = t;
    return true;
}

struct tiling tiling_choose(const struct grid *grid, const struct gpu_traits *gpu, int sharers) {
    static const int row_counts[] = {1, 2, 3, 4, 6, 8, 10},
                     block_shapes[][2] = {{1, 8}, {8, 1}, {8, 2}, {12, 1}, {16, 1}};
    struct costs c = {grid, gpu, reach_of(grid), sharers, grid->is_narrow ? 1 : 2, work_of(grid->slopes)};
    struct tiling best = {0};
    if (!grid->may_block || !c.reach.suits_tiles) return best;
    c.cell = (c.work + grid->slopes->outputs * (grid->stage_count > 1 ? 8 : 1)) *
             (grid->is_narrow ? 1 : 0.82 * gpu->wide_slowdown);
    double bytes = 2.0 * (double)grid_state_bytes(grid) * sharers;
    c.memory =
        bytes > 0.8 * (double)gpu->cache_bytes ? bytes / MEMORY_BYTES_PER_CYCLE / gpu->multiprocessors : 0;
    if (march_choose(&c, &best)) return best;
    double least = stage_cycles(&c);
    for (int columns = 1; columns * c.words <= 4; columns *= 2) {
        for (int k = 0; k < COUNT_OF(row_counts) * COUNT_OF(block_shapes); k++) {
            const int *block = block_shapes[k / COUNT_OF(row_counts)];
            struct tiling t = {columns, row_counts[k % COUNT_OF(row_counts)], block[0], block[1]};
            if (!registers_suffice(&c, &t) || t.rows * t.columns * c.work > UNROLLED_WORK_MAX) continue;
            for (t.steps = 1; t.steps <= STEPS_MAX; t.steps++) {
                double cycles = tile_cycles(&c, &t);
                if (cycles < least) least = cycles, best = t;
            }
        }
    }
    return best;
}
