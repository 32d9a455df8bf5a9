/* A method's list of phases as C++ types, and the pieces that both CUDA drivers run them with. */
#pragma once

#include "kernels/cuda.cuh"

template <class... Phases> struct phase_list {};
template <class Ignored, class... Phases> struct phase_list_after { using type = phase_list<Phases...>; };

#define PHASE_COMMON(method, phase, count, multiplies)                                                       \
    static constexpr int sums = count;                                                                       \
    static constexpr bool product = multiplies;                                                              \
    static __device__ __forceinline__ terms at(const method##_vectors *v, const method##_state *s,           \
                                               int64_t i, method##_point loaded) {                           \
        return phase##_at(v, s, i, loaded);                                                                  \
    }
#define PHASE_THEN(method, phase)                                                                            \
    static __device__ __forceinline__ void then(method##_state *s, terms totals) {                           \
        phase##_then(s, totals);                                                                             \
    }
#define UPDATE_TYPE(method, phase)                                                                           \
    struct phase##_phase {                                                                                   \
        PHASE_COMMON(method, phase, 0, false)                                                                \
    };
#define SUM_TYPE(method, phase, count)                                                                       \
    struct phase##_phase {                                                                                   \
        PHASE_COMMON(method, phase, count, false)                                                            \
        PHASE_THEN(method, phase)                                                                            \
    };
#define PRODUCT_TYPE(method, phase, count, operand, result)                                                  \
    struct phase##_phase {                                                                                   \
        PHASE_COMMON(method, phase, count, true)                                                             \
        PHASE_THEN(method, phase)                                                                            \
        static constexpr auto in = &method##_vectors::operand, out = &method##_vectors::result;              \
    };
#define PHASE_NAME(method, phase, ...) , phase##_phase
#define PRIVATE_COUNT(name) +1
#define PRIVATE_VISIT(name) visit(v.name);

#define METHOD_TYPE(method)                                                                                  \
    method##_PHASES(UPDATE_TYPE, SUM_TYPE, PRODUCT_TYPE) struct method##_method {                            \
        using vectors = method##_vectors;                                                                    \
        using state = method##_state;                                                                        \
        using point = method##_point;                                                                        \
        using phases = phase_list_after<void method##_PHASES(PHASE_NAME, PHASE_NAME, PHASE_NAME)>::type;     \
        static constexpr int privates = 0 method##_PRIVATE(PRIVATE_COUNT);                                   \
        static_assert(sizeof(state) <= STATE_BYTES_MAX);                                                     \
        static __device__ __forceinline__ point load(const vectors *v, const state *s, int64_t i) {          \
            return method##_load(v, s, i);                                                                   \
        }                                                                                                    \
        template <class Visit>                                                                               \
        static __device__ __forceinline__ void each_private(vectors &v, Visit visit) {                       \
            method##_PRIVATE(PRIVATE_VISIT)                                                                  \
        }                                                                                                    \
    };
METHODS(METHOD_TYPE)

/* One thread's part of a phase: the indices first, first + stride, ... below end, DEPTH of them at a time.
 * With `multiplies`, it does the phase's product too. */
template <class Method, class Phase, enum layout LAYOUT, bool multiplies, int DEPTH>
__device__ __forceinline__ void phase_sweep(const matrix &a, const typename Method::vectors &v,
                                            const typename Method::state &s, int first, int end, int stride,
                                            terms &sum) {
    constexpr int depth = multiplies ? 1 : DEPTH;
#pragma unroll 1
    for (; first + (depth - 1) * stride < end; first += depth * stride) {
        if constexpr (multiplies)
            (v.*Phase::out)[first] = row_product(&a, LAYOUT, v.*Phase::in, first, false);
        typename Method::point loaded[depth];
#pragma unroll
        for (int k = 0; k < depth; k++) loaded[k] = Method::load(&v, &s, int64_t{first} + k * stride);
#pragma unroll
        for (int k = 0; k < depth; k++) {
            terms at = Phase::at(&v, &s, int64_t{first} + k * stride, loaded[k]);
            for (int t = 0; t < Phase::sums; t++) sum.term[t] += at.term[t];
        }
    }
    if constexpr (depth > 1)
        phase_sweep<Method, Phase, LAYOUT, false, depth / 2>(a, v, s, first, end, stride, sum);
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
__device__ __forceinline__ terms blocks_gather(const double (*left)[BLOCKS_MAX], unsigned stride) {
    terms sum = {};
#pragma unroll 5
    for (unsigned block = threadIdx.x; block < gridDim.x; block += stride)
        for (int t = 0; t < SUMS; t++) sum.term[t] += __ldcg(&left[t][block]);
    return sum;
}
