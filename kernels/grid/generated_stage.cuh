/* The kernel for any model: one stage for each pass through memory. A thread takes CELLS cells that follow
 * each other along the slowest axis. */

struct stage_cell : place {
    long long cells;
    bool is_inside;

    __device__ __forceinline__ number *address(const void *planes, long long plane, int dx = 0, int dy = 0,
                                               int dz = 0) const {
        return (number *)planes + plane * cells + (unsigned)number_at(dx, dy, dz);
    }
    __device__ __forceinline__ number field(int which, int dx, int dy, int dz) const {
        return __ldg(address(launch.in, which, dx, dy, dz));
    }
    __device__ __forceinline__ number map(int which) const {
        return __ldg(address(launch.maps, which));
    }
    /* It is read only by the thread that then writes it, so the read-only path is safe for it too. */
    __device__ __forceinline__ number extra(int copy, int which, union scalar share) const {
        return weight(share) != 0 ? __ldg(address(launch.extras, copy * FIELDS + which)) : 0;
    }

    /* The compiler leaves each load near its use, which keeps too few in flight. */
    __device__ __forceinline__ void prefetch(const void *planes, long long first, int count) const {
        EACH(k, count) asm volatile("prefetch.global.L1 [%0];" ::"l"(address(planes, first + k)));
    }
    __device__ __forceinline__ void prefetch() const {
        const struct stage &stage = launch.stages[0];
        prefetch(launch.in, 0, FIELDS);
        prefetch(launch.maps, 0, MAPS);
        if (STAGES != 1 && launch.base != launch.in) prefetch(launch.base, 0, FIELDS);
        EACH(j, EXTRAS)
        if (weight(stage.extra[j]) != 0 || (stage.kept == j && weight(stage.kept_self) != 0))
            prefetch(launch.extras, j * FIELDS, FIELDS);
    }

    __device__ __forceinline__ void output(int which, number slope) const {
        const struct stage &stage = launch.stages[0];
        number y = field(which, 0, 0, 0), base = __ldg(address(launch.base, which)), mixed = 0;
        EACH(j, EXTRAS) mixed = fused(weight(stage.extra[j]), extra(j, which, stage.extra[j]), mixed);
        number out = STAGES == 1 ? STAGE_EULER(stage, y, slope) : STAGE_OUT(stage, base, y, mixed, slope);
        number kept =
            EXTRAS ? STAGE_KEPT(stage, base, y, extra(stage.kept, which, stage.kept_self), slope) : 0;
        if (is_inside) *address(launch.out, which) = out;
        if (is_inside && EXTRAS && stage.keeps) *address(launch.extras, stage.kept * FIELDS + which) = kept;
    }
};

extern "C" __global__ __launch_bounds__(THREADS,
                                        BLOCKS) void run(const __grid_constant__ struct grid_launch launch,
                                                         const __grid_constant__ struct constants constants) {
    const int *extent = launch.extent;
    unsigned across = (extent[0] + blockDim.x - 1) / blockDim.x, row = blockIdx.x / across;
    unsigned down = HAS_Z ? (extent[1] + blockDim.y - 1) / blockDim.y : 1;
    int x = (blockIdx.x - row * across) * blockDim.x + threadIdx.x;
    int y = HAS_Z ? row % down * blockDim.y + threadIdx.y : (row * blockDim.y + threadIdx.y) * CELLS;
    int z = HAS_Z ? row / down * CELLS : 0;
    if (x >= extent[0] || y >= extent[1]) return;
    auto cell_at = [&](int k) {
        return stage_cell{{launch, {x, y, z}, {0, HAS_Z ? 0 : k, HAS_Z ? k : 0}},
                          (long long)extent[0] * extent[1] * extent[2],
                          k == 0 || (HAS_Z ? z + k < extent[2] : y + k < extent[1])};
    };
    EACH(k, CELLS) cell_at(k).prefetch();
    struct moment now = moment_of(launch, clock_of(launch), 0, launch.stages[0]);
    EACH(k, CELLS) {
        struct stage_cell cell = cell_at(k);
        slopes(constants, now, cell);
    }
}
