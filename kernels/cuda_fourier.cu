/* Fourier transforms through cuFFT, with work space from the job's memory. */
#include "kernels/cuda.cuh"

#include <cufft.h>

namespace {

enum status fft_check(struct stream *stream, cufftResult result) {
    if (result != CUFFT_SUCCESS && !stream->failure)
        stream->failure = result == CUFFT_ALLOC_FAILED
                              ? fail(stream->err, ERR_MEMORY, "the GPU is out of memory")
                              : fail(stream->err, ERR_DEVICE, "cuFFT failed with error %d", result);
    return stream->failure;
}

} // namespace

enum status cuda_fourier_open(struct stream *stream, struct arena *device, struct fourier *fourier) {
    cufftHandle plan;
    TRY(stream->failure);
    TRY(fft_check(stream, cufftCreate(&plan)));
    if (!(fourier->plan = new (std::nothrow) cufftHandle(plan))) {
        cufftDestroy(plan);
        return fail_memory(stream->err);
    }
    size_t bytes;
    void *space;
    TRY(fft_check(stream, cufftSetAutoAllocation(plan, false)));
    TRY(fft_check(stream, cufftMakePlan1d(plan, fourier->length, CUFFT_Z2Z, fourier->count, &bytes)));
    TRY(arena_alloc(device, static_cast<int64_t>(bytes), 1, &space));
    TRY(fft_check(stream, cufftSetWorkArea(plan, space)));
    return fft_check(stream, cufftSetStream(plan, stream->cuda));
}

void cuda_fourier_apply(struct stream *stream, const struct fourier *fourier, double *from, double *to) {
    if (stream->failure) return;
    fft_check(stream, cufftExecZ2Z(*static_cast<cufftHandle *>(fourier->plan),
                                   reinterpret_cast<cufftDoubleComplex *>(from),
                                   reinterpret_cast<cufftDoubleComplex *>(to), CUFFT_FORWARD));
}

void cuda_fourier_close(struct stream *stream, struct fourier *fourier) {
    if (!fourier->plan) return;
    cuda_wait(stream);
    cufftDestroy(*static_cast<cufftHandle *>(fourier->plan));
    delete static_cast<cufftHandle *>(fourier->plan);
    fourier->plan = nullptr;
}
