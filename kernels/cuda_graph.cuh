/* The driver for any method and size: a kernel per phase, replayed as a CUDA graph. The last block of a
 * kernel takes the scalar step, and kernels after a stop return at once. */
#pragma once

#include "kernels/cuda_phase.cuh"

constexpr int GRAPH_THREADS = 512, TILE_DEPTH = 2, TILE_ROWS = TILE_DEPTH * GRAPH_THREADS;

struct graph_args {
    matrix a;
    krylov_vectors vectors[COLUMNS_MAX];
    struct meeting *meetings;
    int step;
    bool backwards; /* each kernel starts where the last one ended, on what is still in the cache */
};

/* Each column has a row of the grid. The rows all run at once and take the same tiles, so the matrix comes
 * from memory once. */
template <class Phase, enum layout LAYOUT, bool multiplies>
__global__ __launch_bounds__(GRAPH_THREADS, 2) void graph_kernel(const __grid_constant__ graph_args k) {
    meeting *place = k.meetings + blockIdx.y;
    const krylov_state before = place->report.state;
    if (before.stop) return;
    terms sum = {};
    unsigned rows = k.a.rows, tiles = pieces_of(rows, TILE_ROWS);
    for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        unsigned begin = (k.backwards ? tiles - 1 - tile : tile) * TILE_ROWS;
        phase_sweep<Phase, LAYOUT, multiplies, TILE_DEPTH>(k.a, k.vectors[blockIdx.y], before,
                                                           begin + threadIdx.x, min(begin + TILE_ROWS, rows),
                                                           GRAPH_THREADS, sum);
    }
    if constexpr (Phase::sums > 0) {
        block_sum<Phase::sums>(sum);
        if (threadIdx.x == 0)
            for (int t = 0; t < Phase::sums; t++) place->terms[0][t][blockIdx.x] = sum.term[t];
        if (!block_is_last(place, gridDim.x)) return;
        sum = blocks_gather<Phase::sums>(place->terms[0], gridDim.x, GRAPH_THREADS);
        block_sum<Phase::sums>(sum);
        if (threadIdx.x > 0) return;
        Phase::then(&place->report.state, sum);
        place->report.history[k.step] = place->report.state.residual_squared;
    }
}

struct graph_plan {
    cudaGraphExec_t graph;
    library_product product;
};

struct graph_builder {
    struct stream *stream;
    struct loop *loop;
    graph_plan *plan;
    graph_args args = {};

    template <class Phase> void launch() {
        auto kernel = graph_kernel<Phase, LAYOUT_CSR, false>;
        if constexpr (Phase::product) {
            if (args.a.layout == LAYOUT_DIAGONALS)
                kernel = graph_kernel<Phase, LAYOUT_DIAGONALS, true>;
            else if (args.a.layout == LAYOUT_SLICES)
                kernel = graph_kernel<Phase, LAYOUT_SLICES, true>;
            else
                multiply(loop->vectors.*Phase::in, loop->vectors.*Phase::out);
        }
        int per_multiprocessor = 1;
        cuda_check(stream, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_multiprocessor, kernel,
                                                                         GRAPH_THREADS, 0));
        int resident = std::max(1, per_multiprocessor * stream->device.multiProcessorCount / loop->columns);
        dim3 blocks(std::min<int64_t>({pieces_of(args.a.rows, TILE_ROWS), BLOCKS_MAX, resident}),
                    loop->columns);
        kernel<<<blocks, GRAPH_THREADS, 0, stream->cuda>>>(args);
        cuda_check(stream, cudaGetLastError());
        args.backwards = !args.backwards;
    }

    void multiply(real *in, real *out) {
        multiply_args own = {args.a, in, loop->columns, out};
        if (plan->product.a)
            library_product_apply(stream, &plan->product, in, out);
        else
            cuda_kernels.multiply(stream, &own, args.a.rows);
    }

#define LAUNCH_UPDATE(...) launch<UPDATE_TYPE(__VA_ARGS__)>();
#define LAUNCH_SUM(...) launch<SUM_TYPE(__VA_ARGS__)>();
#define LAUNCH_PRODUCT(...) launch<PRODUCT_TYPE(__VA_ARGS__)>();
#define LAUNCH_PRECONDITION(in, out) loop->precondition(loop->context, loop->vectors.in, loop->vectors.out);
#define LAUNCH_LIST(method, vectors)                                                                         \
    case LIST_##method: method##_PHASES(LAUNCH_UPDATE, LAUNCH_SUM, LAUNCH_PRODUCT, LAUNCH_PRECONDITION) break;
    void iterate() {
        switch (loop->list) { PHASE_LISTS(LAUNCH_LIST) }
    }

    /* The graph takes the states from the mailbox, and leaves them there with the history. */
    enum status build() {
        args.a = *loop->a;
        args.meetings = stream->meeting;
        for (int column = 0; column < loop->columns; column++)
            args.vectors[column] = krylov_shifted(loop->vectors, column * args.a.rows);
        /* Starting cuSPARSE takes longer than a small system does. */
        constexpr int64_t LIBRARY_ENTRIES_MIN = 100000;
        if (args.a.layout == LAYOUT_CSR && loop->columns == 1 && args.a.entries >= LIBRARY_ENTRIES_MIN &&
            args.a.entries <= INT32_MAX)
            TRY(library_product_open(stream, loop, loop->vectors.p, loop->vectors.q, &plan->product));

        report *home = stream->mailbox->report, *away = &stream->meeting->report;
        size_t home_pitch = sizeof(report), away_pitch = sizeof(meeting);
        CUDA_TRY(stream, cudaStreamBeginCapture(stream->cuda, cudaStreamCaptureModeThreadLocal));
        cuda_check(stream, cudaMemcpy2DAsync(away, away_pitch, home, home_pitch, sizeof(krylov_state),
                                             loop->columns, cudaMemcpyHostToDevice, stream->cuda));
        /* Only the phases' own kernels are skipped after a stop. */
        int steps = loop->preconditioner_is_heavy ||
                            (args.a.layout == LAYOUT_CSR && args.a.entries >= LIBRARY_ENTRIES_MIN)
                        ? 1
                        : 16;
        for (args.step = 0; args.step < steps; args.step++) iterate();
        cuda_check(stream, cudaMemcpy2DAsync(home, home_pitch, away, away_pitch,
                                             offsetof(report, history) + steps * sizeof(double),
                                             loop->columns, cudaMemcpyDeviceToHost, stream->cuda));
        cuda_capture_end(stream, &plan->graph);
        return stream->failure;
    }
};
