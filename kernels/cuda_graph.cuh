/* The driver for systems too large for the chip: a kernel per phase, replayed as a CUDA graph. The last
 * block of a kernel takes the scalar step, and kernels after a stop return at once. */
#pragma once

#include "kernels/cuda_phase.cuh"

constexpr int GRAPH_THREADS = 512, TILE_DEPTH = 2, TILE_ROWS = TILE_DEPTH * GRAPH_THREADS;

template <class Method> struct graph_args {
    matrix a;
    typename Method::vectors vectors;
    struct meeting *meeting;
    int step;
    bool backwards; /* each kernel starts where the last one ended, on what is still in the cache */
};

template <class Method, class Phase, enum layout LAYOUT, bool multiplies>
__global__ __launch_bounds__(GRAPH_THREADS,
                             2) void graph_kernel(const __grid_constant__ graph_args<Method> k) {
    auto *state = reinterpret_cast<typename Method::state *>(k.meeting->state);
    const typename Method::state before = *state;
    if (before.progress.stop) return;
    terms sum = {};
    unsigned rows = k.a.rows, tiles = pieces_of(rows, TILE_ROWS);
    for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        unsigned begin = (k.backwards ? tiles - 1 - tile : tile) * TILE_ROWS;
        phase_sweep<Method, Phase, LAYOUT, multiplies, TILE_DEPTH>(
            k.a, k.vectors, before, begin + threadIdx.x, min(begin + TILE_ROWS, rows), GRAPH_THREADS, sum);
    }
    if constexpr (Phase::sums > 0) {
        block_sum<Phase::sums>(sum);
        if (threadIdx.x == 0)
            for (int t = 0; t < Phase::sums; t++) k.meeting->terms[0][t][blockIdx.x] = sum.term[t];
        if (!block_is_last(k.meeting)) return;
        sum = blocks_gather<Phase::sums>(k.meeting->terms[0], GRAPH_THREADS);
        block_sum<Phase::sums>(sum);
        if (threadIdx.x > 0) return;
        typename Method::state after = *state;
        Phase::then(&after, sum);
        *state = after;
        k.meeting->history[k.step] = after.progress.residual_squared;
    }
}

struct graph_plan {
    cudaGraphExec_t graph;
    library_product product;
};

template <class Method> struct graph_builder {
    struct stream *stream;
    struct loop *loop;
    graph_plan *plan;
    graph_args<Method> args;

    bool uses_library() const {
        return args.a.layout == LAYOUT_CSR && args.a.entries <= INT32_MAX;
    }

    template <class Phase> enum status prepare() {
        if constexpr (Phase::product)
            if (uses_library() && !plan->product.a)
                return library_product_open(stream, loop, args.vectors.*Phase::in, args.vectors.*Phase::out,
                                            &plan->product);
        return OK;
    }

    template <class Phase> void launch() {
        auto kernel = graph_kernel<Method, Phase, LAYOUT_CSR, false>;
        if constexpr (Phase::product) {
            if (uses_library())
                library_product_apply(stream, &plan->product, args.vectors.*Phase::in,
                                      args.vectors.*Phase::out);
            else if (args.a.layout == LAYOUT_DIAGONALS)
                kernel = graph_kernel<Method, Phase, LAYOUT_DIAGONALS, true>;
            else if (args.a.layout == LAYOUT_SLICES)
                kernel = graph_kernel<Method, Phase, LAYOUT_SLICES, true>;
            else
                kernel = graph_kernel<Method, Phase, LAYOUT_CSR, true>;
        }
        int per_multiprocessor = 1;
        cuda_check(stream, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_multiprocessor, kernel,
                                                                         GRAPH_THREADS, 0));
        int64_t blocks = std::min<int64_t>({pieces_of(args.a.rows, TILE_ROWS), BLOCKS_MAX,
                                            per_multiprocessor * stream->device.multiProcessorCount});
        kernel<<<blocks, GRAPH_THREADS, 0, stream->cuda>>>(args);
        cuda_check(stream, cudaGetLastError());
        args.backwards = !args.backwards;
    }

    /* The graph takes the state from the mailbox, and leaves it there with the history. */
    template <class... Phases> enum status build(phase_list<Phases...>) {
        enum status status = OK;
        ((status = status ? status : prepare<Phases>()), ...);
        TRY(status);
        constexpr int STEPS = 16;
        struct mailbox *mailbox = stream->mailbox;
        CUDA_TRY(stream, cudaStreamBeginCapture(stream->cuda, cudaStreamCaptureModeThreadLocal));
        auto copy = [&](void *to, const void *from, size_t bytes) {
            cuda_check(stream, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream->cuda));
        };
        copy(args.meeting->state, mailbox->state, STATE_BYTES_MAX);
        for (args.step = 0; args.step < STEPS; args.step++) (launch<Phases>(), ...);
        static_assert(offsetof(meeting, history) == offsetof(meeting, state) + STATE_BYTES_MAX &&
                      offsetof(struct mailbox, history) == offsetof(struct mailbox, state) + STATE_BYTES_MAX);
        copy(mailbox->state, args.meeting->state, STATE_BYTES_MAX + STEPS * sizeof(double));
        cudaGraph_t captured = nullptr;
        if (cuda_check(stream, cudaStreamEndCapture(stream->cuda, &captured)))
            cuda_check(stream, cudaGraphInstantiate(&plan->graph, captured));
        if (captured) cudaGraphDestroy(captured);
        return stream->failure;
    }
};
