/* One stage of an explicit method, as both back ends and the generated kernels see it. With Y the stage's
 * input, B the state at the start of the step, k the slope at Y, and E some extra copies of the state:
 *
 *   out     = base B + change (Y − B) + Σ extra[j] E[j] + slope k
 *   E[kept] = kept_change (Y − B) + kept_self E[kept] + kept_slope k
 *
 * NVRTC is given this file as text, after what it includes. */
#pragma once

#ifndef __CUDACC_RTC__
#include "src/base/mix.h"
#endif

/* A kernel reads the member of its own precision, since converting is slow on a GPU. */
union scalar {
    double wide;
    float narrow;
};

enum { EXTRAS_MAX = 6, TILE_STAGES_MAX = 4 };

struct stage {
    union scalar base, change, slope, extra[EXTRAS_MAX], kept_change, kept_self, kept_slope;
    double at; /* the input's time, as a fraction of the step */
    int keeps, kept;
};

/* In terms of `weight`, which picks the member, and `fused`. An extra whose weight is 0 is never read. */
#define STAGE_OUT(s, b, y, mixed_extras, k)                                                                  \
    fused(weight((s).base), b,                                                                               \
          fused(weight((s).change), (y) - (b), fused(weight((s).slope), k, mixed_extras)))
#define STAGE_KEPT(s, b, y, old, k)                                                                          \
    fused(weight((s).kept_change), (y) - (b), fused(weight((s).kept_slope), k, weight((s).kept_self) * (old)))
#define STAGE_EULER(s, y, k) fused(weight((s).slope), k, y)

/* Half the change across a cell, from the differences on its two sides, by van Leer's monotonised central
 * limiter. It is 0 at an extremum, and never carries a face past the value of a neighbour. */
#define LIMITED_HALF_SLOPE(back, ahead) MINMOD(MINMOD(back, ahead), ((back) + (ahead)) / 4)
#define MINMOD(p, q) GREATER(LESSER(p, q), LESSER(GREATER(p, q), 0))
#define LESSER(p, q) ((p) < (q) ? (p) : (q))
#define GREATER(p, q) ((p) > (q) ? (p) : (q))

/* A step starts at origin + taken × its length, so that times do not drift. `step` numbers the noise. */
struct grid_clock {
    double origin;
    long long taken, step;
};

struct grid_launch {
    int extent[3];
    const void *in, *base, *maps;
    void *out, *extras;
    unsigned long long seed;
    double length;
    struct grid_clock clock;
    const struct grid_clock
        *replay_clock; /* if set, it is added, so that a recorded launch can be replayed */
    int steps, halo[2], tiles_across,
        band_length; /* for kernels that take whole steps, with all their stages */
    struct stage stages[TILE_STAGES_MAX];
};

/* A function of its arguments alone, so it is the same on any device and in any order. It has 23 bits, which
 * both precisions hold exactly, and lies strictly between 0 and 1. */
PORTABLE float random_at(unsigned long long seed, int sequence, long long step, int cell) {
    const unsigned long long golden = 0x9e3779b97f4a7c15;
    unsigned long long key = random_mix(seed + golden * (unsigned)sequence);
    key = random_mix(key + golden * (unsigned long long)step);
    return ((float)(unsigned)(random_mix(key + golden * (unsigned)cell) >> 41) + 0.5F) * 0x1p-23F;
}
