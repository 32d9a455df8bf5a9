/* A grid's kernels as CUDA source, and the choice between them. Plain C, so that it is tested without a GPU.
 */
#pragma once

#include "kernels/grid/grid.h"

enum {
    STAGE_THREADS = 256,
    CONSTANTS_BY_VALUE_MAX = 384,
    TILE_FIELDS_MAX = 32,
    MULTIPROCESSOR_REGISTERS = 65536
};

struct gpu_traits {
    int architecture; /* 90 for sm_90 */
    int multiprocessors;
    int wide_slowdown; /* how many times slower float64 arithmetic is */
    int64_t shared_bytes, cache_bytes;
};

/* Which fields are read at the next cell along x and along y, a bit for each. */
struct reach {
    uint32_t along[2];
    bool suits_tiles;
};
struct reach reach_of(const struct grid *grid);

/* The quickest, by an estimate, while `sharers` jobs use the GPU. It has no steps if that is the stage
 * kernel. */
struct tiling tiling_choose(const struct grid *grid, const struct gpu_traits *gpu, int sharers);

/* What a launch of `steps` steps looks like. */
struct tile_layout {
    int halo[2], band_length;
    int launched_bands;                        /* each has all the tiles; 1 but for a 3D grid */
    int64_t tiles_across, tiles, shared_bytes; /* no tiles if the halo leaves no room */
};
struct tile_layout tile_layout_of(const struct grid *grid, struct reach reach, const struct tiling *tiling,
                                  int steps);

/* Whether a thread's columns can move as one access. */
static inline bool tiling_is_aligned(const struct grid *grid, const struct tiling *tiling) {
    return grid->extent[0] % tiling->columns == 0;
}

/* Cells for each thread of the stage kernel. */
int stage_cells(const struct grid *grid);

/* The kernel that the tiling names. It depends on no parameter's value, and
 * its first line names the architecture. The caller frees it; NULL if out of memory. */
char *grid_source(const struct grid *grid, const struct tiling *tiling, int architecture);

/* The kernel's second argument: a scalar for each use of a constant. Gives how many, and fills `scalars` if
 * set. */
int grid_constants(const struct grid *grid, union scalar *scalars);
