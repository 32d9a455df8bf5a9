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

constexpr int MARGIN_BLOCKS = 2;

/* A block has one tile, and its teams take turns with those of the other bands at the rows. */
__global__ __launch_bounds__(THREADS,
                             MARGIN_BLOCKS) void margins_kernel(const __grid_constant__ margins_args args,
                                                                int lanes, summary *parts) {
    int teams = THREADS / lanes, lane = threadIdx.x % lanes;
    int64_t first = blockIdx.x * lanes * SUMMARY_BATCH, row = blockIdx.y * teams + threadIdx.x / lanes,
            step = args.bands * teams;
    margin_path path = {{lane, lanes}, blockIdx.x,
                        first + lane,  row,
                        step,          static_cast<int32_t>(pieces_of(args.box.outer - row, step))};
    double across[SUMMARY_BATCH] = {};
    summary own = summary_of_path(&args, path, across);

    __shared__ double columns[SUMMARY_BATCH][THREADS];
    for (int j = 0; j < SUMMARY_BATCH; j++) columns[j][threadIdx.x] = across[j];
    lanes_merge(own, position({1, THREADS, 1, true}), THREADS, args.box.wants_squares);
    if (threadIdx.x == 0) parts[blockIdx.y * args.tiles + blockIdx.x] = own;
    if (threadIdx.x >= lanes * SUMMARY_BATCH || first + threadIdx.x >= args.box.length) return;
    double sum = 0;
    for (int team = 0; team < teams; team++) sum += columns[threadIdx.x / lanes][team * lanes + lane];
    args.column_parts[blockIdx.y * args.box.length + first + threadIdx.x] = sum;
}

int power_of_two_for(int64_t count, int most) {
    int power = 1;
    while (power < most && power < count) power *= 2;
    return power;
}

void parts_merge(struct stream *stream, const summary *parts, int64_t line_count, int count,
                 bool wants_squares, summary *lines) {
    division by = {line_count, power_of_two_for(count, THREADS), count, true};
    cuda_launch_early(stream, parts_kernel, pieces_of(by.lines, THREADS / by.lanes), THREADS, parts, by,
                      wants_squares, lines);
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
    if (by.parts > 1) parts_merge(stream, parts, by.lines, by.parts, args->wants_squares, lines);
    return stream->failure;
}

enum status cuda_margins(struct stream *stream, struct arena *scratch, margins_args *args, summary *whole) {
    int64_t rows = args->box.outer, columns = args->box.length;
    int lanes = power_of_two_for(pieces_of(columns, SUMMARY_BATCH), WARP);
    args->tiles = pieces_of(columns, lanes * SUMMARY_BATCH);
    args->bands = std::clamp<int64_t>(MARGIN_BLOCKS * stream->device.multiProcessorCount / args->tiles, 1,
                                      pieces_of(rows, THREADS / lanes));
    int64_t blocks = args->tiles * args->bands;
    TRY(ALLOC(scratch, args->row_parts,
              args->tiles * rows + args->bands * columns + blocks * (sizeof(summary) / sizeof(double))));
    args->column_parts = args->row_parts + args->tiles * rows;
    auto *parts = reinterpret_cast<summary *>(args->column_parts + args->bands * columns);
    margins_kernel<<<dim3(args->tiles, args->bands), THREADS, 0, stream->cuda>>>(*args, lanes, parts);
    CUDA_TRY(stream, cudaGetLastError());
    parts_merge(stream, parts, 1, blocks, args->box.wants_squares, whole);
    return stream->failure;
}
