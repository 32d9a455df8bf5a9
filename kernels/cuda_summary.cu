/* Summaries of lines: threads take interleaved strands, and merge them in a tree of fixed shape. */
#include "kernels/cuda.cuh"

namespace {

constexpr int THREADS = 256, BLOCKS_PER_MULTIPROCESSOR = 3;

/* A block has `lanes` threads for each of its lines, and a row of the grid for each part of them. */
struct division {
    int64_t lines;
    int lanes, parts;
    bool lanes_are_neighbours; /* in memory; otherwise lines are */
};

struct position {
    int64_t line;
    int lane, lane_gap; /* in threads */
    __device__ explicit position(const division &by) {
        int block_lines = THREADS / by.lanes;
        lane = by.lanes_are_neighbours ? threadIdx.x % by.lanes : threadIdx.x / block_lines;
        line = blockIdx.x * int64_t{block_lines} +
               (by.lanes_are_neighbours ? threadIdx.x / by.lanes : threadIdx.x % block_lines);
        lane_gap = by.lanes_are_neighbours ? 1 : block_lines;
    }
};

/* Leaves each line's in its lane 0. */
__device__ __forceinline__ void lanes_merge(summary &own, const position &at, int lanes, bool wants_squares) {
    constexpr int WORDS = sizeof(summary) / sizeof(int64_t);
    __shared__ int64_t left[WORDS][THREADS];
    int64_t words[WORDS];
    for (int half = lanes / 2; half; half /= 2) {
        memcpy(words, &own, sizeof own);
        if (at.lane >= half && at.lane < 2 * half)
            for (int k = 0; k < WORDS; k++) left[k][threadIdx.x] = words[k];
        __syncthreads();
        if (at.lane >= half) continue;
        summary other;
        for (int k = 0; k < WORDS; k++) words[k] = left[k][threadIdx.x + half * at.lane_gap];
        memcpy(&other, words, sizeof other);
        summary_merge(&own, other, wants_squares);
    }
}

__global__ __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR) void strands_kernel(
    const __grid_constant__ summary_args args, division by, summary *parts) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
    position at(by);
    int64_t first = blockIdx.y * by.lanes + at.lane, step = by.parts * by.lanes;
    summary own = summary_of_strand(&args, at.line, first, step,
                                    at.line < by.lines ? pieces_of(args.length - first, step) : 0);
    lanes_merge(own, at, by.lanes, args.wants_squares);
    if (at.lane == 0 && at.line < by.lines) parts[at.line * by.parts + blockIdx.y] = own;
}

__global__ __launch_bounds__(THREADS) void parts_kernel(const summary *parts, division by, bool wants_squares,
                                                        summary *lines) {
    position at(by);
    summary own = summary_empty();
    last_launch_await();
    for (int part = at.lane; part < by.parts && at.line < by.lines; part += by.lanes)
        summary_merge(&own, parts[at.line * by.parts + part], wants_squares);
    lanes_merge(own, at, by.lanes, wants_squares);
    if (at.lane == 0 && at.line < by.lines) lines[at.line] = own;
}

int power_of_two_for(int64_t count, int most) {
    int power = 1;
    while (power < most && power < count) power *= 2;
    return power;
}

} // namespace

enum status cuda_summarise(struct stream *stream, struct arena *scratch, const summary_args *args,
                           summary *lines) {
    int64_t resident = BLOCKS_PER_MULTIPROCESSOR * stream->device.multiProcessorCount,
            batches = pieces_of(args->length, SUMMARY_BATCH);
    division by = {args->outer * args->inner, 1, 1, args->inner == 1};
    /* Lanes cost a merge, so there are only as many as whole cache lines and a full device need. */
    int64_t wanted = std::max<int64_t>(args->inner == 1 ? WARP : 1, pieces_of(resident * THREADS, by.lines));
    by.lanes = power_of_two_for(std::min(wanted, batches),
                                THREADS / (args->inner == 1 ? 1 : power_of_two_for(by.lines, WARP)));
    int64_t blocks = pieces_of(by.lines, THREADS / by.lanes);
    by.parts = std::clamp<int64_t>(resident / blocks, 1, pieces_of(batches, by.lanes));
    /* Allocating would add to a short reduction's time, and the meeting has room for one line's parts. */
    summary *parts = by.parts > 1 ? reinterpret_cast<summary *>(stream->meeting->tallies) : lines;
    if (by.parts > 1 && by.lines * by.parts * sizeof *parts > sizeof stream->meeting->tallies)
        TRY(ALLOC(scratch, parts, by.lines * by.parts));
    strands_kernel<<<dim3(blocks, by.parts), THREADS, 0, stream->cuda>>>(*args, by, parts);
    CUDA_TRY(stream, cudaGetLastError());
    if (by.parts == 1) return cuda_wait(stream);
    by = {by.lines, power_of_two_for(by.parts, THREADS), by.parts, true};
    cuda_launch_early(stream, parts_kernel, pieces_of(by.lines, THREADS / by.lanes), THREADS, parts, by,
                      args->wants_squares, lines);
    return cuda_wait(stream);
}
