/* The kernel that takes several stages for each pass through memory, for 3D models that look only at the
 * nearest neighbours along an axis. A block carries its tile along z. For each stage it keeps two layers, and
 * each layer that it reads completes one more layer of every stage. */

enum { LEVELS = STEPS * STAGES };

struct layer {
    patch<FIELDS> value;
    patch<FIELDS> base, extra; /* for methods of several stages */
};

struct prism_cell : place {
    const struct layer &behind, &own, &ahead;
    const struct rim &rim;
    int row, column;
    number slope[FIELDS];

    __device__ __forceinline__ number field(int which, int dx, int dy, int dz) const {
        if (dz) return (dz < 0 ? behind : ahead).value[row][which].at[column];
        return rim.read(own.value, which, row + dy, column + dx);
    }
    __device__ __forceinline__ number map(int which) const {
        return __ldg(values_at(launch, FIELDS + which, at[0], at[1], at[2]));
    }
    __device__ __forceinline__ void output(int which, number value) {
        slope[which] = value;
    }
};

extern "C" __global__ __launch_bounds__(32 * WARPS,
                                        BLOCKS) void run(const __grid_constant__ struct grid_launch launch,
                                                         const __grid_constant__ struct constants constants) {
    last_launch_await();
    int depth = launch.extent[2], first = blockIdx.y * launch.band_length,
        end = min(depth, first + launch.band_length);
    struct corner corner = corner_of(launch, blockIdx.x);
    struct spots at = spots_of(launch, corner);
    struct grid_clock clock = clock_of(launch);
    struct layer behind[LEVELS] = {}, own[LEVELS] = {}, next = {};
    int z = modulo(first - LEVELS, depth);
    patch_load(launch, at, z, next.value);
#pragma unroll 1
    for (int turn = 0, done = first - 2 * LEVELS; done < end; turn++, done++, z = wrapped(z, 1, depth)) {
        struct layer ahead = next;
        patch_load(launch, at, wrapped(z, 1, depth), next.value);
        EACH(level, LEVELS) edges_leave(own[level].value, turn % 2 * LEVELS + level);
        __syncthreads();
        EACH(level, LEVELS) {
            struct layer advanced = own[level];
            if (level % STAGES == 0)
                EACH(row, ROWS) EACH(field, FIELDS) advanced.base[row][field] = advanced.value[row][field];
            /* A level's first layers would be spoilt, and one beyond the launch's steps only passes them on.
             */
            if (turn > 2 * level + 1 && level / STAGES < launch.steps) {
                const struct stage &stage = launch.stages[level % STAGES];
                struct moment now = moment_of(launch, clock, level / STAGES, stage);
                struct rim rim;
                rim.edges_take(turn % 2 * LEVELS + level);
                EACH(row, ROWS) {
                    rim.sides_take(own[level].value, row);
                    EACH(column, COLUMNS) {
                        struct prism_cell cell = {
                            {launch, {at.x[column], at.y[row], modulo(z - 1 - level, depth)}},
                            behind[level],
                            own[level],
                            ahead,
                            rim,
                            row,
                            column};
                        slopes(constants, now, cell);
                        EACH(field, FIELDS)
                        stage_apply(stage, advanced.base[row][field].at[column], cell.slope[field],
                                    advanced.value[row][field].at[column],
                                    advanced.extra[row][field].at[column]);
                    }
                }
            }
            behind[level] = own[level], own[level] = ahead, ahead = advanced;
        }
        if (done >= first) patch_store(launch, corner, done, ahead.value);
    }
}
