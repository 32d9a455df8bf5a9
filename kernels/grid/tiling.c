/* Chooses a tiling by estimating the time of each. The figures are in cycles, and were fitted on an H100. */
#include "kernels/grid/source.h"

#include <math.h>
#include <sys/param.h>

struct reach reach_of(const struct grid *grid) {
    const struct program *program = grid->slopes;
    struct reach reach = {.suits_tiles = program->outputs <= TILE_FIELDS_MAX};
    for (const struct instruction *now = program->code;
         now < program->code + program->length && reach.suits_tiles; now++) {
        if (now->op != OP_FIELD) continue;
        const int8_t *by = now->offset.along;
        reach.suits_tiles = by[0] * by[0] + by[1] * by[1] + by[2] * by[2] <= 1;
        for (int axis = 0; axis < 2; axis++) reach.along[axis] |= (uint32_t)(by[axis] != 0) << now->which;
    }
    return reach;
}

static struct tile_layout march_layout_of(const struct grid *grid, struct reach reach,
                                          const struct tiling *tiling) {
    struct tile_layout layout = {.halo = {reach.along[0] ? roundup(tiling->steps, tiling->columns) : 0},
                                 .band_length = howmany(grid->extent[1], tiling->bands),
                                 .launched_bands = 1};
    layout.tiles_across = howmany(grid->extent[0], 32 * tiling->columns - 2 * layout.halo[0]);
    layout.tiles = howmany(layout.tiles_across * tiling->bands, tiling->warps);
    return layout;
}

struct tile_layout tile_layout_of(const struct grid *grid, struct reach reach, const struct tiling *tiling,
                                  int steps) {
    if (tiling->bands && grid->extent[2] == 1) return march_layout_of(grid, reach, tiling);
    int rings = steps * grid->stage_count, columns = tiling_is_aligned(grid, tiling) ? tiling->columns : 1;
    struct tile_layout layout = {
        .halo = {reach.along[0] ? roundup(rings, columns) : 0, reach.along[1] ? rings : 0},
        .launched_bands = 1};
    int64_t width = 32 * tiling->columns - 2 * layout.halo[0],
            height = tiling->warps * tiling->rows - 2 * layout.halo[1];
    if (width <= 0 || height <= 0) return layout;
    layout.tiles_across = howmany(grid->extent[0], width);
    layout.tiles = layout.tiles_across * howmany(grid->extent[1], height);
    if (reach.along[1])
        layout.shared_bytes = grid_state_bytes(grid) / grid->cells * 2 * MIN(2, tiling->rows) *
                              tiling->warps * 32 * tiling->columns;
    if (!tiling->bands) return layout;
    layout.shared_bytes *= (int64_t)tiling->steps * grid->stage_count;
    layout.band_length = howmany(grid->extent[2], tiling->bands);
    layout.launched_bands = howmany(grid->extent[2], layout.band_length);
    return layout;
}

/* ---- Estimates. */

#define LAUNCH_CYCLES 1400.0
#define MEMORY_BYTES_PER_CYCLE 12.3 /* for each multiprocessor */
#define TILE_BYTES_PER_CYCLE 20.0
#define LONE_ISSUE_CYCLES 1.76 /* for a warp that has its scheduler to itself */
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
    double memory;      /* cycles to read the maps, and to read and write the state */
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
    double word = grid->extent[2] > 1 ? 65 : 25; /* issue slots to address, load and store one */
    double issue = cells / 32 / SCHEDULERS * (c->cell + word * c->words * grid->slopes->outputs);
    return grid->stage_count *
           (2 * LAUNCH_CYCLES + overlapped(issue, c->memory * (grid->stage_count > 1 ? 1.8 : 1.1), 3));
}

static bool registers_suffice(const struct tiling *t, double held) {
    return held + 24 <= MIN(THREAD_REGISTERS_MAX, MULTIPROCESSOR_REGISTERS / (32 * t->warps * t->blocks));
}

static bool tile_fits(const struct costs *c, const struct tiling *t) {
    int fields = c->grid->slopes->outputs, copies = 1 + (c->grid->stage_count > 1) + c->grid->extras;
    int held = t->columns * (t->rows * (fields * copies + c->grid->map_count) + MIN(t->rows, 2) * fields);
    return registers_suffice(t, c->words * (held + 2 * fields)) &&
           t->rows * t->columns * c->work <= UNROLLED_WORK_MAX;
}

static bool prism_fits(const struct costs *c, const struct tiling *t) {
    enum { ROWS_MAX = 4 }; /* more are no quicker */
    int levels = t->steps * c->grid->stage_count,
        layers = 2 * levels + 2 + (levels - t->steps) * (1 + c->grid->extras);
    int held = c->grid->slopes->outputs * t->columns * (t->rows * layers + 2) +
               c->grid->map_count * t->columns * t->rows * (levels + 1);
    return t->rows <= ROWS_MAX && registers_suffice(t, c->words * (held + c->work / 4) + t->rows) &&
           levels * t->rows * t->columns * c->work <= UNROLLED_WORK_MAX;
}

/* Of one block. */
struct tile_costs {
    struct tile_layout layout;
    double turn;   /* a warp's issue slots for one stage */
    double moving; /* cycles to load and store the tile */
    double queued; /* blocks for each multiprocessor. In a crowd, other jobs fill the gaps. */
};

static bool tile_costs_find(const struct costs *c, const struct tiling *t, struct tile_costs *tile) {
    tile->layout = tile_layout_of(c->grid, c->reach, t, t->steps);
    double words = c->words * c->grid->slopes->outputs,
           blocks = (double)tile->layout.tiles * tile->layout.launched_bands * c->sharers;
    tile->turn = t->rows * t->columns * c->cell +
                 words * (3.3 * t->rows + 0.5 * t->columns * (2 + MIN(t->rows, 2))) + 25;
    tile->moving = 32.0 * t->columns * t->rows * t->warps * words * 4 *
                   (tiling_is_aligned(c->grid, t) ? 1 : sqrt(t->columns)) / TILE_BYTES_PER_CYCLE;
    tile->queued = fmax(1, blocks / c->gpu->multiprocessors);
    if (c->sharers == 1) tile->queued = ceil(tile->queued);
    return blocks > 0 && (tile->layout.shared_bytes + 1024) * t->blocks <= c->gpu->shared_bytes;
}

/* For one step; infinite if the tiling does not fit. */
static double tile_cycles(const struct costs *c, const struct tiling *t) {
    struct tile_costs tile;
    if (!tile_costs_find(c, t, &tile)) return INFINITY;
    double issue = t->steps * c->grid->stage_count * tile.turn;
    double busy_warps = t->warps * (1 - fmax(0, tile.layout.halo[1] - t->rows) / (t->rows * t->warps));
    double throughput = issue * busy_warps / SCHEDULERS + tile.moving;
    double latency = issue * fmax(LONE_ISSUE_CYCLES, busy_warps / SCHEDULERS) + tile.moving + 230;
    double block = overlapped(throughput, latency / fmin(t->blocks, tile.queued), 3);
    return (LAUNCH_CYCLES + overlapped(tile.queued * block, c->memory, 3 * t->blocks)) / t->steps;
}

/* The same for the prism kernel, which reads a layer ahead. */
static double prism_cycles(const struct costs *c, const struct tiling *t) {
    struct tile_costs tile;
    if (!tile_costs_find(c, t, &tile)) return INFINITY;
    double levels = t->steps * c->grid->stage_count, depth = tile.layout.band_length;
    double issue = 1.25 * levels * (depth + levels - 1) * tile.turn *
                   fmax(LONE_ISSUE_CYCLES / fmin(t->blocks, tile.queued), (double)t->warps / SCHEDULERS);
    double moving =
        0.8 * (depth + 2 * levels) * tile.moving * (1 + 0.5 * c->grid->map_count / c->grid->slopes->outputs);
    return (LAUNCH_CYCLES + overlapped(tile.queued * (issue + moving), c->memory, 3)) / t->steps;
}

struct choice {
    struct tiling tiling;
    double cycles;
};

static void choice_offer(struct choice *best, struct tiling t, double cycles) {
    if (cycles < best->cycles) *best = (struct choice){t, cycles};
}

static void tiles_try(const struct costs *c, struct tiling t, struct choice *best) {
    for (t.steps = 1; t.steps <= STEPS_MAX && tile_fits(c, &t); t.steps++)
        choice_offer(best, t, tile_cycles(c, &t));
}

/* With at least two levels, and as many bands as fill the GPU a whole number of times. */
static void prisms_try(const struct costs *c, struct tiling t, struct choice *best) {
    enum { FILLS_MAX = 5 };
    t.bands = 1;
    for (t.steps = c->grid->stage_count > 1 ? 1 : 2; t.steps <= STEPS_MAX && prism_fits(c, &t); t.steps++) {
        int64_t tiles = tile_layout_of(c->grid, c->reach, &t, t.steps).tiles * c->sharers;
        for (int64_t fills = 1; tiles && fills <= FILLS_MAX; fills++) {
            t.bands =
                (int)MIN(c->grid->extent[2] / 2, MAX(1, fills * c->gpu->multiprocessors * t.blocks / tiles));
            choice_offer(best, t, prism_cycles(c, &t));
        }
    }
}

/* Marching is 5 to 25% quicker than tiles for light float64 models beyond the cache, and takes 0.8 s more to
 * compile. It needs all of a thread's registers, and tall bands that fill the GPU at once. */
static bool march_choose(const struct costs *c, struct tiling *chosen) {
    enum { LIGHT_WORK = 17, WORK_MAX = 30, BAND_ROWS_MIN = 80 };
    const double repaying_values = 3e12;
    const struct grid *grid = c->grid;
    int fields = grid->slopes->outputs;
    if (grid->extent[2] > 1 || grid->is_narrow || grid->stage_count != 1 || grid->map_count || fields > 2 ||
        !c->reach.along[1] || c->work > WORK_MAX || c->sharers > 1 || c->gpu->wide_slowdown > 2 ||
        c->memory == 0 || grid->steps_left * grid->cells * fields < repaying_values)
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
    struct choice best = {0};
    if (!grid->may_block || !c.reach.suits_tiles) return best.tiling;
    c.cell = (c.work + grid->slopes->outputs * (grid->stage_count > 1 ? 8 : 1)) *
             (grid->is_narrow ? 1 : 0.82 * gpu->wide_slowdown);
    double bytes = 4.0 * c.words * grid->cells * (2 * grid->slopes->outputs + grid->map_count) * sharers;
    c.memory =
        bytes > 0.8 * (double)gpu->cache_bytes ? bytes / MEMORY_BYTES_PER_CYCLE / gpu->multiprocessors : 0;
    if (march_choose(&c, &best.tiling)) return best.tiling;
    best.cycles = stage_cycles(&c);
    for (int columns = 1; columns * c.words <= 4; columns *= 2) {
        for (int k = 0; k < COUNT_OF(row_counts) * COUNT_OF(block_shapes); k++) {
            const int *block = block_shapes[k / COUNT_OF(row_counts)];
            struct tiling t = {columns, row_counts[k % COUNT_OF(row_counts)], block[0], block[1]};
            (grid->extent[2] > 1 ? prisms_try : tiles_try)(&c, t, &best);
        }
    }
    return best.tiling;
}
