#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* ours takes the name */

/* SplitMix64, so that every run draws the same cases. */
static inline uint64_t random_next(uint64_t *seed) {
    uint64_t z = *seed += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

static inline double random_unit(uint64_t *seed) {
    return (double)(random_next(seed) >> 11) * 0x1p-53;
}

/* Each returns how many of its tests failed. */
int mtx_tests(void);
int number_tests(void);
int protocol_tests(void);
int solver_tests(void);
