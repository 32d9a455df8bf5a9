/* The kernel for Euler steps of a 2D model with few fields, on a grid too large for the cache. A warp marches
 * down a strip. For each step it keeps two rows in registers, and each row that it reads completes one more
 * row of every step. So it needs no barrier, and only the strip's sides are computed twice. */

struct row {
    segment field[FIELDS];
};

struct march_cell : place {
    const struct row &above, &own, &below;
    const number *left, *right;
    int column;
    number slope[FIELDS];

    __device__ __forceinline__ number field(int which, int dx, int dy, int) const {
        if (dy) return (dy < 0 ? above : below).field[which].at[column];
        if (column + dx < 0) return left[which];
        return column + dx == COLUMNS ? right[which] : own.field[which].at[column + dx];
    }
    __device__ __forceinline__ void output(int which, number value) {
        slope[which] = value;
    }
};

__device__ __forceinline__ struct row row_load(const struct grid_launch &launch, int x, int y) {
    struct row loaded;
    EACH(field, FIELDS) loaded.field[field] = *(const segment *)values_at(launch, field, x, y);
    return loaded;
}

template <bool IS_WHOLE>
__device__ __forceinline__ void strip_march(const struct grid_launch &launch,
                                            const struct constants &constants) {
    int warp = blockIdx.x * WARPS + threadIdx.y, band = warp / launch.tiles_across, height = launch.extent[1];
    int top = band * launch.band_length, bottom = min(height, top + launch.band_length),
        inside = threadIdx.x * COLUMNS;
    int stored_x =
        (warp - band * launch.tiles_across) * (WIDTH - 2 * launch.halo[0]) - launch.halo[0] + inside;
    int x = modulo(stored_x, launch.extent[0]), y = modulo(top - STEPS, height);
    bool is_stored =
        inside >= launch.halo[0] && inside < WIDTH - launch.halo[0] && stored_x < launch.extent[0];
    if (top >= height) return;
    struct grid_clock clock = clock_of(launch);
    const struct stage &stage = launch.stages[0];
    struct row above[STEPS] = {}, own[STEPS] = {};
    struct row next = row_load(launch, x, y), after_next = row_load(launch, x, wrapped(y, 1, height));
#pragma unroll(IS_WHOLE ? 3 : 1)
    for (int done = top - 2 * STEPS; done < bottom; done++, y = wrapped(y, 1, height)) {
        struct row below = next;
        next = after_next;
        after_next = row_load(launch, x, wrapped(y, 2, height));
        EACH(step, STEPS) {
            struct row advanced = own[step];
            if (IS_WHOLE || step < launch.steps) {
                number left[FIELDS], right[FIELDS];
                EACH(field, FIELDS) if (REACHES(field, 0)) {
                    left[field] = __shfl_up_sync(0xffffffff, own[step].field[field].at[COLUMNS - 1], 1);
                    right[field] = __shfl_down_sync(0xffffffff, own[step].field[field].at[0], 1);
                }
                EACH(column, COLUMNS) {
                    struct march_cell cell = {{launch, {x + column, wrapped(y, -1 - step, height)}},
                                              above[step],
                                              own[step],
                                              below,
                                              left,
                                              right,
                                              column};
                    slopes(constants, moment_of(launch, clock, step, stage), cell);
                    EACH(field, FIELDS)
                    advanced.field[field].at[column] =
                        STAGE_EULER(stage, own[step].field[field].at[column], cell.slope[field]);
                }
            }
            above[step] = own[step], own[step] = below, below = advanced;
        }
        if (!is_stored || done < top) continue;
        number *first = (number *)launch.out + (unsigned)(done * launch.extent[0] + x);
        EACH(field, FIELDS) * (segment *)(first + field * ((long long)launch.extent[0] * height)) =
            below.field[field];
    }
}

extern "C" __global__ __launch_bounds__(32 * WARPS,
                                        BLOCKS) void run(const __grid_constant__ struct grid_launch launch,
                                                         const __grid_constant__ struct constants constants) {
    last_launch_await();
    if (launch.steps == STEPS)
        strip_march<true>(launch, constants);
    else
        strip_march<false>(launch, constants);
}
