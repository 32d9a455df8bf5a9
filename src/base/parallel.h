/* Loops over the host's cores, which the jobs of one process share evenly. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A job calls this with 1 when it starts and -1 when it ends. */
void parallel_count_job(int change);

/* One job's share of the cores. It changes as jobs come and go, so no result may depend on it. */
int parallel_threads(void);

/* Calls `work` for each piece [begin, end) of [0, count); every piece but the last has `grain` items. */
void parallel_for(int64_t count, int64_t grain, void (*work)(void *context, int64_t begin, int64_t end),
                  void *context);

/* The least position that `find` returns for any piece, or -1 if it returns -1 for all. */
int64_t parallel_find(int64_t count, int64_t grain,
                      int64_t (*find)(void *context, int64_t begin, int64_t end), void *context);

void parallel_copy(void *to, const void *from, int64_t bytes);

/* Vector loops are compiled for several generations of x86. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif
