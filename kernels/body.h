/* What kernel bodies are written in: the subset that C11 and CUDA C++ share.
 *
 * A body is the work at one index. It writes only that index's outputs and reads nobody else's.
 *   map:  void NAME_at(const struct NAME_args *k, int64_t i)
 *   fold: void NAME_at(const struct NAME_args *k, int64_t i, struct tally *t)
 * Each subject's header ends in a list of its maps and folds, from which both back ends make launchers. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/overlap.h"

#ifdef __CUDACC__
#define BODY static __device__ __forceinline__
#define SHARED static __host__ __device__ __forceinline__ /* also for host code */
#define UNROLL _Pragma("unroll")
#define UNROLL_SOME _Pragma("unroll 4")
/* For data that is read once a pass, so that it does not push the vectors out of the cache. */
#define LOAD_ONCE(address) __ldcs(address)
#else
#define BODY static inline __attribute__((always_inline))
#define SHARED BODY
#define UNROLL _Pragma("GCC unroll 8")
#define UNROLL_SOME
#define LOAD_ONCE(address) (*(address))
#endif

typedef double real;

/* The same for a store. CUDA's own function would not reach a vector that a driver holds in shared memory. */
BODY void store_once(real *address, real value) {
#ifdef __CUDACC__
    asm volatile("st.cs.f64 [%0], %1;" ::"l"(address), "d"(value) : "memory");
#else
    *address = value;
#endif
}

/* Lanes that work on one index together: part of a warp, or on the CPU a single one. Every lane of a warp
 * must make each of the calls that follow. */
struct team {
    int lane, lanes;
};

#ifdef __CUDACC__
/* Also makes each lane's writes visible to the others. */
BODY bool teams_any(bool holds) {
    __syncwarp();
    return __any_sync(0xffffffff, holds);
}

/* Adds the team's lanes for which `holds` to *count. Gives each of them its own place among those. */
BODY int32_t team_count(struct team team, bool holds, int32_t *count) {
    unsigned ours =
        __ballot_sync(0xffffffff, holds) >> (threadIdx.x % 32 - team.lane) & 0xffffffff >> (32 - team.lanes);
    int32_t place = *count + __popc(ours & ((1U << team.lane) - 1));
    *count += __popc(ours);
    return place;
}

/* Only the team's own lanes need to call this one. */
BODY double team_sum(struct team team, double sum) {
    unsigned ours = 0xffffffff >> (32 - team.lanes) << (threadIdx.x % 32 - team.lane);
    for (int distance = team.lanes / 2; distance; distance /= 2) sum += __shfl_xor_sync(ours, sum, distance);
    return sum;
}

/* Compare and swap, which any one lane may call. */
#define team_claim atomicCAS
#else
#define teams_any(holds) (holds)
#define team_sum(team, sum) (sum)

BODY int32_t team_count(struct team team, bool holds, int32_t *count) {
    (void)team;
    return (*count += holds) - holds;
}

BODY int32_t team_claim(int32_t *slot, int32_t empty, int32_t value) {
    int32_t found = *slot;
    if (found == empty) *slot = value;
    return found;
}
#endif

/* For the few bodies whose indices do share memory. Replacing succeeds only if the slot holds `old`. */
#ifdef __CUDACC__
#define shared_read(slot) (*(volatile int32_t *)(slot))
BODY bool shared_replace(int32_t *slot, int32_t old, int32_t value) {
    return atomicCAS(slot, old, value) == old;
}
#else
#define shared_read(slot) __atomic_load_n(slot, __ATOMIC_RELAXED)
BODY bool shared_replace(int32_t *slot, int32_t old, int32_t value) {
    return __atomic_compare_exchange_n(slot, &old, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}
#endif

/* For arrays of either precision. */
SHARED double state_get(const void *state, bool is_narrow, int64_t i) {
    return is_narrow ? (double)((const float *)state)[i] : ((const double *)state)[i];
}

SHARED void state_set(void *state, bool is_narrow, int64_t i, double value) {
    if (is_narrow)
        ((float *)state)[i] = (float)value;
    else
        ((double *)state)[i] = value;
}

enum { WARP_LANES = 32, TALLY_SUMS = 4, TALLY_MAXIMA = 5 };

/* What a fold gathers. It starts at zero, so maxima are of magnitudes. Back ends combine tallies in a
 * fixed order: the same input on the same device gives the same bits. */
struct tally {
    double sum[TALLY_SUMS], max[TALLY_MAXIMA];
    uint64_t bits;
};

/* A NaN is dropped here; it shows in sums. */
SHARED double larger(double a, double b) {
    return b > a ? b : a;
}

BODY void tally_max(struct tally *t, int which, double value) {
    t->max[which] = larger(t->max[which], value);
}

BODY void tally_merge(struct tally *t, const struct tally *other) {
    UNROLL
    for (int k = 0; k < TALLY_SUMS; k++) t->sum[k] += other->sum[k];
    UNROLL
    for (int k = 0; k < TALLY_MAXIMA; k++) tally_max(t, k, other->max[k]);
    t->bits |= other->bits;
}

/* Uses a maximum to find the first index at which something holds. */
#define TALLY_INDEX_END 0x1p52
BODY void tally_first(struct tally *t, int which, int64_t i) {
    tally_max(t, which, TALLY_INDEX_END - (double)i);
}

/* That index, or -1. */
static inline int64_t tally_found(const struct tally *t, int which) {
    return t->max[which] > 0 ? (int64_t)(TALLY_INDEX_END - t->max[which]) : -1;
}
