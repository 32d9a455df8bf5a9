/* A method's list of phases as C++ types, and the pieces that both CUDA drivers run them with. */
#pragma once

#include "kernels/cuda.cuh"

using vector_member = real *krylov_vectors::*;

template <int SUMS, auto AT, auto THEN = nullptr, vector_member IN = nullptr, vector_member OUT = nullptr>
struct phase {
    static constexpr int sums = SUMS;
    static constexpr bool product = IN != nullptr;
    static constexpr vector_member in = IN, out = OUT;
    static __device__ __forceinline__ terms at(const krylov_vectors *v, const krylov_state *s, int64_t i,
                                               krylov_point loaded) {
        return AT(v, s, i, loaded);
    }
    static __device__ __forceinline__ void then(krylov_state *s, terms totals) {
        if constexpr (SUMS > 0) THEN(s, totals);
    }
};

#define UPDATE_TYPE(method, name) phase<0, name##_at>
#define SUM_TYPE(method, name, sums) phase<sums, name##_at, name##_then>
#define PRODUCT_TYPE(method, name, sums, in, out)                                                            \
    phase<sums, name##_at, name##_then, &krylov_vectors::in, &krylov_vectors::out>

/* One thread's part of a phase: the indices first, first + stride, ... below end, DEPTH of them at a time.
 * With `multiplies`, it does the phase's product too. */
template <class Phase, enum layout LAYOUT, bool multiplies, int DEPTH>
__device__ __forceinline__ void phase_sweep(const matrix &a, const krylov_vectors &v, const krylov_state &s,
                                            int first, int end, int stride, terms &sum) {
    constexpr int depth = multiplies ? 1 : DEPTH;
#pragma unroll 1
    for (; first + (depth - 1) * stride < end; first += depth * stride) {
        if constexpr (multiplies) (v.*Phase::out)[first] = row_product(&a, LAYOUT, v.*Phase::in, first);
        krylov_point loaded[depth];
#pragma unroll
        for (int k = 0; k < depth; k++) loaded[k] = krylov_load(&v, &s, int64_t{first} + k * stride);
#pragma unroll
        for (int k = 0; k < depth; k++) {
            terms at = Phase::at(&v, &s, int64_t{first} + k * stride, loaded[k]);
            for (int t = 0; t < Phase::sums; t++) sum.term[t] += at.term[t];
        }
    }
    if constexpr (depth > 1) phase_sweep<Phase, LAYOUT, false, depth / 2>(a, v, s, first, end, stride, sum);
}

/* Leaves the warp's sum in every lane. */
template <int SUMS> __device__ __forceinline__ void warp_sum(terms &sum) {
#if __CUDA_ARCH__ == 900
    /* Two products with a matrix of ones take half as long as five shuffles: the first sums each four lanes,
     * and the second sums those sums. Only data-centre GPUs are quick at them. */
    auto multiply = [](double a, double b) {
        double2 d;
        asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%4, %4};"
                     : "=d"(d.x), "=d"(d.y)
                     : "d"(a), "d"(b), "d"(0.0));
        return d;
    };
    __syncwarp();
    double2 fours[SUMS];
    for (int t = 0; t < SUMS; t++) fours[t] = multiply(1, sum.term[t]);
    for (int t = 0; t < SUMS; t++) sum.term[t] = multiply(fours[t].x + fours[t].y, 1).x;
#else
#pragma unroll
    for (int distance = WARP / 2; distance; distance /= 2)
        for (int t = 0; t < SUMS; t++) sum.term[t] += __shfl_xor_sync(ALL_LANES, sum.term[t], distance);
#endif
}

/* Leaves the block's sum in the first warp. A barrier must come between two calls. */
template <int SUMS> __device__ __forceinline__ void block_sum(terms &sum) {
    __shared__ double warps[SUMS][WARP];
    warp_sum<SUMS>(sum);
    if (threadIdx.x % WARP == 0)
        for (int t = 0; t < SUMS; t++) warps[t][threadIdx.x / WARP] = sum.term[t];
    __syncthreads();
    if (threadIdx.x >= WARP) return;
    for (int t = 0; t < SUMS; t++) sum.term[t] = threadIdx.x < blockDim.x / WARP ? warps[t][threadIdx.x] : 0;
    warp_sum<SUMS>(sum);
}

/* A thread's share of the sums that the blocks left in the meeting. */
template <int SUMS>
__device__ __forceinline__ terms blocks_gather(const double (*left)[BLOCKS_MAX], unsigned blocks,
                                               unsigned stride) {
    terms sum = {};
#pragma unroll 5
    for (unsigned block = threadIdx.x; block < blocks; block += stride)
        for (int t = 0; t < SUMS; t++) sum.term[t] += __ldcg(&left[t][block]);
    return sum;
}
