#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* ours takes the name */

#include "kernels/grid/stage.h"

/* SplitMix64, so that every run draws the same cases. */
static inline uint64_t random_next(uint64_t *seed) {
    return random_mix(*seed += 0x9e3779b97f4a7c15);
}

static inline double random_unit(uint64_t *seed) {
    return (double)(random_next(seed) >> 11) * 0x1p-53;
}

/* The one that GPUSOLVE_DEVICE names; NULL if this build lacks it. */
const struct backend *backend_under_test(void);

/* Each returns how many of its tests failed. */
int grid_tests(void);
int mtx_tests(void);
int number_tests(void);
int protocol_tests(void);
int solver_tests(void);
