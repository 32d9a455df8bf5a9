/* A worker that cannot go on leaves, so that the daemon replaces it. One that is stuck altogether sends no
 * heartbeat, and the daemon ends it. */
#include "src/worker/worker.h"

#include <unistd.h>

#include "src/base/clock.h"
#include "src/base/lock.h"
#include "src/base/log.h"

/* A job that nobody has asked to stop may be writing a very large file. */
enum { PATIENCE_UNASKED = 30 };

static void slot_check(struct slot *slot) {
    struct worker *worker = slot->worker;
    struct run *run = &slot->task.run;
    double now = clock_now();
    if (atomic_exchange(&run->has_polled, false)) slot->polled = now;
    bool is_asked = run->cancelled || now > slot->deadline;
    if (!is_asked) slot->unasked = now;
    if (now - slot->polled < worker->hang_s ||
        (now - slot->unasked < worker->hang_s && now - slot->polled < PATIENCE_UNASKED * worker->hang_s))
        return;
    log_problem("%s: job %s has hung for %.0f seconds", worker->device, slot->order.job.text,
                now - slot->polled);
    _exit(1);
}

void health_check(struct worker *worker) {
    LOCKED(&worker->mutex);
    bool is_idle = true;
    for (struct slot *slot = worker->slots; slot < worker->slots + worker->slot_count; slot++)
        if (slot->busy) slot_check(slot), is_idle = false;
    if (!is_idle) return;
    worker->backend->stream_begin(worker->housekeeping, &worker->housekeeping_error);
    if (worker->backend->wait(worker->housekeeping) != ERR_DEVICE) return;
    log_problem("%s: %s", worker->device, worker->housekeeping_error.detail);
    _exit(1);
}
