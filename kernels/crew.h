/* Bodies for long sums. A crew takes a group of lines at once, so that each value that it loads serves them
 * all: void NAME_at(const struct NAME_args *k, int member, int64_t group, struct crew crew) The arguments
 * have `members`, the independent problems of a launch, `first_group`, and `line_length`, a measure of cost.
 */
#pragma once

#include "kernels/body.h"

enum { GROUP_LINES = 4, CREW_SUMS = 3 * GROUP_LINES, CREW_WARPS = 4 };

/* A few warps, or on the CPU a single lane, which has the group's lines in a vector. */
struct crew {
    int lane, lanes;
    int barrier;
    double (*room)[CREW_WARPS]; /* CREW_SUMS of them, in shared memory */
};

#ifdef __CUDACC__
#define EACH_LINE(r)                                                                                         \
    UNROLL                                                                                                   \
    for (int r = 0; r < GROUP_LINES; r++)

enum { TERMS_AT_ONCE = 4 };
/* Left alone, the compiler saves registers by putting each load next to its use, and so waits for every one.
 */
#define loads_finish() __syncwarp()

BODY void crew_meet(struct crew crew) {
    asm volatile("bar.sync %0, %1;" ::"r"(crew.barrier), "n"(32 * CREW_WARPS) : "memory");
}

/* After this, any lane can ask for the total of any of the `count` sums. */
BODY void crew_gather(struct crew crew, const double *sums, int count) {
    crew_meet(crew);
    UNROLL
    for (int k = 0; k < count; k++) {
        double sum = team_sum({crew.lane % 32, 32}, sums[k]);
        if (crew.lane % 32 == 0) crew.room[k][crew.lane / 32] = sum;
    }
    crew_meet(crew);
}

BODY double crew_total(struct crew crew, const double *, int k) {
    double total = 0;
    for (int warp = 0; warp < CREW_WARPS; warp++) total += crew.room[k][warp];
    return total;
}

/* Of a normal number, to within a rounding or two. Division spends half its time on the other cases. */
BODY double quick_reciprocal(double a) {
    double rough;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(rough) : "d"(a));
    double miss = fma(-a, rough, 1.0);
    return fma(rough, fma(miss, miss, miss), rough);
}
#else
#define EACH_LINE(r) _Pragma("omp simd") for (int r = 0; (r) < GROUP_LINES; (r)++)
enum { TERMS_AT_ONCE = 1 };
#define loads_finish() (void)0
#define crew_gather(crew, sums, count) (void)(crew)
#define crew_total(crew, sums, k) (sums)[k]
#define quick_reciprocal(a) (1 / (a))
#endif

/* A lane takes the terms of a sum a few at a time: it loads them all, calls loads_finish, and then adds them.
 */
#define EACH_ROUND(done, count, crew)                                                                        \
    for (int32_t done = 0; (done) < (count); (done) += TERMS_AT_ONCE * (crew).lanes)
#define EACH_TERM(t)                                                                                         \
    UNROLL                                                                                                   \
    for (int t = 0; (t) < TERMS_AT_ONCE; (t)++)

/* Past the end a term repeats the last, and must get no weight. */
struct term_place {
    int32_t at;
    bool counts;
};

BODY struct term_place term_place_of(struct crew crew, int32_t done, int t, int32_t count) {
    struct term_place place = {done + t * crew.lanes + crew.lane, true};
    if (place.at >= count) place.at = count - 1, place.counts = false;
    return place;
}

/* Line r of a group that starts at `first`. A short group repeats its last line. */
BODY int32_t line_in(int32_t first, int r, int32_t lines) {
    return first + r < lines ? first + r : lines - 1;
}

SHARED int32_t groups_of(int32_t lines) {
    return (lines + GROUP_LINES - 1) / GROUP_LINES;
}
