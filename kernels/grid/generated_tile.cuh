/* The kernel that takes several steps for each pass through memory, for 1D and 2D models that look only at
 * the nearest neighbours along an axis. A block keeps one tile for all of them. */

struct share {
    patch value;
    patch base, extra;        /* for methods of several stages */
    segment slope[2][FIELDS]; /* a row changes only once the next has used it */
    struct rim rim;
};

struct tile_cell : place {
    struct share &own;
    int row, column;

    __device__ __forceinline__ number field(int which, int dx, int dy, int) const {
        return own.rim.read(own.value, which, row + dy, column + dx);
    }
    __device__ __forceinline__ number map(int which) const {
        return own.value[row][FIELDS + which].at[column];
    }
    __device__ __forceinline__ void output(int which, number slope) const {
        own.slope[row % 2][which].at[column] = slope;
    }
};

__device__ __forceinline__ void row_advance(const struct stage &stage, struct share &own, int row) {
    EACH(field, FIELDS)
    EACH(column, COLUMNS)
    stage_apply(stage, own.base[row][field].at[column], own.slope[row % 2][field].at[column],
                own.value[row][field].at[column], own.extra[row][field].at[column]);
}

__device__ __forceinline__ void tile_advance(const struct grid_launch &launch,
                                             const struct constants &constants, const struct spots &at,
                                             struct share &own) {
    struct grid_clock clock = clock_of(launch);
    /* A warp rests once all its rows are in the spoilt rings. */
    int y = threadIdx.y * ROWS, from_edge = REACHES_Y ? min(y + ROWS - 1, HEIGHT - 1 - y) : 1 << 30;
#pragma unroll 1
    for (unsigned turn = 0; turn < launch.steps * STAGES; turn++) {
        const struct stage &stage = launch.stages[turn % STAGES];
        if (REACHES_Y) {
            edges_leave(own.value, turn % 2);
            __syncthreads();
            own.rim.edges_take(turn % 2);
        }
        if (turn >= from_edge) continue;
        if (STAGES > 1 && turn % STAGES == 0)
            EACH(row, ROWS) EACH(field, FIELDS) own.base[row][field] = own.value[row][field];
        struct moment now = moment_of(launch, clock, turn / STAGES, stage);
        EACH(row, ROWS) {
            own.rim.sides_take(own.value, row);
            EACH(column, COLUMNS) {
                struct tile_cell cell = {{launch, {at.x[column], at.y[row]}}, own, row, column};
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
    struct spots at = spots_of(launch, corner_of(launch, blockIdx.x));
    patch_load(launch, at, 0, 0, FIELDS + MAPS, own.value);
    tile_advance(launch, constants, at, own);
    patch_store(launch, corner_of(launch, blockIdx.x), 0, own.value);
}
