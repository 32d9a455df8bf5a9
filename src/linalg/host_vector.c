#include "src/linalg/host_vector.h"

#include "src/base/parallel.h"

VECTORISED double host_dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(16)
    for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

VECTORISED void host_add(double *to, double factor, const double *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] += factor * from[i];
}
