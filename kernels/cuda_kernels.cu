/* Launchers for each class of kernel body. */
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
        if (!block_is_last(meeting, gridDim.x)) return;
        tally = {};
        for (unsigned block = threadIdx.x; block < gridDim.x; block += THREADS)
            tally_merge(&tally, &meeting->tallies[block]);
        block_merge(&tally);
    }
    if (threadIdx.x == 0) *result = tally;
}

template <class Args, auto body>
__global__ __launch_bounds__(THREADS) void map_kernel(const __grid_constant__ Args args, int64_t count) {
    for (int64_t i = blockIdx.x * int64_t{THREADS} + threadIdx.x; i < count;
         i += gridDim.x * int64_t{THREADS})
        body(&args, i);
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

/* A thread that walks a row of CSR comes back to each cache line several times, so no more run at once than
 * the cache has room for the rows of. */
template <class Args> int64_t blocks_for(const struct stream *stream, const Args *args, int64_t count) {
    constexpr int64_t CACHE_BYTES = 256 << 10;
    int64_t blocks = pieces_of(count, THREADS);
    if constexpr (
        requires { args->a.row_start; } || requires { args->to.row_start, args->a.layout; }) {
        int64_t block_bytes = THREADS * (sizeof(real) + sizeof(int32_t)) * args->a.entries / count,
                fitting = CACHE_BYTES / (block_bytes + 1);
        if (count == args->a.rows && fitting * THREADS < stream->device.maxThreadsPerMultiProcessor)
            return std::min(blocks, std::max<int64_t>(1, fitting) * stream->device.multiProcessorCount);
    }
    return blocks;
}

template <class Args, auto body> void map(struct stream *stream, const Args *args, int64_t count) {
    if (count == 0 || stream->failure) return;
    map_kernel<Args, body><<<blocks_for(stream, args, count), THREADS, 0, stream->cuda>>>(*args, count);
    cuda_check(stream, cudaGetLastError());
}

template <class Args, auto body>
enum status fold(struct stream *stream, const Args *args, int64_t count, struct tally *tally) {
    TRY(stream->failure);
    int resident = std::min(BLOCKS_MAX, stream->device.multiProcessorCount * 4);
    int64_t blocks = count ? std::min<int64_t>(blocks_for(stream, args, count), resident) : 1;
    fold_kernel<Args, body>
        <<<blocks, THREADS, 0, stream->cuda>>>(*args, count, stream->meeting, &stream->mailbox->tally);
    CUDA_TRY(stream, cudaGetLastError());
    if (!tally) return OK;
    TRY(cuda_wait(stream));
    *tally = stream->mailbox->tally;
    return OK;
}

/* Blocks that follow each other take the same rows of different columns, so the matrix comes from memory
 * once. */
struct column_block {
    int column;
    int64_t thread;
    __device__ explicit column_block(int columns) {
        unsigned block = columns == 1 ? blockIdx.x : blockIdx.x / columns;
        column = blockIdx.x - block * columns;
        thread = block * int64_t{THREADS} + threadIdx.x;
    }
};

template <class Number> __device__ __forceinline__ Number lanes_sum(Number sum, int lanes) {
    for (int distance = lanes / 2; distance; distance /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    return sum;
}

/* Sets `product` in each thread that `is_hub`. The whole block does that thread's row. */
__device__ __forceinline__ void hubs_multiply(const csr &a, const real *x, int64_t i, bool is_hub,
                                              real &product) {
    __shared__ bool hubs[THREADS];
    __shared__ real sums[THREADS / WARP];
    hubs[threadIdx.x] = is_hub;
    __syncthreads();
    for (unsigned owner = 0; owner < THREADS; owner++) {
        if (!hubs[owner]) continue;
        real sum = lanes_sum(csr_part(&a, x, i - threadIdx.x + owner, threadIdx.x, THREADS), WARP);
        if (threadIdx.x % WARP == 0) sums[threadIdx.x / WARP] = sum;
        __syncthreads();
        if (threadIdx.x == owner)
            for (real part : sums) product += part;
        __syncthreads();
    }
}

/* A matrix stays CSR when some of its rows are long. The whole warp does each of those, short of a hub. */
__device__ __forceinline__ real uneven_row_product(const csr &a, const real *x, int64_t i) {
    constexpr int LONG_ROW = 64, HUB_ROW = 1024;
    int64_t length = i < a.rows ? a.row_start[i + 1] - a.row_start[i] : 0;
    bool is_hub = length > HUB_ROW, is_long = length > LONG_ROW && !is_hub;
    real product = length > 0 && length <= LONG_ROW ? csr_row_product(&a, x, i) : 0;
    if (__syncthreads_or(is_hub)) hubs_multiply(a, x, i, is_hub, product);
    int lane = threadIdx.x % WARP;
    for (unsigned waiting = __ballot_sync(ALL_LANES, is_long); waiting; waiting &= waiting - 1) {
        int owner = __ffs(waiting) - 1;
        real sum = lanes_sum(csr_part(&a, x, i - lane + owner, lane, WARP), WARP);
        if (lane == owner) product = sum;
    }
    return product;
}

template <class Args, auto body, enum layout LAYOUT>
__global__ __launch_bounds__(THREADS) void sweep_kernel(const __grid_constant__ Args args, int64_t count) {
    column_block at(args.columns);
    const real *x = args.x + at.column * count;
    real product = 0;
    if (args.x && LAYOUT == LAYOUT_CSR) product = uneven_row_product(args.a.csr, x, at.thread);
    if (at.thread >= count) return;
    if (args.x && LAYOUT != LAYOUT_CSR) product = row_product(&args.a, LAYOUT, x, at.thread);
    body(&args, at.thread, at.column, product);
}

template <class Args, auto part, auto finish>
__global__ __launch_bounds__(THREADS) void rows_kernel(const __grid_constant__ Args args, int64_t count) {
    column_block at(args.columns);
    int64_t i = at.thread >> (__ffs(args.lanes) - 1);
    int lane = threadIdx.x & (args.lanes - 1);
    auto sum = lanes_sum(i < count ? part(&args, i, at.column, lane, args.lanes) : 0, args.lanes);
    if (i < count && lane == 0) finish(&args, i, at.column, sum);
}

template <class Args>
void columns_launch(struct stream *stream, void (*kernel)(Args, int64_t), const Args *args, int64_t count,
                    int lanes) {
    if (count == 0 || stream->failure) return;
    kernel<<<pieces_of(count * lanes, THREADS) * args->columns, THREADS, 0, stream->cuda>>>(*args, count);
    cuda_check(stream, cudaGetLastError());
}

template <class Args, auto body> void sweep(struct stream *stream, const Args *args, int64_t count) {
    auto kernel = sweep_kernel<Args, body, LAYOUT_CSR>;
    if (args->x && args->a.layout == LAYOUT_DIAGONALS) kernel = sweep_kernel<Args, body, LAYOUT_DIAGONALS>;
    if (args->x && args->a.layout == LAYOUT_SLICES) kernel = sweep_kernel<Args, body, LAYOUT_SLICES>;
    columns_launch(stream, kernel, args, count, 1);
}

template <class Args, auto part, auto finish>
void rows_of(struct stream *stream, const Args *args, int64_t count) {
    columns_launch(stream, rows_kernel<Args, part, finish>, args, count, args->lanes);
}

template <bool IN_SHARED>
__global__ __launch_bounds__(THREADS) void product_kernel(const __grid_constant__ product_args args,
                                                          char *tables) {
    extern __shared__ real shared_tables[];
    struct team team = {static_cast<int>(threadIdx.x & (args.lanes - 1)), args.lanes};
    int64_t teams = blockDim.x / args.lanes, own = threadIdx.x / args.lanes;
    char *table = IN_SHARED ? reinterpret_cast<char *>(shared_tables) + own * product_table_bytes(&args)
                            : tables + (blockIdx.x * teams + own) * product_table_bytes(&args);
    for (int64_t first = blockIdx.x * teams; first < args.a.rows; first += gridDim.x * teams)
        product_row(&args, first + own, team, table);
}

constexpr int AVERAGE_THREADS = 512, AVERAGE_BLOCKS = blocks_that_fit(AVERAGE_THREADS, 4);

template <auto body>
__global__ __launch_bounds__(AVERAGE_THREADS,
                             AVERAGE_BLOCKS) void average_kernel(const __grid_constant__ average_args args,
                                                                 int64_t count) {
    int64_t i =
        (args.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x) * int64_t{blockDim.x} + threadIdx.x;
    if (i < count) body(&args, i);
}

} // namespace

void cuda_average(struct stream *stream, const average_args *args, int64_t count) {
    /* Smaller blocks spread a mesh that does not fill the device more evenly. */
    bool fills =
        count >= int64_t{stream->device.maxThreadsPerMultiProcessor} * stream->device.multiProcessorCount;
    int threads = fills ? AVERAGE_THREADS : AVERAGE_THREADS / 2;
    cuda_launch_early(stream,
                      args->is_narrow ? average_kernel<average_narrow_at> : average_kernel<average_wide_at>,
                      pieces_of(count, threads), threads, *args, count);
}

/* Tables are in shared memory while a warp's fit there. */
enum status cuda_product(struct stream *stream, struct arena *scratch, const struct product_args *args) {
    constexpr int64_t SHARED_BYTES = 48 << 10, GLOBAL_BYTES = 64 << 20;
    int64_t warp_bytes = WARP / args->lanes * product_table_bytes(args),
            warps = pieces_of(args->a.rows * args->lanes, WARP);
    int64_t block_warps = std::min<int64_t>(4, SHARED_BYTES / warp_bytes);
    if (warps == 0 || stream->failure) return stream->failure;
    if (block_warps > 0) {
        product_kernel<true>
            <<<pieces_of(warps, block_warps), block_warps * WARP, block_warps * warp_bytes, stream->cuda>>>(
                *args, nullptr);
    } else {
        warps = std::clamp<int64_t>(GLOBAL_BYTES / warp_bytes, 1, warps);
        char *tables;
        TRY(ALLOC(scratch, tables, warps * warp_bytes));
        product_kernel<false><<<warps, WARP, 0, stream->cuda>>>(*args, tables);
    }
    CUDA_TRY(stream, cudaGetLastError());
    return OK;
}

#define MAP_ENTRY(name) .name = map<name##_args, name##_at>,
#define FOLD_ENTRY(name) .name = fold<name##_args, name##_at>,
#define SWEEP_ENTRY(name) .name = sweep<name##_args, name##_at>,
#define ROWS_ENTRY(name) .name = rows_of<name##_args, name##_part, name##_finish>,
const struct kernels cuda_kernels = {KERNELS(MAP_ENTRY, FOLD_ENTRY) SWEEP_KERNELS(SWEEP_ENTRY)
                                         ROWS_KERNELS(ROWS_ENTRY)};
