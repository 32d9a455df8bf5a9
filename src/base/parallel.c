#include "src/base/parallel.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

/* More threads than this gain nothing on work that is bound by memory, and make barriers slow. */
enum { THREADS_MAX = 32, COPY_GRAIN = 256 << 10 };

static atomic_int running_jobs;
static int cores = 1;

__attribute__((constructor)) static void cores_count(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
}

void parallel_count_job(int change) {
    running_jobs += change;
}

int parallel_threads(void) {
    int jobs = running_jobs;
    return MAX(1, MIN(THREADS_MAX, cores / MAX(1, jobs)));
}

void parallel_for(int64_t count, int64_t grain, void (*work)(void *context, int64_t begin, int64_t end),
                  void *context) {
    if (count <= grain) {
        if (count > 0) work(context, 0, count);
        return;
    }
#pragma omp parallel for schedule(guided) num_threads(parallel_threads())
    for (int64_t begin = 0; begin < count; begin += grain) work(context, begin, MIN(count, begin + grain));
}

struct search {
    int64_t (*find)(void *context, int64_t begin, int64_t end);
    void *context;
    _Atomic int64_t least;
};

static void search_piece(void *context, int64_t begin, int64_t end) {
    struct search *search = context;
    int64_t least = search->least;
    if (least < begin) return;
    int64_t found = search->find(search->context, begin, end);
    while (found >= 0 && found < least && !atomic_compare_exchange_weak(&search->least, &least, found)) {
    }
}

int64_t parallel_find(int64_t count, int64_t grain,
                      int64_t (*find)(void *context, int64_t begin, int64_t end), void *context) {
    struct search search = {find, context, INT64_MAX};
    parallel_for(count, grain, search_piece, &search);
    return search.least == INT64_MAX ? -1 : search.least;
}

struct copy {
    char *to;
    const char *from;
};

static void copy_piece(void *context, int64_t begin, int64_t end) {
    const struct copy *copy = context;
    memcpy(copy->to + begin, copy->from + begin, (size_t)(end - begin));
}

void parallel_copy(void *to, const void *from, int64_t bytes) {
    parallel_for(bytes, COPY_GRAIN, copy_piece, &(struct copy){to, from});
}
