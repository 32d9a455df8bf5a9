/* Forward Fourier transforms of complex float64 signals, with no scaling. */
#pragma once

#include <stdint.h>

/* `count` signals, one after another. */
struct fourier {
    int64_t length, count;
    void *plan; /* the back end's own; starts as NULL */
};

/* KissFFT's, for the CPU back end. A plan is NULL if there is no memory. Threads may share one whose length
 * has no prime factor above 5. */
void *kiss_plan(int64_t length);
void kiss_transform(const void *plan, const double *from, double *to);
void kiss_release(void *plan);
