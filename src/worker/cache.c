/* What jobs have derived from their inputs, kept for the next job that needs the same. An entry's
 * memory counts against the budgets, and gives way to any job that needs the room. */
#include "src/worker/worker.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/lock.h"

#define POLL_SECONDS 0.05
/* Small entries are limited in number, so that look-ups stay quick and a stream of them evicts nothing
 * valuable. */
enum { SMALL_BYTES = 1 << 20, SMALL_ENTRIES_MAX = 256, HOST_SHARE = 4 };

struct cache_entry {
    struct cached cached; /* first, so that the kinds' pointer finds the entry */
    TAILQ_ENTRY(cache_entry) link;
    char *key;
    char subject[32]; /* what the daemon calls the matrix that it was made for, if it takes device memory */
    int users;
    bool published;
    double used_at;
    struct pool host_pool, device_pool; /* which take over its arenas once it is published */
};

static bool is_small(const struct cache_entry *entry) {
    return entry->host_pool.used + entry->device_pool.used < SMALL_BYTES;
}

/* Adds the entry's memory to `sizes`, or with a `sign` of -1 takes it off. It has none until it is published.
 */
static void entry_count(const struct cache_entry *entry, int sign, struct sizes *sizes) {
    sizes->of[MEMORY_DEVICE] += sign * entry->device_pool.used;
    sizes->of[MEMORY_HOST] += sign * entry->host_pool.used;
}

static void entry_drop(struct worker *worker, struct cache_entry *entry) {
    TAILQ_REMOVE(&worker->cache, entry, link);
    entry_count(entry, -1, &worker->cached);
    worker->small_entries -= entry->published && is_small(entry);
    if (entry->subject[0]) json_count(worker->subject_changes, entry->subject, -1);
    if (entry->published) worker->backend->stream_begin(worker->housekeeping, &worker->housekeeping_error);
    if (entry->cached.release && entry->cached.value) entry->cached.release(entry->cached.value);
    arena_release(&entry->cached.host);
    arena_release(&entry->cached.device);
    free(entry->key);
    free(entry);
}

static bool is_overdrawn(const struct worker *worker, enum memory_kind memory) {
    return budget_balance(worker, memory).resident > worker->capacity.of[memory];
}

void cache_evict(struct worker *worker, double used_before) {
    bool freed_much = false, device_is_short = is_overdrawn(worker, MEMORY_DEVICE),
         host_is_short = is_overdrawn(worker, MEMORY_HOST);
    for (struct cache_entry *entry = TAILQ_FIRST(&worker->cache), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        bool is_mostly_on_host = !is_small(entry) && entry->host_pool.used > entry->device_pool.used;
        bool takes_ram = worker->backend->reads_host_memory || entry->host_pool.used >= SMALL_BYTES;
        bool in_the_way =
            (device_is_short && entry->device_pool.used > 0) || (host_is_short && takes_ram) ||
            (worker->cached.of[MEMORY_HOST] > worker->host_memory / HOST_SHARE && is_mostly_on_host) ||
            (worker->small_entries > SMALL_ENTRIES_MAX && is_small(entry));
        if (entry->users > 0 || (!in_the_way && entry->used_at >= used_before)) continue;
        freed_much |= !is_small(entry);
        entry_drop(worker, entry);
        device_is_short = is_overdrawn(worker, MEMORY_DEVICE);
        host_is_short = is_overdrawn(worker, MEMORY_HOST);
    }
    /* Other streams can have the memory only once the frees are done. A fault shows in the next job. */
    if (freed_much && worker->backend->wait(worker->housekeeping) != OK) return;
}

static struct cache_entry *entry_find(const struct worker *worker, const char *key) {
    struct cache_entry *entry;
    TAILQ_FOREACH (entry, &worker->cache, link)
        if (strcmp(entry->key, key) == 0) break;
    return entry;
}

static bool slot_holds(const struct slot *slot, const struct cache_entry *entry) {
    for (int k = 0; k < slot->held_count; k++)
        if (slot->held[k] == entry) return true;
    return false;
}

static enum status entry_hold(struct slot *slot, char **key, struct cache_entry **held) {
    struct worker *worker = slot->worker;
    struct run *run = &slot->task.run;
    LOCKED(&worker->mutex);
    struct cache_entry *entry;
    while ((entry = entry_find(worker, *key)) && !entry->published) {
        clock_wait_until(&worker->cache_changed, &worker->mutex, clock_now() + POLL_SECONDS);
        slot->checkpointed = clock_now(); /* waiting is no work that could be lost */
        TRY(run_poll(run));
    }
    if (!entry) {
        entry = calloc(1, sizeof *entry);
        if (!entry) return fail_memory(run->err);
        *entry = (struct cache_entry){
            .cached = {.host.pool = run->host->pool, .device.pool = run->device->pool}, .key = *key};
        *key = NULL;
        TAILQ_INSERT_TAIL(&worker->cache, entry, link);
    }
    if (!slot_holds(slot, entry)) {
        if (entry->users++ == 0) entry_count(entry, 1, &worker->cached_in_use);
        entry_count(entry, 1, &slot->shared);
        slot->held[slot->held_count++] = entry;
    }
    *held = entry;
    return OK;
}

enum status cache_open(struct task *task, json_t *key, struct cached **cached) {
    struct slot *slot = (struct slot *)task;
    json_auto_t *owned = json_pack("[s o]", json_member_text(task->order->body, "owner"), key);
    SCOPED(memory_free) char *text = json_dumps(owned, JSON_COMPACT | JSON_SORT_KEYS);
    if (!text) return fail_memory(task->run.err);
    if (slot->held_count == COUNT_OF(slot->held))
        return fail(task->run.err, ERR_TOO_LARGE, "the job has too many inputs");
    return entry_hold(slot, &text, (struct cache_entry **)cached);
}

enum status cache_publish(struct task *task, struct cached *cached) {
    struct slot *slot = (struct slot *)task;
    struct worker *worker = slot->worker;
    struct cache_entry *entry = (struct cache_entry *)cached;
    if (cached->device.blocks) TRY(task->run.backend->wait(task->run.stream));
    LOCKED(&worker->mutex);
    pthread_cond_broadcast(&worker->cache_changed);
    if (!cached->value) {
        entry->key[0] = 0;
        return OK;
    }
    entry->host_pool = pool_of_host(0, NULL);
    entry->device_pool = (struct pool){.give = worker->backend->give, .source = worker->housekeeping};
    arena_hand_over(&cached->host, &entry->host_pool);
    arena_hand_over(&cached->device, &entry->device_pool);
    entry->published = true;
    const char *subject = json_member_text(task->order->body, "subject");
    if (subject && entry->device_pool.used > 0) {
        snprintf(entry->subject, sizeof entry->subject, "%s", subject);
        json_count(worker->subject_changes, entry->subject, 1);
    }
    entry_count(entry, -1, &slot->reserved);
    entry_count(entry, 1, &slot->shared);
    entry_count(entry, 1, &worker->cached);
    entry_count(entry, 1, &worker->cached_in_use);
    worker->small_entries += is_small(entry);
    return OK;
}

void cache_let_go(struct slot *slot) {
    struct worker *worker = slot->worker;
    slot->shared = (struct sizes){0};
    while (slot->held_count > 0) {
        struct cache_entry *entry = slot->held[--slot->held_count];
        if (--entry->users == 0) entry_count(entry, -1, &worker->cached_in_use);
        entry->used_at = clock_now();
        TAILQ_REMOVE(&worker->cache, entry, link);
        TAILQ_INSERT_TAIL(&worker->cache, entry, link);
        if (!entry->published) entry_drop(worker, entry);
    }
    pthread_cond_broadcast(&worker->cache_changed);
    cache_evict(worker, 0);
}
