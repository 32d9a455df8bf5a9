/* The CUDA back end's table, with its streams, memory and transfers. */
#include "kernels/cuda.cuh"

#include <cstdio>
#include <cstdlib>
#include <string>

extern "C" {
#include "src/base/parallel.h"
}

namespace {

/* Pageable copies run at a sixth of the speed of pinned ones, so large ones are staged: while the link
 * moves one buffer, the host's cores fill the other. */
constexpr int64_t STAGING_BYTES = 8 << 20, STAGED_UPLOAD_MIN = 64 << 10;
/* Filling an empty pool takes longer than a small job does. */
constexpr size_t POOL_BYTES_MIN = 32 << 20;

/* A worker process serves one device. */
int device_index;
cudaDeviceProp device_properties;
int has_memory_pools; /* some virtual GPUs have none */

enum status describe(cudaError_t result, const char *call, struct error *err) {
    if (result == cudaSuccess) return OK;
    if (strcmp(call, "cudaGetLastError()") == 0) call = "a kernel's launch";
    enum status status = result == cudaErrorMemoryAllocation ? ERR_MEMORY : ERR_DEVICE;
    return fail(err, status, "%.*s failed: %s (CUDA error %d)", static_cast<int>(strcspn(call, "(")), call,
                cudaGetErrorString(result), result);
}

/* Where there is no stream yet. */
#define DEVICE_TRY(err, call) TRY(describe(call, #call, err))

__global__ void probe() {
}

/* Streams share 8 hardware queues by default, where one job's kernels would wait behind another's. But a GPU
 * has only so many for all its processes: twenty that ask for 32 each are told that it is out of memory. */
void queues_choose(const struct device_facts *facts) {
    constexpr int QUEUES_MIN = 8, QUEUES_MAX = 32;
    int queues = QUEUES_MIN;
    while (queues < facts->streams && 2 * queues * std::max(1, facts->sharers) <= QUEUES_MAX) queues *= 2;
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", std::to_string(queues).c_str(), 0);
}

enum status pool_prepare(struct error *err) {
    cudaMemPool_t pool;
    uint64_t keep_everything = UINT64_MAX;
    DEVICE_TRY(err, cudaDeviceGetDefaultMemPool(&pool, device_index));
    DEVICE_TRY(err, cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_everything));
    void *first;
    DEVICE_TRY(err, cudaMallocAsync(&first, POOL_BYTES_MIN, nullptr));
    DEVICE_TRY(err, cudaFreeAsync(first, nullptr));
    DEVICE_TRY(err, cudaDeviceSynchronize());
    return OK;
}

enum status open_device(int index, struct device_facts *facts, struct error *err) {
    queues_choose(facts);
    DEVICE_TRY(err, cudaGetDeviceCount(&facts->siblings));
    if (index >= facts->siblings) return fail(err, ERR_DEVICE, "this machine has %d GPUs", facts->siblings);
    device_index = index;
    enum status status = describe(cudaSetDevice(index), "cudaSetDevice", err);
    if (status == ERR_MEMORY)
        return fail(
            err, status,
            "%s; if the GPU has memory free, too many processes use it, and CUDA_DEVICE_MAX_CONNECTIONS=8 "
            "in their environment lets more in",
            err->detail);
    TRY(status);
    DEVICE_TRY(err, cudaSetDeviceFlags(cudaDeviceScheduleYield));
    DEVICE_TRY(err, cudaGetDeviceProperties(&device_properties, index));
    snprintf(facts->model, sizeof facts->model, "%s", device_properties.name);
    probe<<<1, 1>>>();
    DEVICE_TRY(err, cudaGetLastError());
    DEVICE_TRY(err, cudaDeviceSynchronize());

    DEVICE_TRY(err, cudaDeviceGetAttribute(&has_memory_pools, cudaDevAttrMemoryPoolsSupported, index));
    if (has_memory_pools) TRY(pool_prepare(err));
    size_t free_bytes, total_bytes;
    DEVICE_TRY(err, cudaMemGetInfo(&free_bytes, &total_bytes));
    facts->memory_bytes =
        static_cast<int64_t>(free_bytes / 20 * 19); /* the rest is for code, graphs and rounding */
    return OK;
}

void trim() {
    cudaMemPool_t pool;
    if (has_memory_pools && cudaSetDevice(device_index) == cudaSuccess &&
        cudaDeviceGetDefaultMemPool(&pool, device_index) == cudaSuccess)
        cudaMemPoolTrimTo(pool, POOL_BYTES_MIN);
}

void stream_begin(struct stream *stream, struct error *err) {
    stream->err = err;
    stream->failure = OK;
    cuda_check(stream, cudaSetDevice(device_index));
}

enum status stream_open(struct stream **opened, struct error *err) {
    struct stream *stream = *opened = static_cast<struct stream *>(calloc(1, sizeof **opened));
    if (!stream) return fail_memory(err);
    stream_begin(stream, err);
    stream->device = device_properties;
    cudaFuncAttributes compiled;
    CUDA_TRY(stream, cudaFuncGetAttributes(&compiled, probe));
    stream->launches_early = compiled.ptxVersion >= 90;
    CUDA_TRY(stream, cudaStreamCreateWithFlags(&stream->cuda, cudaStreamNonBlocking));
    CUDA_TRY(stream, cudaMallocHost(&stream->mailbox, sizeof *stream->mailbox));
    CUDA_TRY(stream, cudaMalloc(&stream->meeting, COLUMNS_MAX * sizeof *stream->meeting));
    CUDA_TRY(stream,
             cudaMemsetAsync(stream->meeting, 0, COLUMNS_MAX * sizeof *stream->meeting, stream->cuda));
    for (struct staging &staging : stream->large_staging)
        CUDA_TRY(stream, cudaEventCreateWithFlags(&staging.idle, cudaEventDisableTiming));
    for (cudaEvent_t *event : {&stream->lap_start, &stream->lap_end})
        CUDA_TRY(stream, cudaEventCreate(event));
    return cuda_wait(stream);
}

void stream_close(struct stream *stream) {
    if (!stream) return;
    library_close(stream);
    for (struct staging &staging : stream->large_staging)
        if (staging.idle) cudaEventDestroy(staging.idle);
    cudaFreeHost(stream->large_staging[0].bytes);
    for (cudaEvent_t event : {stream->lap_start, stream->lap_end})
        if (event) cudaEventDestroy(event);
    cudaFree(stream->meeting);
    cudaFreeHost(stream->mailbox);
    if (stream->cuda) cudaStreamDestroy(stream->cuda);
    free(stream);
}

void lap_start(struct stream *stream) {
    cuda_check(stream, cudaEventRecord(stream->lap_start, stream->cuda));
}

enum status lap_end(struct stream *stream, double *seconds) {
    CUDA_TRY(stream, cudaEventRecord(stream->lap_end, stream->cuda));
    TRY(cuda_wait(stream));
    float milliseconds;
    CUDA_TRY(stream, cudaEventElapsedTime(&milliseconds, stream->lap_start, stream->lap_end));
    *seconds = milliseconds / 1e3;
    return OK;
}

void *take(void *source, size_t bytes) {
    struct stream *stream = static_cast<struct stream *>(source);
    void *memory;
    cudaError_t error =
        has_memory_pools ? cudaMallocAsync(&memory, bytes, stream->cuda) : cudaMalloc(&memory, bytes);
    if (error == cudaSuccess) return memory;
    /* A lack of memory must not fail the stream, since the caller may have a way to do with less. */
    if (error == cudaErrorMemoryAllocation)
        cudaGetLastError();
    else
        cuda_check(stream, error);
    return nullptr;
}

void give(void *source, void *memory) {
    struct stream *stream = static_cast<struct stream *>(source);
    if (has_memory_pools) {
        cuda_check(stream, cudaFreeAsync(memory, stream->cuda));
        return;
    }
    cuda_wait(stream);
    cuda_check(stream, cudaFree(memory));
}

/* Returns whether the two large buffers are there. Without them a transfer is only slower. */
bool staging_pin(struct stream *stream) {
    if (stream->large_staging[0].bytes) return true;
    char *bytes;
    if (cudaMallocHost(&bytes, 2 * STAGING_BYTES) != cudaSuccess) {
        cudaGetLastError();
        return false;
    }
    stream->large_staging[0].bytes = bytes;
    stream->large_staging[1].bytes = bytes + STAGING_BYTES;
    return true;
}

void upload(struct stream *stream, void *device, const void *host, int64_t bytes) {
    if (bytes < STAGED_UPLOAD_MIN || !staging_pin(stream)) {
        cuda_check(stream, cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, stream->cuda));
        return;
    }
    for (int64_t done = 0; done < bytes; done += STAGING_BYTES) {
        const struct staging &staging = stream->large_staging[stream->next_staging ^= 1];
        int64_t piece = std::min(STAGING_BYTES, bytes - done);
        if (!cuda_check(stream, cudaEventSynchronize(staging.idle))) return;
        parallel_copy(staging.bytes, static_cast<const char *>(host) + done, piece);
        cuda_check(stream, cudaMemcpyAsync(static_cast<char *>(device) + done, staging.bytes, piece,
                                           cudaMemcpyHostToDevice, stream->cuda));
        cuda_check(stream, cudaEventRecord(staging.idle, stream->cuda));
    }
}

enum status download_in_pieces(struct stream *stream, void *host, const void *device, int64_t bytes) {
    int64_t pieces = pieces_of(bytes, STAGING_BYTES);
    auto size_of = [=](int64_t k) { return std::min(STAGING_BYTES, bytes - k * STAGING_BYTES); };
    for (int64_t k = 0; k <= pieces; k++) {
        const struct staging &filling = stream->large_staging[k % 2],
                             &draining = stream->large_staging[(k + 1) % 2];
        if (k < pieces) {
            CUDA_TRY(stream,
                     cudaMemcpyAsync(filling.bytes, static_cast<const char *>(device) + k * STAGING_BYTES,
                                     size_of(k), cudaMemcpyDeviceToHost, stream->cuda));
            CUDA_TRY(stream, cudaEventRecord(filling.idle, stream->cuda));
        }
        if (k > 0) {
            CUDA_TRY(stream, cudaEventSynchronize(draining.idle));
            parallel_copy(static_cast<char *>(host) + (k - 1) * STAGING_BYTES, draining.bytes,
                          size_of(k - 1));
        }
    }
    return stream->failure;
}

enum status download(struct stream *stream, void *host, const void *device, int64_t bytes) {
    if (bytes == 0) return stream->failure;
    bool is_small = bytes <= SMALL_STAGING_BYTES;
    if (!is_small && staging_pin(stream)) return download_in_pieces(stream, host, device, bytes);
    void *target = is_small ? stream->mailbox->small_staging : host;
    CUDA_TRY(stream, cudaMemcpyAsync(target, device, bytes, cudaMemcpyDeviceToHost, stream->cuda));
    TRY(cuda_wait(stream));
    if (is_small) memcpy(host, target, bytes);
    return OK;
}

enum status replay_run(struct stream *stream, struct replay *replay, int64_t times) {
    auto *graph = reinterpret_cast<cudaGraphExec_t *>(&replay->plan);
    if (!*graph) {
        CUDA_TRY(stream, cudaStreamBeginCapture(stream->cuda, cudaStreamCaptureModeThreadLocal));
        replay->launch(replay->context);
        cuda_capture_end(stream, graph);
    }
    for (; times > 0 && stream->failure == OK; times--)
        cuda_check(stream, cudaGraphLaunch(*graph, stream->cuda));
    return stream->failure;
}

void replay_close(struct stream *, struct replay *replay) {
    if (replay->plan) cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(replay->plan));
    replay->plan = nullptr;
}

} // namespace

bool cuda_result_check(struct stream *stream, cudaError_t result, const char *call) {
    if (result != cudaSuccess) {
        cudaGetLastError(); /* or the thread's next launch would report it again */
        if (stream->failure != ERR_DEVICE) stream->failure = describe(result, call, stream->err);
    }
    return stream->failure == OK;
}

enum status cuda_wait(struct stream *stream) {
    cuda_check(stream, cudaStreamSynchronize(stream->cuda));
    return stream->failure;
}

void cuda_capture_end(struct stream *stream, cudaGraphExec_t *graph) {
    cudaGraph_t captured = nullptr;
    if (cuda_check(stream, cudaStreamEndCapture(stream->cuda, &captured)))
        cuda_check(stream, cudaGraphInstantiate(graph, captured));
    if (captured) cudaGraphDestroy(captured);
}

const struct backend cuda_backend = {.open = open_device,
                                     .trim = trim,
                                     .stream_open = stream_open,
                                     .stream_close = stream_close,
                                     .stream_begin = stream_begin,
                                     .wait = cuda_wait,
                                     .lap_start = lap_start,
                                     .lap_end = lap_end,
                                     .take = take,
                                     .give = give,
                                     .upload = upload,
                                     .download = download,
                                     .scan = cuda_scan,
                                     .sort = cuda_sort,
                                     .product = cuda_product,
                                     .summarise = cuda_summarise,
                                     .margins = cuda_margins,
                                     .average = cuda_average,
                                     .fourier_open = cuda_fourier_open,
                                     .fourier_apply = cuda_fourier_apply,
                                     .fourier_close = cuda_fourier_close,
                                     .fourier_factor = 2, /* cuFFT loads code for each new length */
                                     .direct_sum_terms = 4800 * 4800,
                                     .z_chi_steps = cuda_z_chi_steps,
                                     .replay = replay_run,
                                     .replay_close = replay_close,
                                     .kernels = &cuda_kernels,
                                     .crews = &cuda_crews,
                                     .grid = &cuda_grid,
                                     .advance = cuda_advance,
                                     .loop_close = cuda_loop_close};
