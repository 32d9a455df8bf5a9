/* A tile of the x-y plane in a block's registers, of which each thread has a patch. Neighbours along x come
 * by shuffle, and those of the next warp along y through shared memory. Each stage spoils one more ring of
 * cells at the tile's edge, so tiles overlap by a halo and only their middles are stored.
 *
 * Every index is known once the loops are unrolled, which keeps patches in registers. */

enum { HEIGHT = WARPS * ROWS };

using patch = segment[ROWS][FIELDS + MAPS];

struct corner {
    int left, top;
};

__device__ __forceinline__ struct corner corner_of(const struct grid_launch &launch, int tile) {
    int row = tile / (unsigned)launch.tiles_across, column = tile - row * launch.tiles_across;
    return {column * (WIDTH - 2 * launch.halo[0]) - launch.halo[0],
            row * (HEIGHT - 2 * launch.halo[1]) - launch.halo[1]};
}

/* Where in the grid a patch's columns and rows are. */
struct spots {
    int x[COLUMNS], y[ROWS];
};

__device__ __forceinline__ struct spots spots_of(const struct grid_launch &launch, struct corner corner) {
    struct spots at;
    EACH(column, COLUMNS)
    at.x[column] = IS_ALIGNED && column
                       ? at.x[0] + column
                       : modulo(corner.left + threadIdx.x * COLUMNS + column, launch.extent[0]);
    EACH(row, ROWS)
    at.y[row] = row ? wrapped(at.y[row - 1], 1, launch.extent[1])
                    : modulo(corner.top + threadIdx.y * ROWS, launch.extent[1]);
    return at;
}

/* Arrays [first, end) of layer z. */
__device__ __forceinline__ void patch_load(const struct grid_launch &launch, const struct spots &at, int z,
                                           int first, int end, patch &value) {
    EACH(row, ROWS) EACH(array, FIELDS + MAPS) {
        if (array < first || array >= end) continue;
        if (IS_ALIGNED)
            value[row][array] = *(const segment *)values_at(launch, array, at.x[0], at.y[row], z);
        else
            EACH(column, COLUMNS)
        value[row][array].at[column] = *values_at(launch, array, at.x[column], at.y[row], z);
    }
}

__device__ __forceinline__ void patch_store(const struct grid_launch &launch, struct corner corner, int z,
                                            const patch &value) {
    auto [left, top] = corner;
    int x = threadIdx.x * COLUMNS, y = threadIdx.y * ROWS;
    long long cells = cells_of(launch);
    int x_end = min(WIDTH - launch.halo[0], launch.extent[0] - left),
        y_end = min(HEIGHT - launch.halo[1], launch.extent[1] - top);
    EACH(row, ROWS) {
        if (y + row < launch.halo[1] || y + row >= y_end) continue;
        number *first =
            (number *)launch.out + ((z * launch.extent[1] + top + y + row) * launch.extent[0] + left + x);
        EACH(column, IS_ALIGNED ? 1 : COLUMNS) {
            if (x + column < launch.halo[0] || x + column >= x_end) continue;
            EACH(field, FIELDS) {
                if (IS_ALIGNED)
                    *(segment *)(first + field * cells) = value[row][field];
                else
                    first[field * cells + column] = value[row][field].at[column];
            }
        }
    }
}

/* Each warp's first and last row, in one of several sets. Sets take turns, so that one barrier between
 * leaving and taking is enough. */
enum { EDGES = ROWS > 1 ? 2 : 1 };

__device__ __forceinline__ segment &edge_at(int set, int warp, int side, int field) {
    extern __shared__ segment shared[];
    return shared[(((set * WARPS + warp) * EDGES + side % EDGES) * FIELDS + field) * 32 + threadIdx.x];
}

__device__ __forceinline__ void edges_leave(const patch &value, int set) {
    EACH(field, FIELDS)
    EACH(side, EDGES)
    if (REACHES(field, 1)) edge_at(set, threadIdx.y, side, field) = value[side ? ROWS - 1 : 0][field];
}

/* The cells around a patch: those beside it for one row at a time. */
struct rim {
    segment above[FIELDS], below[FIELDS];
    number left[FIELDS], right[FIELDS];

    __device__ __forceinline__ void edges_take(int set) {
        int warp = threadIdx.y;
        EACH(field, FIELDS) if (REACHES(field, 1)) {
            above[field] = edge_at(set, max(warp - 1, 0), 1, field);
            below[field] = edge_at(set, min(warp + 1, WARPS - 1), 0, field);
        }
    }
    __device__ __forceinline__ void sides_take(const patch &value, int row) {
        EACH(field, FIELDS) if (REACHES(field, 0)) {
            left[field] = __shfl_up_sync(0xffffffff, value[row][field].at[COLUMNS - 1], 1);
            right[field] = __shfl_down_sync(0xffffffff, value[row][field].at[0], 1);
        }
    }
    __device__ __forceinline__ number read(const patch &value, int field, int row, int column) const {
        if (row < 0) return above[field].at[column];
        if (row == ROWS) return below[field].at[column];
        if (column < 0) return left[field];
        return column == COLUMNS ? right[field] : value[row][field].at[column];
    }
};

__device__ __forceinline__ void stage_apply(const struct stage &stage, number base, number slope, number &y,
                                            number &extra) {
    if (STAGES == 1) {
        y = STAGE_EULER(stage, y, slope);
        return;
    }
    number mixed = EXTRAS ? weight(stage.extra[0]) * extra : 0;
    if (EXTRAS) extra = STAGE_KEPT(stage, base, y, extra, slope);
    y = STAGE_OUT(stage, base, y, mixed, slope);
}
