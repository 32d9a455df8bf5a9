/* One budget for the device's memory, shared by jobs and the cache. A job that does not fit now goes back to
 * the daemon's queue, so that it holds neither a slot nor its inputs while it waits. */
#include "src/worker/worker.h"

#include "src/base/lock.h"

static int64_t free_bytes(const struct worker *worker) {
    return worker->memory - worker->reserved - cache_bytes_in_use(worker);
}

enum status budget_reserve(struct slot *slot, double bytes, int64_t allowance) {
    struct worker *worker = slot->worker;
    struct error *err = slot->task.run.err;
    LOCKED(&worker->mutex);
    slot->needs = bytes + (double)cache_bytes_held(slot);
    if (slot->needs > (double)worker->memory)
        return fail(err, ERR_MEMORY,
                    "the job needs %.0f bytes (%.3g GiB) of memory, and %s has %lld (%.3g GiB) for jobs",
                    slot->needs, slot->needs / 0x1p30, worker->device, (long long)worker->memory,
                    (double)worker->memory / 0x1p30);
    if (bytes > (double)free_bytes(worker) || slot->needs > (double)allowance)
        return fail(err, ERR_DEFERRED, "the job waits for memory");
    slot->reserved = (int64_t)bytes;
    worker->reserved += slot->reserved;
    cache_evict(worker, worker->memory - worker->reserved, 0);
    return OK;
}

void budget_release(struct slot *slot) {
    cache_let_go(slot);
    LOCKED(&slot->worker->mutex);
    slot->worker->reserved -= slot->reserved;
    slot->reserved = 0;
}

json_t *budget_view(struct worker *worker) {
    LOCKED(&worker->mutex);
    return json_pack("{sI sI}", "free_bytes", (json_int_t)free_bytes(worker), "cached_bytes",
                     (json_int_t)worker->cached);
}
