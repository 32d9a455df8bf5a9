/* The kernel that takes several stages for each pass through memory, for 3D models that look only at the
 * nearest neighbours along an axis. A block carries its tile along z. For each stage it keeps two layers, and
 * each layer that it reads completes one more layer of every stage. */

enum { LEVELS = STEPS * STAGES }; /* one for each stage of each step */

struct layer {
    patch value;
    patch base, extra; /* for methods of several stages */
};

/* What a stage sees of its input. */
struct window {
    struct layer behind, own, ahead;
    struct rim rim;
};

struct prism_cell : place {
    const struct window &in;
    int row, column;
    number slope[FIELDS];

    __device__ __forceinline__ number field(int which, int dx, int dy, int dz) const {
        if (dz) return (dz < 0 ? in.behind : in.ahead).value[row][which].at[column];
        return in.rim.read(in.own.value, which, row + dy, column + dx);
    }
    __device__ __forceinline__ number map(int which) const {
        return in.own.value[row][FIELDS + which].at[column];
    }
    __device__ __forceinline__ void output(int which, number value) {
        slope[which] = value;
    }
};

/* `out` starts as a copy of the window's own layer. */
__device__ __forceinline__ void layer_advance(const struct grid_launch &launch,
                                              const struct constants &constants, const struct stage &stage,
                                              struct moment now, const struct spots &at, int z,
                                              struct window &in, struct layer &out) {
    EACH(row, ROWS) {
        in.rim.sides_take(in.own.value, row);
        EACH(column, COLUMNS) {
            struct prism_cell cell = {{launch, {at.x[column], at.y[row], z}}, in, row, column};
            slopes(constants, now, cell);
            EACH(field, FIELDS)
            stage_apply(stage, out.base[row][field].at[column], cell.slope[field],
                        out.value[row][field].at[column], out.extra[row][field].at[column]);
        }
    }
}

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
    patch_load(launch, at, z, 0, FIELDS, next.value);
#pragma unroll 1
    for (int turn = 0, done = first - 2 * LEVELS; done < end; turn++, done++, z = wrapped(z, 1, depth)) {
        struct layer ahead = next;
        patch_load(launch, at, wrapped(z, 1, depth), 0, FIELDS, next.value);
        patch_load(launch, at, z, FIELDS, FIELDS + MAPS, ahead.value); /* not needed before the next turn */
        EACH(level, LEVELS) edges_leave(own[level].value, turn % 2 * LEVELS + level);
        __syncthreads();
        EACH(level, LEVELS) {
            struct layer advanced = own[level];
            if (level % STAGES == 0)
                EACH(row, ROWS) EACH(field, FIELDS) advanced.base[row][field] = advanced.value[row][field];
            /* A level rests until its input is good, and if the launch has fewer steps. */
            if (turn > 2 * level + 1 && level / STAGES < launch.steps) {
                struct window window = {behind[level], own[level], ahead};
                window.rim.edges_take(turn % 2 * LEVELS + level);
                const struct stage &stage = launch.stages[level % STAGES];
                layer_advance(launch, constants, stage, moment_of(launch, clock, level / STAGES, stage), at,
                              modulo(z - 1 - level, depth), window, advanced);
            }
            behind[level] = own[level], own[level] = ahead, ahead = advanced;
        }
        if (done >= first) patch_store(launch, corner, done, ahead.value);
    }
}
