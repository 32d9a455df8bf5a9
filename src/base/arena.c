#include "src/base/arena.h"

#include <fcntl.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/file.h"

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

struct arena_block {
    struct arena_block *next;
    void *memory; /* NULL if it is only counted */
    int64_t bytes;
    bool mapped;
};

void *host_take(void *source, size_t bytes) {
    (void)source;
    bool huge = bytes >= 2 * (size_t)HUGE_PAGE;
    void *memory;
    if (posix_memalign(&memory, huge ? HUGE_PAGE : CACHE_LINE, bytes) != 0) return NULL;
    if (huge)
        madvise(memory, bytes, MADV_HUGEPAGE); /* first touch of small pages costs more than filling them */
    return memory;
}

void host_give(void *source, void *memory) {
    (void)source;
    free(memory);
}

struct pool pool_of_host(int64_t limit, struct error *err) {
    return (struct pool){.name = "host", .take = host_take, .give = host_give, .limit = limit, .err = err};
}

static void block_give_back(struct pool *pool, const struct arena_block *block) {
    if (block->mapped) {
        munmap(block->memory, (size_t)block->bytes);
        return;
    }
    if (block->memory) pool->give(pool->source, block->memory);
    pool->used -= block->bytes;
}

static enum status arena_keep(struct arena *arena, struct arena_block block) {
    struct arena_block *kept = malloc(sizeof *kept);
    if (!kept) {
        block_give_back(arena->pool, &block);
        return fail_memory(arena->pool->err);
    }
    block.next = arena->blocks;
    *kept = block;
    arena->blocks = kept;
    return OK;
}

static enum status pool_make_room(struct pool *pool, double wanted) {
    if (wanted > (double)pool->limit)
        return fail(pool->err, ERR_MEMORY, "the job needs at least %.0f bytes of %s memory, and may use %lld",
                    wanted, pool->name, (long long)pool->limit);
    return pool->grow && wanted > (double)pool->reserved ? pool->grow(pool, wanted - (double)pool->reserved)
                                                         : OK;
}

static enum status arena_count(struct arena *arena, struct arena_block block) {
    struct pool *pool = arena->pool;
    pool->used += block.bytes;
    if (pool->used > pool->peak) pool->peak = pool->used;
    return arena_keep(arena, block);
}

enum status arena_alloc(struct arena *arena, int64_t count, size_t item_bytes, void **memory) {
    struct pool *pool = arena->pool;
    double wanted = count < 0 ? (double)INFINITY : (double)count * (double)item_bytes + (double)pool->used;
    TRY(pool_make_room(pool, wanted));
    int64_t bytes = count ? count * (int64_t)item_bytes : 1;
    *memory = pool->take(pool->source, (size_t)bytes);
    if (!*memory)
        return fail(pool->err, ERR_MEMORY,
                    "the job needs at least %.0f bytes of %s memory, and fewer are free", wanted, pool->name);
    return arena_count(arena, (struct arena_block){.memory = *memory, .bytes = bytes});
}

enum status arena_charge(struct arena *arena, int64_t bytes) {
    TRY(pool_make_room(arena->pool, (double)arena->pool->used + (double)bytes));
    return arena_count(arena, (struct arena_block){.bytes = bytes});
}

enum status arena_map_file(struct arena *arena, const char *path, const char **bytes, int64_t *size) {
    SCOPED(file_close) int file = open(path, O_RDONLY | O_CLOEXEC);
    struct stat facts;
    if (file < 0 || fstat(file, &facts) != 0) return fail_errno(arena->pool->err, "cannot open %s", path);
    *size = facts.st_size;
    *bytes = "";
    if (*size == 0) return OK;
    void *memory = mmap(NULL, (size_t)*size, PROT_READ, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED) return fail_errno(arena->pool->err, "cannot map %s", path);
    *bytes = memory;
    return arena_keep(arena, (struct arena_block){.memory = memory, .bytes = *size, .mapped = true});
}

void arena_absorb(struct arena *arena, struct arena *from) {
    struct arena_block **last = &arena->blocks;
    while (*last) last = &(*last)->next;
    *last = from->blocks;
    from->blocks = NULL;
}

void arena_hand_over(struct arena *arena, struct pool *pool) {
    for (const struct arena_block *block = arena->blocks; block; block = block->next)
        pool->used += block->mapped ? 0 : block->bytes;
    arena->pool = pool;
}

void arena_free(struct arena *arena, const void *memory) {
    for (struct arena_block **link = &arena->blocks; *link; link = &(*link)->next) {
        struct arena_block *block = *link;
        if (!memory || block->memory != memory) continue;
        *link = block->next;
        block_give_back(arena->pool, block);
        free(block);
        return;
    }
}

void arena_release(struct arena *arena) {
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        block_give_back(arena->pool, block);
        free(block);
    }
}
