/* The kernel for any model: one stage for each pass through memory. A thread takes CELLS cells that follow
 * each other along the slowest axis, so that it has enough loads in flight. */

struct stage_cell : place {
    long long cells;
    bool is_inside;

    __device__ __forceinline__ number read(const void *planes, long long plane, int dx = 0, int dy = 0,
                                           int dz = 0) const {
        return __ldg((const number *)planes + plane * cells + number_at(dx, dy, dz));
    }
    __device__ __forceinline__ number field(int which, int dx, int dy, int dz) const {
        return read(launch.in, which, dx, dy, dz);
    }
    __device__ __forceinline__ number map(int which) const {
        return read(launch.maps, which);
    }
    __device__ __forceinline__ void write(void *planes, long long plane, number value) const {
        if (is_inside) ((number *)planes)[plane * cells + number_at(0, 0, 0)] = value;
    }

    __device__ __forceinline__ void output(int which, number slope) const {
        const struct stage &stage = launch.stages[0];
        number y = field(which, 0, 0, 0);
        if (STAGES == 1) return write(launch.out, which, STAGE_EULER(stage, y, slope));
        /* An extra is read only by the thread that then writes it, so the read-only path is safe for it too.
         */
        number base = read(launch.base, which), mixed = 0, old = 0;
#pragma unroll
        for (int j = 0; j < EXTRAS; j++)
            mixed = fused(weight(stage.extra[j]),
                          weight(stage.extra[j]) != 0 ? read(launch.extras, j * FIELDS + which) : 0, mixed);
        if (EXTRAS && weight(stage.kept_self) != 0) old = read(launch.extras, stage.kept * FIELDS + which);
        write(launch.out, which, STAGE_OUT(stage, base, y, mixed, slope));
        if (EXTRAS && stage.keeps)
            write(launch.extras, stage.kept * FIELDS + which, STAGE_KEPT(stage, base, y, old, slope));
    }
};

extern "C" __global__
__launch_bounds__(THREADS) void run(const __grid_constant__ struct grid_launch launch,
                                    const __grid_constant__ struct constants constants) {
    const int *extent = launch.extent;
    unsigned across = (extent[0] + blockDim.x - 1) / blockDim.x, row = blockIdx.x / across;
    unsigned down = HAS_Z ? (extent[1] + blockDim.y - 1) / blockDim.y : 1;
    int x = (blockIdx.x - row * across) * blockDim.x + threadIdx.x;
    int y = HAS_Z ? row % down * blockDim.y + threadIdx.y : (row * blockDim.y + threadIdx.y) * CELLS;
    int z = HAS_Z ? row / down * CELLS : 0;
    if (x >= extent[0] || y >= extent[1]) return;
    struct moment now = moment_of(launch, clock_of(launch), 0, launch.stages[0]);
#pragma unroll
    for (int k = 0; k < CELLS; k++) {
        int slow = (HAS_Z ? z : y) + k, last = extent[HAS_Z ? 2 : 1] - 1;
        struct stage_cell cell = {{launch, {x, HAS_Z ? y : min(slow, last), HAS_Z ? min(slow, last) : 0}},
                                  (long long)extent[0] * extent[1] * extent[2],
                                  k == 0 || slow <= last};
        slopes(constants, now, cell);
    }
}
