/* Launchers for the bodies of crews: a block for each group, or one kernel for many Z-chi iterations. */
#include "kernels/cuda.cuh"

#include <cooperative_groups.h>

namespace {

/* With this many on a multiprocessor, a thread has the registers to keep a round of loads in flight. */
constexpr int BLOCK_CREWS = 5;
constexpr int CREW_THREADS = CREW_WARPS * WARP;

template <class Args, auto body>
__global__ __launch_bounds__(CREW_THREADS, BLOCK_CREWS) void crew_kernel(const __grid_constant__ Args args) {
    __shared__ double room[CREW_SUMS][CREW_WARPS];
    last_launch_await();
    body(&args, blockIdx.x % args.members, args.first_group + blockIdx.x / args.members,
         {static_cast<int>(threadIdx.x), CREW_THREADS, 0, room});
}

template <class Args, auto body> void crews_launch(struct stream *stream, const Args *args, int64_t groups) {
    if (groups > 0 && !stream->failure)
        cuda_launch_early(stream, crew_kernel<Args, body>, groups * args->members, CREW_THREADS, *args);
}

/* Each block has the same rows of the matrix in every iteration, and keeps what it can of them in shared
 * memory. */
__global__ __launch_bounds__(BLOCK_CREWS *CREW_THREADS) void resident_z_chi_kernel(eliashberg_args args,
                                                                                   int block_groups,
                                                                                   int held_rows, int steps) {
    extern __shared__ double held[];
    __shared__ double room[BLOCK_CREWS][GROUP_LINES][CREW_WARPS];
    int own = threadIdx.x / CREW_THREADS, field_groups = groups_of(args.field_points),
        first_group = blockIdx.x * block_groups;
    struct crew crew = {static_cast<int>(threadIdx.x % CREW_THREADS), CREW_THREADS, own + 1, room[own]};
    args.model = MODEL_Z_CHI, args.members = 1;
    args.held = held, args.held_first = first_group * GROUP_LINES;
    args.held_rows = min(held_rows, args.field_points - args.held_first);
    for (int i = threadIdx.x; i < args.held_rows * args.field_points; i += blockDim.x)
        held[i] = args.matrix[int64_t{args.held_first} * args.field_points + i];
    /* The other groups are dealt across the blocks, and in an update go first to the crews that have no rows.
     */
    int crews = BLOCK_CREWS * gridDim.x;
    for (; steps > 0; steps--) {
        for (int group = own * gridDim.x + blockIdx.x; group < source_groups(&args); group += crews)
            z_chi_sources_at(&args, 0, group, crew);
        cooperative_groups::this_grid().sync();
        for (int group = first_group + own; group < min(field_groups, first_group + block_groups);
             group += BLOCK_CREWS)
            z_chi_update_at(&args, 0, group, crew);
        for (int group = field_groups + crews - 1 - own * gridDim.x - blockIdx.x;
             group < update_groups(&args); group += crews)
            z_chi_update_at(&args, 0, group, crew);
        cooperative_groups::this_grid().sync();
        double *next = const_cast<double *>(args.in);
        args.in = args.out, args.out = next;
    }
}

} // namespace

#define CREW_ENTRY(name) .name = crews_launch<name##_args, name##_at>,
const struct crew_kernels cuda_crews = {CREW_KERNELS(CREW_ENTRY)};

bool cuda_z_chi_steps(struct stream *stream, const eliashberg_args *args, int steps) {
    const cudaDeviceProp &device = stream->device;
    int64_t row_bytes = args->field_points * sizeof(double),
            room = device.sharedMemPerBlockOptin - sizeof(double[BLOCK_CREWS][GROUP_LINES][CREW_WARPS]);
    int block_groups = pieces_of(groups_of(args->field_points), device.multiProcessorCount);
    int held_rows = args->matrix ? std::min<int64_t>(block_groups * GROUP_LINES, room / row_bytes) : 0;
    if (!device.cooperativeLaunch || args->transform_length || 2 * held_rows < block_groups * GROUP_LINES)
        return false;
    void *arguments[] = {const_cast<eliashberg_args *>(args), &block_groups, &held_rows, &steps};
    if (cuda_check(stream, cudaFuncSetAttribute(resident_z_chi_kernel,
                                                cudaFuncAttributeMaxDynamicSharedMemorySize, room)))
        cuda_check(stream, cudaLaunchCooperativeKernel(resident_z_chi_kernel, device.multiProcessorCount,
                                                       BLOCK_CREWS * CREW_THREADS, arguments,
                                                       held_rows * row_bytes, stream->cuda));
    return true;
}
