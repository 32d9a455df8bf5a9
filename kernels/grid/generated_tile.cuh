/* The kernel that takes several steps for each pass through memory, for 1D and 2D models that look only at
 * the nearest neighbours along an axis. A block holds a tile in its registers. Neighbours along x come by
 * shuffle, and those of the next warp along y through shared memory. Each stage spoils one more ring of cells
 * at the tile's edge, so tiles overlap by a halo and only their middles are stored. */

enum { HEIGHT = WARPS * ROWS };

/* Every index is known once the loops are unrolled, which keeps all this in registers. */
struct share {
    segment value[ROWS][FIELDS + MAPS];
    segment base[ROWS][FIELDS], extra[ROWS][FIELDS]; /* for methods of several stages */
    segment slope[2][FIELDS];                        /* a row changes only once the next has used it */
    segment above[FIELDS], below[FIELDS];
    number left[FIELDS], right[FIELDS];
    int x[COLUMNS], y[ROWS];
};

struct tile_cell : place {
    struct share &own;
    int row, column;

    __device__ __forceinline__ number field(int which, int dx, int dy, int) const {
        if (row + dy < 0) return own.above[which].at[column];
        if (row + dy == ROWS) return own.below[which].at[column];
        if (column + dx < 0) return own.left[which];
        if (column + dx == COLUMNS) return own.right[which];
        return own.value[row + dy][which].at[column + dx];
    }
    __device__ __forceinline__ number map(int which) const {
        return own.value[row][FIELDS + which].at[column];
    }
    __device__ __forceinline__ void output(int which, number slope) const {
        own.slope[row % 2][which].at[column] = slope;
    }
};

struct corner {
    int left, top;
};

__device__ __forceinline__ struct corner corner_of(const struct grid_launch &launch) {
    int row = blockIdx.x / launch.tiles_across, column = blockIdx.x - row * launch.tiles_across;
    return {column * (WIDTH - 2 * launch.halo[0]) - launch.halo[0],
            row * (HEIGHT - 2 * launch.halo[1]) - launch.halo[1]};
}

__device__ __forceinline__ void places_find(const struct grid_launch &launch, struct share &own) {
    struct corner corner = corner_of(launch);
    EACH(column, COLUMNS)
    own.x[column] = IS_ALIGNED && column
                        ? own.x[0] + column
                        : modulo(corner.left + threadIdx.x * COLUMNS + column, launch.extent[0]);
    EACH(row, ROWS)
    own.y[row] = row ? wrapped(own.y[row - 1], 1, launch.extent[1])
                     : modulo(corner.top + threadIdx.y * ROWS, launch.extent[1]);
}

__device__ __forceinline__ void tile_load(const struct grid_launch &launch, struct share &own) {
    EACH(row, ROWS) EACH(plane, FIELDS + MAPS) {
        if (IS_ALIGNED)
            own.value[row][plane] = *(const segment *)values_at(launch, plane, own.x[0], own.y[row]);
        else
            EACH(column, COLUMNS)
        own.value[row][plane].at[column] = *values_at(launch, plane, own.x[column], own.y[row]);
    }
}

__device__ __forceinline__ void tile_store(const struct grid_launch &launch, const struct share &own) {
    auto [left, top] = corner_of(launch);
    int x = threadIdx.x * COLUMNS, y = threadIdx.y * ROWS;
    long long cells = (long long)launch.extent[0] * launch.extent[1];
    int x_end = min(WIDTH - launch.halo[0], launch.extent[0] - left),
        y_end = min(HEIGHT - launch.halo[1], launch.extent[1] - top);
    EACH(row, ROWS) {
        if (y + row < launch.halo[1] || y + row >= y_end) continue;
        number *first = (number *)launch.out + ((top + y + row) * launch.extent[0] + left + x);
        EACH(column, IS_ALIGNED ? 1 : COLUMNS) {
            if (x + column < launch.halo[0] || x + column >= x_end) continue;
            EACH(field, FIELDS) {
                if (IS_ALIGNED)
                    *(segment *)(first + field * cells) = own.value[row][field];
                else
                    first[field * cells + column] = own.value[row][field].at[column];
            }
        }
    }
}

/* Each warp leaves its first and last row. Two sets take turns, so that one barrier a stage is enough. */
__device__ __forceinline__ void rows_exchange(struct share &own, int set) {

    enum { EDGES = ROWS > 1 ? 2 : 1 };
    extern __shared__ segment shared[];
    int warp = threadIdx.y;
    auto edge = [&](int of, int side, int field) -> segment & {
        return shared[(((set * WARPS + of) * EDGES + side % EDGES) * FIELDS + field) * 32 + threadIdx.x];
    };
    EACH(field, FIELDS)
    EACH(side, EDGES) if (REACHES(field, 1)) edge(warp, side, field) = own.value[side ? ROWS - 1 : 0][field];
    __syncthreads();
    EACH(field, FIELDS) if (REACHES(field, 1)) {
        own.above[field] = edge(max(warp - 1, 0), 1, field);
        own.below[field] = edge(min(warp + 1, WARPS - 1), 0, field);
    }
}

__device__ __forceinline__ void row_advance(const struct stage &stage, struct share &own, int row) {
    EACH(field, FIELDS) EACH(column, COLUMNS) {
        number &y = own.value[row][field].at[column], &extra = own.extra[row][field].at[column];
        number slope = own.slope[row % 2][field].at[column], base = own.base[row][field].at[column];
        if (STAGES == 1) {
            y = STAGE_EULER(stage, y, slope);
            continue;
        }
        number mixed = EXTRAS ? weight(stage.extra[0]) * extra : 0;
        if (EXTRAS) extra = STAGE_KEPT(stage, base, y, extra, slope);
        y = STAGE_OUT(stage, base, y, mixed, slope);
    }
}

__device__ __forceinline__ void tile_advance(const struct grid_launch &launch,
                                             const struct constants &constants, struct share &own) {
    struct grid_clock clock = clock_of(launch);
    /* A warp rests once all its rows are in the spoilt rings. */
    int y = threadIdx.y * ROWS, from_edge = REACHES_Y ? min(y + ROWS - 1, HEIGHT - 1 - y) : 1 << 30;
#pragma unroll 1
    for (unsigned turn = 0; turn < launch.steps * STAGES; turn++) {
        const struct stage &stage = launch.stages[turn % STAGES];
        if (REACHES_Y) rows_exchange(own, turn % 2);
        if (turn >= from_edge) continue;
        if (STAGES > 1 && turn % STAGES == 0)
            EACH(row, ROWS) EACH(field, FIELDS) own.base[row][field] = own.value[row][field];
        struct moment now = moment_of(launch, clock, turn / STAGES, stage);
        EACH(row, ROWS) {
            EACH(field, FIELDS) if (REACHES(field, 0)) {
                own.left[field] = __shfl_up_sync(0xffffffff, own.value[row][field].at[COLUMNS - 1], 1);
                own.right[field] = __shfl_down_sync(0xffffffff, own.value[row][field].at[0], 1);
            }
            EACH(column, COLUMNS) {
                struct tile_cell cell = {{launch, {own.x[column], own.y[row]}}, own, row, column};
                slopes(constants, now, cell);
            }
            if (row > 0) row_advance(stage, own, row - 1);
        }
        row_advance(stage, own, ROWS - 1);
    }
}

extern "C" __global__ __launch_bounds__(32 * WARPS,
                                        BLOCKS) void run(const __grid_constant__ struct grid_launch launch,
                                                         const __grid_constant__ struct constants constants) {
    last_launch_await();
    struct share own = {};
    places_find(launch, own);
    tile_load(launch, own);
    tile_advance(launch, constants, own);
    tile_store(launch, own);
}
