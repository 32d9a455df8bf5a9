/* One budget for the device's memory, shared by jobs and the cache. A job that does not fit now goes back to
 * the daemon's queue, so that it holds neither a slot nor its inputs while it waits. */
#include "src/worker/worker.h"

#include <sys/param.h>

#include "src/base/json.h"
#include "src/base/lock.h"

static int64_t free_bytes(const struct worker *worker) {
    return worker->memory - worker->reserved - cache_bytes_in_use(worker);
}

enum status budget_reserve(struct pool *pool, double bytes) {
    struct slot *slot = pool->owner;
    struct worker *worker = slot->worker;
    LOCKED(&worker->mutex);
    double needs = (double)(slot->reserved + cache_bytes_held(slot)) + bytes;
    bool fits_here = needs <= (double)worker->memory;
    if (!fits_here && needs <= (double)json_member_integer(slot->order.body, "largest_memory")) {
        slot->needs = (int64_t)ceil(needs);
        return fail(pool->err, ERR_DEFERRED, "the job waits for a larger device");
    }
    if (!fits_here)
        return fail(pool->err, ERR_MEMORY,
                    "the job needs %.0f bytes (%.3g GiB) of memory%s, and %s has %lld (%.3g GiB) for jobs",
                    needs, needs / 0x1p30, pool->used ? " or more" : "", worker->device,
                    (long long)worker->memory, (double)worker->memory / 0x1p30);
    if (bytes > (double)free_bytes(worker) ||
        needs > (double)json_member_integer(slot->order.body, "memory_allowance")) {
        /* A job that outgrows its plan will likely grow further, and each new start repeats its work. */
        slot->needs = (int64_t)fmin(pool->used ? 2 * needs : needs, (double)worker->memory);
        return fail(pool->err, ERR_DEFERRED, "the job waits for memory");
    }
    int64_t more = (int64_t)ceil(bytes);
    slot->reserved += more;
    worker->reserved += more;
    pool->reserved += more;
    cache_evict(worker, worker->memory - worker->reserved, 0);
    return OK;
}

enum status budget_open(struct pool *pool, double planned) {
    struct slot *slot = pool->owner;
    pthread_mutex_lock(&slot->worker->mutex);
    int64_t learnt = MIN(json_member_integer(slot->order.body, "needs_bytes"), slot->worker->memory) -
                     cache_bytes_held(slot);
    pthread_mutex_unlock(&slot->worker->mutex);
    return budget_reserve(pool, fmax(planned, (double)learnt));
}

void budget_release(struct slot *slot) {
    cache_let_go(slot);
    LOCKED(&slot->worker->mutex);
    slot->worker->reserved -= slot->reserved;
    slot->reserved = 0;
}

json_t *budget_view(struct worker *worker) {
    LOCKED(&worker->mutex);
    json_t *changes = json_object_size(worker->subject_changes) ? json_copy(worker->subject_changes) : NULL;
    json_object_clear(worker->subject_changes);
    return json_pack("{sI sI so*}", "free_bytes", (json_int_t)free_bytes(worker), "cached_bytes",
                     (json_int_t)worker->cached, "subjects", changes);
}
