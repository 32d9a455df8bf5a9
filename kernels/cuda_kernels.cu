/* Launchers for maps and folds. */
#include "kernels/cuda.cuh"

namespace {

constexpr int THREADS = 256;

__device__ void warp_merge(struct tally *tally) {
    for (int distance = WARP / 2; distance; distance /= 2) {
        struct tally other;
        for (int k = 0; k < TALLY_SUMS; k++)
            other.sum[k] = __shfl_down_sync(ALL_LANES, tally->sum[k], distance);
        for (int k = 0; k < TALLY_MAXIMA; k++)
            other.max[k] = __shfl_down_sync(ALL_LANES, tally->max[k], distance);
        other.bits = __shfl_down_sync(ALL_LANES, tally->bits, distance);
        tally_merge(tally, &other);
    }
}

/* Leaves the block's tally in thread 0. */
__device__ void block_merge(struct tally *tally) {
    __shared__ struct tally warps[THREADS / WARP];
    warp_merge(tally);
    if (threadIdx.x % WARP == 0) warps[threadIdx.x / WARP] = *tally;
    __syncthreads();
    if (threadIdx.x == 0)
        for (int warp = 1; warp < THREADS / WARP; warp++) tally_merge(tally, &warps[warp]);
}

__device__ __noinline__ void grid_merge(struct tally tally, struct meeting *meeting, struct tally *result) {
    block_merge(&tally);
    if (gridDim.x > 1) {
        if (threadIdx.x == 0) meeting->tallies[blockIdx.x] = tally;
        if (!block_is_last(meeting)) return;
        tally = {};
        for (unsigned block = threadIdx.x; block < gridDim.x; block += THREADS)
            tally_merge(&tally, &meeting->tallies[block]);
        block_merge(&tally);
    }
    if (threadIdx.x == 0) *result = tally;
}

template <class Args, auto body>
__global__ __launch_bounds__(THREADS) void map_kernel(const __grid_constant__ Args args, int64_t count) {
    int64_t i = blockIdx.x * int64_t{THREADS} + threadIdx.x;
    if (i < count) body(&args, i);
}

template <class Args, auto body>
__global__ __launch_bounds__(THREADS, 4) void fold_kernel(const __grid_constant__ Args args, int64_t count,
                                                          struct meeting *meeting, struct tally *result) {
    struct tally tally = {};
    for (int64_t i = blockIdx.x * int64_t{THREADS} + threadIdx.x; i < count;
         i += gridDim.x * int64_t{THREADS})
        body(&args, i, &tally);
    grid_merge(tally, meeting, result);
}

template <class Args, auto body> void map(struct stream *stream, const Args *args, int64_t count) {
    if (count == 0 || stream->failure) return;
    map_kernel<Args, body><<<pieces_of(count, THREADS), THREADS, 0, stream->cuda>>>(*args, count);
    cuda_check(stream, cudaGetLastError());
}

template <class Args, auto body>
enum status fold(struct stream *stream, const Args *args, int64_t count, struct tally *tally) {
    TRY(stream->failure);
    int resident = std::min(BLOCKS_MAX, stream->device.multiProcessorCount * 4);
    int64_t blocks = std::clamp<int64_t>(pieces_of(count, THREADS), 1, resident);
    fold_kernel<Args, body>
        <<<blocks, THREADS, 0, stream->cuda>>>(*args, count, stream->meeting, &stream->mailbox->tally);
    CUDA_TRY(stream, cudaGetLastError());
    TRY(cuda_wait(stream));
    *tally = stream->mailbox->tally;
    return OK;
}

} // namespace

#define MAP_ENTRY(name) .name = map<name##_args, name##_at>,
#define FOLD_ENTRY(name) .name = fold<name##_args, name##_at>,
const struct kernels cuda_kernels = {KERNELS(MAP_ENTRY, FOLD_ENTRY)};
