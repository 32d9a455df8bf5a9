/* Grids on a GPU: launches the generated kernels, as a replayed graph where they are short. */
#include "kernels/grid/cuda_grid.cuh"

#include <atomic>
#include <memory>
#include <vector>

extern "C" {
#include "kernels/grid/source.h"
}

namespace {

/* An even number, so that a graph leaves the state where it found it. */
constexpr int GRAPH_PASSES = 16;
constexpr int64_t GRAPH_STATE_BYTES_MAX = 32 << 20;
/* From this many jobs on, each takes the tiling that wastes least, and not the one that is quickest alone. */
constexpr int CROWD = 4;
constexpr int MEASURE_THREADS = 256;

std::atomic<int> open_grids;

struct recording {
    const void *state;
    double length;
    cudaGraphExec_t graph;
};

struct grid_plan {
    gpu_traits gpu;
    struct reach reach;
    bool is_crowded;
    struct tiling tiling;
    const loaded_kernel *kernel;
    std::vector<scalar> constants;
    scalar *constants_on_device; /* if they are too many for an argument */
    grid_clock *clock;
    recording recordings[2]; /* for each of the buffers that the state may be in */

    void recordings_drop() {
        for (recording &each : recordings) {
            if (each.graph) cudaGraphExecDestroy(each.graph);
            each = {};
        }
    }
};

grid_plan *plan_of(const struct grid *grid) {
    return static_cast<grid_plan *>(grid->plan);
}

enum status kernel_choose(struct stream *stream, const struct grid *grid) {
    grid_plan *plan = plan_of(grid);
    bool is_crowded = open_grids >= CROWD;
    if (plan->kernel && is_crowded == plan->is_crowded) return OK;
    plan->is_crowded = is_crowded;
    struct tiling tiling =
        grid->forced.steps ? grid->forced : tiling_choose(grid, &plan->gpu, is_crowded ? 16 : 1);
    if (plan->kernel && memcmp(&tiling, &plan->tiling, sizeof tiling) == 0) return OK;
    plan->recordings_drop();
    plan->tiling = tiling;
    std::unique_ptr<char, void (*)(void *)> source(grid_source(grid, &tiling, plan->gpu.architecture), free);
    if (!source) return fail_memory(stream->err);
    void *found;
    TRY(grid->finder.find(grid->finder.context, source.get(), &found));
    plan->kernel = static_cast<loaded_kernel *>(found);
    if (tiling.steps)
        CUDA_TRY(stream,
                 cudaFuncSetAttribute(plan->kernel->kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      tile_layout_of(grid, plan->reach, &tiling, 1).shared_bytes));
    return OK;
}

enum status grid_open(struct stream *stream, struct arena *device, struct grid *grid) {
    const cudaDeviceProp &facts = stream->device;
    int index, wide_slowdown;
    CUDA_TRY(stream, cudaGetDevice(&index));
    CUDA_TRY(stream,
             cudaDeviceGetAttribute(&wide_slowdown, cudaDevAttrSingleToDoublePrecisionPerfRatio, index));
    auto *plan = new grid_plan{{facts.major * 10 + facts.minor, facts.multiProcessorCount, wide_slowdown,
                                static_cast<int64_t>(facts.sharedMemPerBlockOptin), facts.l2CacheSize},
                               reach_of(grid)};
    grid->plan = plan;
    open_grids += !grid->is_auxiliary;
    int count = grid_constants(grid, nullptr);
    plan->constants.resize(count);
    grid_constants(grid, plan->constants.data());
    if (count > CONSTANTS_BY_VALUE_MAX) {
        TRY(ALLOC(device, plan->constants_on_device, count));
        cuda_backend.upload(stream, plan->constants_on_device, plan->constants.data(),
                            count * sizeof(scalar));
    }
    if (grid->slopes->uses_clock) TRY(ALLOC(device, plan->clock, 1));
    return kernel_choose(stream, grid);
}

void grid_close(struct stream *, struct grid *grid) {
    if (!grid->plan) return;
    open_grids -= !grid->is_auxiliary;
    plan_of(grid)->recordings_drop();
    delete plan_of(grid);
    grid->plan = nullptr;
}

enum status kernel_launch(struct stream *stream, const struct grid *grid, const grid_launch *launch,
                          dim3 blocks, dim3 threads, int64_t shared_bytes) {
    grid_plan *plan = plan_of(grid);
    bool by_value = !plan->constants.empty() && !plan->constants_on_device;
    void *arguments[] = {const_cast<grid_launch *>(launch),
                         by_value ? static_cast<void *>(plan->constants.data()) : &plan->constants_on_device};
    /* Blocks that wait for the last launch hold a place, which in a crowd another job could use. */
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {
        blocks,       threads, static_cast<size_t>(shared_bytes),
        stream->cuda, &early,  plan->tiling.steps && plan->gpu.architecture >= 90 && !plan->is_crowded};
    CUDA_TRY(stream, cudaLaunchKernelExC(&config, plan->kernel->kernel, arguments));
    return OK;
}

enum status grid_stage(struct stream *stream, const struct grid *grid, const grid_launch *launch) {
    const int32_t *extent = grid->extent;
    int width = extent[1] == 1 ? STAGE_THREADS : 64, cells = stage_cells(grid);
    while (width / 2 >= extent[0]) width /= 2;
    int height = STAGE_THREADS / width;
    int64_t down = extent[2] > 1 ? pieces_of(extent[1], height) * pieces_of(extent[2], cells)
                                 : pieces_of(extent[1], height * cells);
    return kernel_launch(stream, grid, launch, pieces_of(extent[0], width) * down, dim3(width, height), 0);
}

/* A pass is a launch of a kernel that takes whole steps, or one step of the stage kernel. */
int64_t pass_steps(const struct grid *grid) {
    return std::max(1, plan_of(grid)->tiling.steps);
}

enum status passes_launch(struct stream *stream, const struct grid *grid, grid_step step,
                          grid_buffers *buffers, int64_t count) {
    const grid_plan *plan = plan_of(grid);
    for (int64_t steps; count > 0; count -= steps) {
        steps = std::min(count, pass_steps(grid));
        if (plan->tiling.steps) {
            grid_launch launch =
                grid_launch_for(grid, &step, 0, step.count, buffers, buffers->state, buffers->next);
            tile_layout layout = tile_layout_of(grid, plan->reach, &plan->tiling, launch.steps = steps);
            std::copy_n(layout.halo, 2, launch.halo);
            launch.tiles_across = layout.tiles_across;
            launch.band_length = layout.band_length;
            TRY(kernel_launch(stream, grid, &launch, dim3(layout.tiles, layout.launched_bands),
                              dim3(WARP, plan->tiling.warps), layout.shared_bytes));
        } else {
            TRY(grid_step_take(&cuda_grid, stream, grid, &step, buffers));
        }
        grid_step_accept(&step, buffers, steps);
    }
    return OK;
}

int64_t grid_stride(const struct grid *grid) {
    return pass_steps(grid) * (grid_state_bytes(grid) <= GRAPH_STATE_BYTES_MAX ? GRAPH_PASSES : 1);
}

enum status recording_make(struct stream *stream, const struct grid *grid, grid_step step,
                           grid_buffers buffers, recording *made) {
    if (made->graph) cudaGraphExecDestroy(made->graph);
    *made = {buffers.state, step.length};
    step.clock = {};
    step.replay_clock = plan_of(grid)->clock;
    CUDA_TRY(stream, cudaStreamBeginCapture(stream->cuda, cudaStreamCaptureModeThreadLocal));
    enum status status = passes_launch(stream, grid, step, &buffers, grid_stride(grid));
    cuda_capture_end(stream, &made->graph);
    return status ? status : stream->failure;
}

enum status grid_steps(struct stream *stream, const struct grid *grid, const grid_step *first,
                       grid_buffers *buffers, int64_t count) {
    TRY(kernel_choose(stream, grid));
    grid_plan *plan = plan_of(grid);
    grid_step step = *first;
    int64_t stride = grid_stride(grid);
    recording *recorded = &plan->recordings[buffers->state < buffers->next];
    bool is_recorded = recorded->state == buffers->state && recorded->length == step.length;
    if (stride > pass_steps(grid) && count >= (is_recorded ? 1 : 4) * stride) {
        if (!is_recorded) TRY(recording_make(stream, grid, step, *buffers, recorded));
        for (; count >= stride; count -= stride, step.clock.taken += stride, step.clock.step += stride) {
            if (plan->clock) cuda_backend.upload(stream, plan->clock, &step.clock, sizeof step.clock);
            CUDA_TRY(stream, cudaGraphLaunch(recorded->graph, stream->cuda));
        }
    }
    return passes_launch(stream, grid, step, buffers, count);
}

/* A row of blocks for each field. */
__global__ __launch_bounds__(MEASURE_THREADS) void measure_kernel(const __grid_constant__ measure_args args,
                                                                  int64_t cells, field_measure *pieces) {
    __shared__ field_measure threads[MEASURE_THREADS];
    field_measure own = measure_empty();
#pragma unroll 4
    for (int64_t i = blockIdx.x * MEASURE_THREADS + threadIdx.x; i < cells; i += gridDim.x * MEASURE_THREADS)
        measure_at(&args, blockIdx.y * cells + i, &own);
    for (int half = MEASURE_THREADS / 2; half; half /= 2) {
        if (threadIdx.x >= half && threadIdx.x < 2 * half) threads[threadIdx.x] = own;
        __syncthreads();
        if (threadIdx.x < half) measure_merge(&own, &threads[threadIdx.x + half]);
    }
    if (threadIdx.x == 0) pieces[blockIdx.y * gridDim.x + blockIdx.x] = own;
}

enum status grid_measure(struct stream *stream, const struct grid *grid, const measure_args *args,
                         field_measure *fields) {
    int count = grid->slopes->outputs;
    int field_pieces = std::min(pieces_of(grid->cells, 8 * MEASURE_THREADS), pieces_of(BLOCKS_MAX, count));
    /* Pinned, so the kernel writes to the host; whatever used it before is earlier on this stream. */
    auto *pieces = reinterpret_cast<field_measure *>(stream->mailbox->small_staging);
    measure_kernel<<<dim3(field_pieces, count), MEASURE_THREADS, 0, stream->cuda>>>(*args, grid->cells,
                                                                                    pieces);
    CUDA_TRY(stream, cudaGetLastError());
    TRY(cuda_wait(stream));
    grid_measures_gather(grid, pieces, field_pieces, fields);
    return OK;
}

} // namespace

const struct grid_backend cuda_grid = {grid_open,    grid_close,   grid_stage, grid_steps, grid_stride,
                                       grid_measure, cuda_compile, cuda_load,  cuda_unload};
