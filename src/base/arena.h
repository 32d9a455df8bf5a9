/* Memory that is released in bulk. A pool says where the bytes come from and how many may be out at
 * once; an arena owns some of them. Each is used by one thread at a time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "src/base/error.h"

struct pool {
    const char *name;                          /* "host" or the device's name, for messages */
    void *(*take)(void *source, size_t bytes); /* NULL when there is no memory */
    void (*give)(void *source, void *memory);
    void *source;
    int64_t used, peak, limit;
    struct error *err; /* where a failed allocation is described */
    /* For a pool that draws on a shared budget. It has `reserved` bytes of that, and `grow` is asked to raise
     * them by at least `bytes` when they run out. It may refuse. */
    enum status (*grow)(struct pool *pool, double bytes);
    int64_t reserved;
    void *owner;
};

struct arena {
    struct pool *pool;
    struct arena_block *blocks;
};

/* Something derived from a job's inputs, which later jobs of the same owner may share. */
struct cached {
    void *value;                  /* NULL until it is built */
    struct arena host, device;    /* to build it in */
    void (*release)(void *value); /* for a value that holds more than those */
};

/* A pool of ordinary memory. */
struct pool pool_of_host(int64_t limit, struct error *err);
void *host_take(void *source, size_t bytes);
void host_give(void *source, void *memory);
/* The machine's RAM, or less where a control group or Slurm sets a limit. */
int64_t host_memory_bytes(void);

/* Uninitialised room for `count` items, aligned for any of them. */
MUST_USE enum status arena_alloc(struct arena *arena, int64_t count, size_t item_bytes, void **memory);
#define ALLOC(arena, pointer, count) arena_alloc(arena, count, sizeof *(pointer), (void **)&(pointer))

/* Counts memory that is held elsewhere, such as in a child process, until the arena is released. */
MUST_USE enum status arena_charge(struct arena *arena, int64_t bytes);

/* Maps a file read-only, without counting it against the pool. */
MUST_USE enum status arena_map_file(struct arena *arena, const char *path, const char **bytes, int64_t *size);

/* Moves all of `from` into an arena on the same pool. */
void arena_absorb(struct arena *arena, struct arena *from);

/* Makes `pool` the one that counts and releases the arena's memory. The old pool goes on counting it too. */
void arena_hand_over(struct arena *arena, struct pool *pool);

/* Releases one allocation early. Memory that the arena does not own is left alone. */
void arena_free(struct arena *arena, const void *memory);
void arena_release(struct arena *arena);

/* A second arena on the same pool, released at the end of the scope. */
#define SCRATCH(name, parent) SCOPED(arena_release) struct arena name = {.pool = (parent)->pool}
