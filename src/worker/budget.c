/* One budget for the device's memory. A job that does not fit now goes back to the daemon's queue, so that it
 * holds neither a slot nor its inputs while it waits. */
#include "src/worker/worker.h"

#include "src/base/lock.h"

enum status budget_reserve(struct slot *slot, double bytes, int64_t allowance) {
    struct worker *worker = slot->worker;
    struct error *err = slot->task.run.err;
    if (bytes > (double)worker->memory)
        return fail(err, ERR_MEMORY,
                    "the job needs %.0f bytes (%.3g GiB) of memory, and %s has %lld (%.3g GiB) for jobs",
                    bytes, bytes / 0x1p30, worker->device, (long long)worker->memory,
                    (double)worker->memory / 0x1p30);
    LOCKED(&worker->mutex);
    if (bytes > (double)(worker->memory - worker->reserved) || bytes > (double)allowance)
        return fail(err, ERR_DEFERRED, "the job waits for memory");
    slot->reserved = (int64_t)bytes;
    worker->reserved += slot->reserved;
    return OK;
}

void budget_release(struct slot *slot) {
    LOCKED(&slot->worker->mutex);
    slot->worker->reserved -= slot->reserved;
    slot->reserved = 0;
}

int64_t budget_free_bytes(struct worker *worker) {
    LOCKED(&worker->mutex);
    return worker->memory - worker->reserved;
}
