#include "src/linalg/host_vector.h"

#include <sys/param.h>

#include "src/base/parallel.h"

/* The pieces depend on the count alone, so a sum does not depend on the threads. */
enum { GRAIN = 1 << 14, PIECES_MAX = 64 };

struct pair {
    double *first;
    const double *second;
    double factor;
    int64_t grain;
    double *sums;
};

VECTORISED static void piece_dot(void *context, int64_t begin, int64_t end) {
    const struct pair pair = *(const struct pair *)context;
    double sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(16)
    for (int64_t i = begin; i < end; i++) sum += pair.first[i] * pair.second[i];
    pair.sums[begin / pair.grain] = sum;
}

double host_dot(const double *a, const double *b, int64_t count) {
    double sums[PIECES_MAX], sum = 0;
    struct pair pair = {(double *)a, b, 0, MAX(GRAIN, howmany(count, PIECES_MAX)), sums};
    parallel_for(count, pair.grain, piece_dot, &pair);
    for (int64_t k = 0; k < howmany(count, pair.grain); k++) sum += sums[k];
    return sum;
}

VECTORISED static void piece_add(void *context, int64_t begin, int64_t end) {
    const struct pair pair = *(const struct pair *)context;
    for (int64_t i = begin; i < end; i++) pair.first[i] += pair.factor * pair.second[i];
}

void host_add(double *to, double factor, const double *from, int64_t count) {
    parallel_for(count, GRAIN, piece_add, &(struct pair){to, from, factor});
}
