/* The driver that runs many iterations of CG in one kernel. Each block owns a range of rows, and keeps as
 * many of the method's private vectors in shared memory as fit. Every block sums the same terms in the same
 * order and takes the scalar step on its own copy of the state, so that all agree without a broadcast. */
#pragma once

#include "kernels/cuda_squad.cuh"

constexpr int RESIDENT_THREADS = 1024;
/* Shared memory comes out of the first-level cache, which a product needs for its loads in flight. */
constexpr int CACHE_BYTES_KEPT = 32 << 10;

#define PRIVATE_COUNT(name) +1
constexpr int PRIVATE_VECTORS = 0 CG_PRIVATE(PRIVATE_COUNT);

#define PRIVATE_VISIT(name) visit(v.name);
template <class Visit> __device__ __forceinline__ void each_private(krylov_vectors &v, Visit visit) {
    CG_PRIVATE(PRIVATE_VISIT)
}

/* The first `held` private vectors are in shared memory whole, and the next one for a block's first
 * `partly_held` rows. Squads smaller than a grid hold them all. */
struct holding {
    int block_rows, held, partly_held;
};

struct resident_args {
    matrix a;
    krylov_vectors vectors;
    krylov_state state;
    struct holding holding;
    int steps; /* iterations at most */
    struct meeting *meeting;
    struct report *report;
};

template <enum layout LAYOUT, class Squad> struct resident_block {
    const resident_args &k;
    krylov_state &state;
    real *chip;
    Squad squad;

    __device__ __forceinline__ int begin() const {
        return blockIdx.x * k.holding.block_rows;
    }
    __device__ __forceinline__ int end_after(int rows) const {
        return min(begin() + rows, static_cast<int>(k.a.rows));
    }
    __device__ __forceinline__ int stride() const {
        return Squad::is_grid ? RESIDENT_THREADS
                              : blockDim.x; /* a constant saves a register for every address */
    }

    /* Copies the held rows into shared memory, or back. */
    __device__ __forceinline__ void move(bool inwards) {
        krylov_vectors home = k.vectors;
        int slot = 0;
        each_private(home, [&](real *&vector) {
            int rows = slot < k.holding.held    ? k.holding.block_rows
                       : slot == k.holding.held ? k.holding.partly_held
                                                : 0;
            real *copy = chip + slot++ * k.holding.block_rows - begin();
            if (inwards && &vector == &home.q) return; /* each iteration writes it first */
            for (int i = begin() + threadIdx.x; i < end_after(rows); i += stride())
                (inwards ? copy : vector)[i] = (inwards ? vector : copy)[i];
        });
    }

    template <class Phase> __device__ __forceinline__ void sweep(int held, int from, int to, terms &sum) {
        krylov_vectors v = k.vectors;
        int slot = 0;
        each_private(v, [&](real *&vector) {
            if (slot < held) vector = chip + slot * k.holding.block_rows - begin();
            slot++;
        });
        const krylov_state before = state;
        phase_sweep<Phase, LAYOUT, Phase::product, Squad::is_grid ? 4 : 1>(
            k.a, v, before, begin() + from + threadIdx.x, end_after(to), stride(), sum);
    }

    /* Returns whether the iteration goes on. A thread touches the same indices in every phase, so only a
     * product has to wait for the others' writes; its sum then keeps them from overwriting its operand. */
    template <class Phase> __device__ __forceinline__ bool run() {
        if constexpr (Phase::product) squad.sync();
        terms sum = {};
        if constexpr (Squad::is_grid) {
            sweep<Phase>(k.holding.held + 1, 0, k.holding.partly_held, sum);
            sweep<Phase>(k.holding.held, k.holding.partly_held, k.holding.block_rows, sum);
        } else {
            sweep<Phase>(PRIVATE_VECTORS, 0, k.holding.block_rows, sum);
        }
        if constexpr (Phase::sums > 0) {
            block_sum<Phase::sums>(sum);
            squad.template exchange<Phase::sums>(sum);
            if (threadIdx.x == 0) Phase::then(&state, sum);
            __syncthreads();
            return !state.stop;
        }
        return true;
    }

#define RUN_UPDATE(...) &&run<UPDATE_TYPE(__VA_ARGS__)>()
#define RUN_SUM(...) &&run<SUM_TYPE(__VA_ARGS__)>()
#define RUN_PRODUCT(...) &&run<PRODUCT_TYPE(__VA_ARGS__)>()
    __device__ __forceinline__ bool iterate() {
        return true cg_PHASES(RUN_UPDATE, RUN_SUM, RUN_PRODUCT, );
    }
};

template <enum layout LAYOUT, class Squad>
__global__ __launch_bounds__(RESIDENT_THREADS,
                             1) void resident_kernel(const __grid_constant__ resident_args k) {
    extern __shared__ real chip[];
    __shared__ krylov_state state;
    resident_block<LAYOUT, Squad> block = {k, state, chip, Squad(k.meeting)};
    if (threadIdx.x == 0) state = k.state;
    block.move(true);
    block.squad.sync();

    bool leader = blockIdx.x == 0 && threadIdx.x == 0, going = true;
    int step = 0;
    for (; step < k.steps && going; step++) {
        going = block.iterate();
        if (leader) k.meeting->report.history[step] = state.residual_squared;
    }

    block.move(false);
    block.squad.sync(); /* a block's shared memory must outlast its peers' writes to it */
    if (blockIdx.x > 0) return;
    for (int done = threadIdx.x; done < step; done += blockDim.x)
        k.report->history[done] = k.meeting->report.history[done];
    if (leader) k.report->state = state;
}

struct resident_plan {
    const void *kernel; /* null if the system is for the graph driver */
    cudaLaunchAttribute attribute;
    unsigned blocks, threads;
    struct holding holding;
    int steps;
};

template <class Squad> const void *resident_kernel_for(enum layout layout) {
    if (layout == LAYOUT_DIAGONALS) return reinterpret_cast<void *>(resident_kernel<LAYOUT_DIAGONALS, Squad>);
    return reinterpret_cast<void *>(resident_kernel<LAYOUT_SLICES, Squad>);
}

inline cudaLaunchConfig_t resident_config(struct stream *stream, resident_plan *plan) {
    cudaLaunchConfig_t config = {};
    config.gridDim = plan->blocks;
    config.blockDim = plan->threads;
    config.dynamicSmemBytes =
        sizeof(real) * (plan->holding.held * plan->holding.block_rows + plan->holding.partly_held);
    config.stream = stream->cuda;
    config.attrs = &plan->attribute;
    config.numAttrs = 1;
    return config;
}

/* Shares the rows among at most `blocks` blocks. False if too little of them fits on the chip. */
inline bool resident_divide(struct stream *stream, const matrix &a, const void *kernel, int64_t blocks,
                            resident_plan *plan) {
    cudaFuncAttributes compiled;
    if (!cuda_check(stream, cudaFuncGetAttributes(&compiled, kernel))) return false;
    int room = static_cast<int>(stream->device.sharedMemPerBlockOptin - compiled.sharedSizeBytes);
    if (compiled.maxDynamicSharedSizeBytes < room)
        cuda_check(stream, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, room));
    plan->kernel = kernel;
    struct holding &holding = plan->holding;
    holding = {static_cast<int>(pieces_of(pieces_of(a.rows, blocks), WARP) * WARP)};
    plan->blocks = pieces_of(a.rows, holding.block_rows);
    bool is_grid = plan->attribute.id == cudaLaunchAttributeCooperative;
    plan->threads = is_grid ? RESIDENT_THREADS : std::min(RESIDENT_THREADS, holding.block_rows);
    int room_rows = (room - CACHE_BYTES_KEPT) / sizeof(real);
    holding.held = std::min(PRIVATE_VECTORS, room_rows / holding.block_rows);
    if (is_grid && holding.held < PRIVATE_VECTORS)
        holding.partly_held = room_rows % holding.block_rows / plan->threads * plan->threads;
    bool needs_clusters = plan->attribute.id == cudaLaunchAttributeClusterDimension;
    return holding.held >= (is_grid ? 1 : PRIVATE_VECTORS) && (!needs_clusters || compiled.ptxVersion >= 90);
}

inline bool resident_plan_cluster(struct stream *stream, const matrix &a, resident_plan *plan) {
    const void *kernel = resident_kernel_for<cluster_squad>(a.layout);
    plan->attribute.id = cudaLaunchAttributeClusterDimension;
    if (!stream->device.clusterLaunch || !resident_divide(stream, a, kernel, CLUSTER_BLOCKS_MAX, plan))
        return false;
    plan->attribute.val.clusterDim = {plan->blocks, 1, 1};
    cudaLaunchConfig_t config = resident_config(stream, plan);
    int largest = 0;
    cuda_check(stream, cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    cuda_check(stream, cudaOccupancyMaxPotentialClusterSize(&largest, kernel, &config));
    return static_cast<int>(plan->blocks) <= largest;
}

/* The smallest squad that is not held back by its own memory traffic, since a larger one is slower to meet.
 */
inline resident_plan resident_plan_for(struct stream *stream, const matrix &a, int columns) {
    constexpr int64_t BLOCK_WORK_MAX = 16000, CLUSTER_WORK_MAX = 400000;
    int64_t work = a.entries + 4 * a.rows;
    resident_plan plan = {};
    /* About 2 ms a launch, since a full grid shuts other jobs out while it runs. */
    plan.steps = std::clamp<int64_t>(2000 / (3 + work / (4000 * stream->device.multiProcessorCount)), 1,
                                     LOOP_STEPS_MAX);

    if (work <= BLOCK_WORK_MAX) {
        const void *kernel = a.layout == LAYOUT_CSR
                                 ? reinterpret_cast<void *>(resident_kernel<LAYOUT_CSR, block_squad>)
                                 : resident_kernel_for<block_squad>(a.layout);
        if (resident_divide(stream, a, kernel, 1, &plan)) return plan;
    }
    if (a.layout == LAYOUT_CSR) return {};
    if (work <= CLUSTER_WORK_MAX && resident_plan_cluster(stream, a, &plan)) return plan;

    /* This driver takes columns in turn, and the graph lets them share each pass over the entries. */
    if (columns > 1 && a.layout == LAYOUT_SLICES) return {};
    /* A few multiprocessors stay free for small jobs. */
    int blocks = stream->device.multiProcessorCount - stream->device.multiProcessorCount / 32;
    plan.attribute.id = cudaLaunchAttributeCooperative;
    plan.attribute.val.cooperative = 1;
    const void *kernel = resident_kernel_for<grid_squad>(a.layout);
    if (stream->device.cooperativeLaunch && resident_divide(stream, a, kernel, blocks, &plan)) return plan;
    return {};
}

inline void resident_launch(struct stream *stream, resident_plan *plan, const struct loop *loop, int column) {
    resident_args args = {*loop->a,
                          krylov_shifted(loop->vectors, column * loop->a->rows),
                          loop->state[column],
                          plan->holding,
                          std::max(1, plan->steps / loop->columns),
                          stream->meeting,
                          &stream->mailbox->report[column]};
    void *arguments[] = {&args};
    cudaLaunchConfig_t config = resident_config(stream, plan);
    cuda_check(stream, cudaLaunchKernelExC(&config, plan->kernel, arguments));
}
