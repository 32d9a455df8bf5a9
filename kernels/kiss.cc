/* Distributions build KissFFT's C library in float32 only, so float64 takes its C++ template. */
#include <kissfft.hh>
#include <new>

extern "C" {
#include "kernels/fourier.h"
}

using transform = kissfft<double>;

void *kiss_plan(int64_t length) {
    try {
        return new transform(length, false);
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}

void kiss_transform(const void *plan, const double *from, double *to) {
    static_cast<const transform *>(plan)->transform(reinterpret_cast<const transform::cpx_t *>(from),
                                                    reinterpret_cast<transform::cpx_t *>(to));
}

void kiss_release(void *plan) {
    delete static_cast<transform *>(plan);
}
