/* Two budgets, which jobs and the cache share: the device's memory, and the machine's RAM, on which its other
 * workers draw too. A job that does not fit now goes back to the daemon's queue, so that it holds neither a
 * slot nor its inputs while it waits. What it needs is then promised to its next attempt. */
#include "src/worker/worker.h"

#include <sys/param.h>

#include "src/base/json.h"
#include "src/base/lock.h"

enum {
    HOST_STEP_BYTES = 256 << 10,    /* so that few small allocations come here */
    HOST_UNCHECKED_BYTES = 1 << 20, /* a job this small never waits for RAM */
    SPARED_SHARE = 64,              /* of a memory, which a guess at a job's need leaves to small jobs */
};

/* The CPU's device memory is RAM too. */
static int64_t drawn_from(const struct worker *worker, enum memory_kind memory, struct sizes pools) {
    bool has_both = memory == MEMORY_HOST && worker->backend->reads_host_memory;
    return pools.of[memory] + (has_both ? pools.of[MEMORY_DEVICE] : 0);
}

static int64_t slot_bytes(const struct slot *slot, enum memory_kind memory) {
    return drawn_from(slot->worker, memory, slot->reserved) + drawn_from(slot->worker, memory, slot->shared);
}

struct balance budget_balance(const struct worker *worker, enum memory_kind memory) {
    struct balance balance = {.taken = drawn_from(worker, memory, worker->cached_in_use),
                              .resident = drawn_from(worker, memory, worker->cached)};
    for (const struct slot *slot = worker->slots; slot < worker->slots + worker->slot_count; slot++) {
        int64_t reserved = drawn_from(worker, memory, slot->reserved);
        balance.taken += reserved + MAX(0, slot->promised.of[memory] - slot_bytes(slot, memory));
        balance.resident += reserved;
    }
    return memory == MEMORY_HOST ? ledger_post(worker->ledger, worker->account, balance) : balance;
}

static int64_t free_bytes(const struct worker *worker, enum memory_kind memory) {
    return worker->capacity.of[memory] - budget_balance(worker, memory).taken;
}

/* Once the slot's figures include what it asks for. */
static bool fits_now(const struct slot *slot, enum memory_kind memory) {
    int64_t bytes = MAX(slot_bytes(slot, memory), slot->promised.of[memory]);
    if (bytes <= (memory == MEMORY_HOST ? HOST_UNCHECKED_BYTES : 0)) return true;
    return bytes <= slot->allowance.of[memory] && free_bytes(slot->worker, memory) >= 0;
}

void budget_promise(struct slot *slot) {
    const struct sizes *capacity = &slot->worker->capacity;
    struct sizes needs = sizes_from_json(json_object_get(slot->order.body, "needs"));
    /* Such needs were found on a larger device or machine. The job finds out whether it gets by here. */
    if (needs.of[MEMORY_DEVICE] > capacity->of[MEMORY_DEVICE]) needs.of[MEMORY_DEVICE] = 0;
    needs.of[MEMORY_HOST] = MIN(needs.of[MEMORY_HOST], capacity->of[MEMORY_HOST]);
    slot->needs = slot->promised = needs;
    slot->allowance = sizes_from_json(json_object_get(slot->order.body, "allowance"));
    slot->is_deferred = !fits_now(slot, MEMORY_DEVICE) || !fits_now(slot, MEMORY_HOST);
    if (slot->is_deferred) slot->promised = (struct sizes){0};
}

static enum status defer(struct slot *slot, enum memory_kind memory, double needs, struct error *err) {
    slot->needs.of[memory] = MAX(slot->needs.of[memory], (int64_t)ceil(needs));
    slot->is_deferred = true;
    return fail(err, ERR_DEFERRED, "the job waits for memory");
}

static enum status capacity_check(struct slot *slot, const struct pool *pool, enum memory_kind memory,
                                  double needs) {
    const struct worker *worker = slot->worker;
    double capacity = (double)worker->capacity.of[memory];
    if (needs <= capacity) return OK;
    if (memory == MEMORY_DEVICE && needs <= (double)json_member_integer(slot->order.body, "largest_memory"))
        return defer(slot, memory, needs, pool->err);
    return fail(pool->err, ERR_MEMORY,
                "the job needs %.0f bytes (%.3g GiB) of memory%s, and %s has %.0f (%.3g GiB) for jobs", needs,
                needs / 0x1p30, pool->used ? " or more" : "",
                memory == MEMORY_DEVICE ? worker->device : "the host", capacity, capacity / 0x1p30);
}

/* A job that outgrows its plan will likely grow further, and each new start repeats its work. */
static double needs_guess(const struct slot *slot, const struct pool *pool, enum memory_kind memory) {
    double bytes = (double)slot_bytes(slot, memory), capacity = (double)slot->worker->capacity.of[memory];
    return pool->used ? fmax(bytes, fmin(2 * bytes, capacity - capacity / SPARED_SHARE)) : bytes;
}

/* `pooled` says which of the slot's two pools it is. */
static enum status reserve(struct pool *pool, enum memory_kind pooled, double bytes) {
    struct slot *slot = pool->owner;
    struct worker *worker = slot->worker;
    LOCKED(&worker->mutex);
    enum memory_kind last = worker->backend->reads_host_memory ? MEMORY_HOST : pooled;
    for (enum memory_kind memory = pooled; memory <= last; memory++)
        TRY(capacity_check(slot, pool, memory, (double)slot_bytes(slot, memory) + bytes));

    int64_t more = (int64_t)ceil(bytes);
    enum status status = OK;
    slot->reserved.of[pooled] += more;
    for (enum memory_kind memory = pooled; memory <= last; memory++)
        if (!fits_now(slot, memory)) status = defer(slot, memory, needs_guess(slot, pool, memory), pool->err);
    if (status == OK)
        pool->reserved += more;
    else
        slot->reserved.of[pooled] -= more;
    cache_evict(worker, 0);
    return status;
}

enum status budget_grow_device(struct pool *pool, double bytes) {
    return reserve(pool, MEMORY_DEVICE, bytes);
}

enum status budget_grow_host(struct pool *pool, double bytes) {
    return reserve(pool, MEMORY_HOST, fmax(bytes, HOST_STEP_BYTES));
}

enum status budget_open(struct pool *pool, double planned) {
    return budget_grow_device(pool, planned);
}

void budget_release(struct slot *slot, enum memory_kind pooled) {
    slot->reserved.of[pooled] = 0;
    slot->promised = (struct sizes){0};
}

json_t *budget_view(struct worker *worker) {
    LOCKED(&worker->mutex);
    json_t *changes = json_object_size(worker->subject_changes) ? json_copy(worker->subject_changes) : NULL;
    json_object_clear(worker->subject_changes);
    struct sizes free;
    for (enum memory_kind memory = 0; memory < MEMORIES; memory++)
        free.of[memory] = MAX(0, free_bytes(worker, memory));
    return json_pack("{so sI so*}", "free", sizes_to_json(free), "cached_bytes",
                     (json_int_t)worker->cached.of[MEMORY_DEVICE], "subjects", changes);
}

json_t *budget_holdings(struct worker *worker) {
    LOCKED(&worker->mutex);
    json_t *holdings = json_object();
    for (const struct slot *slot = worker->slots; slot < worker->slots + worker->slot_count; slot++) {
        if (!slot->busy) continue;
        struct sizes held;
        for (enum memory_kind memory = 0; memory < MEMORIES; memory++)
            held.of[memory] = MAX(slot_bytes(slot, memory), slot->promised.of[memory]);
        json_object_set_new(holdings, slot->order.attempt.text, sizes_to_json(held));
    }
    return holdings;
}
