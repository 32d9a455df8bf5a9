/* What the files of the CUDA back end share. */
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iostream> /* CUDA's headers use it, and it must come before our `fail` macro */

extern "C" {
#include "kernels/backend.h"
}

constexpr int WARP = WARP_LANES;
constexpr unsigned ALL_LANES = 0xffffffff;
constexpr int BLOCKS_MAX = 1024; /* of a kernel that sums */

/* For a launch bound, which may not ask for more threads than a multiprocessor holds. */
constexpr int blocks_that_fit(int threads, int wanted) {
#if __CUDA_ARCH__ == 750
    return std::min(wanted, 1024 / threads);
#elif __CUDA_ARCH__ <= 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ / 100 == 10
    return std::min(wanted, 2048 / threads);
#else
    return std::min(wanted, 1536 / threads);
#endif
}

/* How a column stands after an advance. */
struct report {
    struct krylov_state state;
    double history[LOOP_STEPS_MAX];
};

constexpr int64_t SMALL_STAGING_BYTES = 128 << 10;

/* Pinned host memory that kernels write directly, so that a result costs a launch and no copy. */
struct mailbox {
    struct tally tally;
    struct report report[COLUMNS_MAX];
    alignas(16) char small_staging[SMALL_STAGING_BYTES];
};

/* Device memory in which the blocks of one kernel meet; there is one for each column. */
struct meeting {
    unsigned arrived; /* 0 between kernels */
    struct report report;
    union {
        struct tally tallies[BLOCKS_MAX];
        double terms[2][TERMS_MAX][BLOCKS_MAX];
    };
};

/* Pinned host memory through which a transfer goes. */
struct staging {
    char *bytes;
    cudaEvent_t idle;
};

struct stream {
    cudaStream_t cuda;
    cudaDeviceProp device;
    bool launches_early; /* the device, and the code that it was given, can */
    struct mailbox *mailbox;
    struct meeting *meeting;
    struct staging large_staging[2]; /* pinned when the stream first has a large transfer */
    int next_staging;
    cudaEvent_t lap_start, lap_end;
    struct cusparseContext *cusparse; /* made on first use */
    struct error *err;
    enum status failure; /* the first since stream_begin */
};

/* Records the first failure, with the name of the call. Returns whether the stream is still good. */
#define cuda_check(stream, ...) cuda_result_check(stream, __VA_ARGS__, #__VA_ARGS__)
bool cuda_result_check(struct stream *stream, cudaError_t result, const char *call);
enum status cuda_wait(struct stream *stream);
void cuda_capture_end(struct stream *stream, cudaGraphExec_t *graph);
#define CUDA_TRY(stream, call)                                                                               \
    do {                                                                                                     \
        if (!cuda_check(stream, call)) return (stream)->failure;                                             \
    } while (0)

extern const struct kernels cuda_kernels;
extern const struct crew_kernels cuda_crews;
bool cuda_z_chi_steps(struct stream *stream, const eliashberg_args *args, int steps);
enum status cuda_fourier_open(struct stream *stream, struct arena *device, struct fourier *fourier);
void cuda_fourier_apply(struct stream *stream, const struct fourier *fourier, double *from, double *to);
void cuda_fourier_close(struct stream *stream, struct fourier *fourier);
enum status cuda_scan(struct stream *stream, struct arena *scratch, int64_t *lengths, int64_t count);
enum status cuda_sort(struct stream *stream, struct arena *scratch, uint32_t *keys, int32_t *values,
                      int64_t count, int bits);
enum status cuda_product(struct stream *stream, struct arena *scratch, const struct product_args *args);
enum status cuda_summarise(struct stream *stream, struct arena *scratch, const summary_args *args,
                           summary *lines);
enum status cuda_margins(struct stream *stream, struct arena *scratch, margins_args *args, summary *whole);
void cuda_average(struct stream *stream, const average_args *args, int64_t count);
enum status cuda_advance(struct stream *stream, struct loop *loop);
void cuda_loop_close(struct stream *stream, struct loop *loop);

/* y = A x through cuSPARSE, for a CSR matrix of fewer than 2^31 entries. `apply` may be captured in a graph.
 */
struct library_product {
    struct cusparseSpMatDescr *a;
    struct cusparseDnVecDescr *x, *y;
    void *buffer;
};
enum status library_product_open(struct stream *stream, struct loop *loop, real *x, real *y,
                                 struct library_product *product);
void library_product_apply(struct stream *stream, const struct library_product *product, real *x, real *y);
void library_product_close(struct library_product *product);
void library_close(struct stream *stream);

__host__ __device__ constexpr int64_t pieces_of(int64_t count, int64_t piece) {
    return (count + piece - 1) / piece;
}

/* For a kernel that calls last_launch_await before it touches anything that the last one does. */
template <class... Parameters, class... Arguments>
void cuda_launch_early(struct stream *stream, void (*kernel)(Parameters...), unsigned blocks,
                       unsigned threads, Arguments... arguments) {
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {dim3(blocks), dim3(threads), 0,
                                 stream->cuda, &early,        stream->launches_early};
    cuda_check(stream, cudaLaunchKernelEx(&config, kernel, arguments...));
}

/* Whether this block is the last of `blocks` to get here. That block sees what thread 0 of each other
 * block wrote before. */
static __device__ __forceinline__ bool block_is_last(struct meeting *meeting, unsigned blocks) {
    bool last = false;
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicInc(&meeting->arrived, blocks - 1) == blocks - 1;
        __threadfence();
    }
    return __syncthreads_or(last);
}
