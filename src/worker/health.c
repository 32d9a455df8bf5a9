/* A worker that cannot go on leaves, so that the daemon replaces it. One that is stuck altogether sends no
 * heartbeat, and the daemon ends it.
 *
 * A thread cannot be stopped, so a job that hangs costs the process. The other jobs first save their state,
 * or end if they cannot, and the daemon is told which job is to blame. */
#include "src/worker/worker.h"

#include <unistd.h>

#include "src/base/clock.h"
#include "src/base/lock.h"
#include "src/base/log.h"

/* In units of hang_s: how long a job that nobody has asked to stop may be silent, since it may be writing a
 * very large file, and how long the others get to save or to end. */
enum { PATIENCE = 30 };
/* Work that may be lost: this long, or as long as this many checkpoints take. */
#define UNSAVED_SECONDS 2.0
enum { UNSAVED_CHECKPOINTS = 5 };

static bool is_silent(const struct slot *slot) {
    return slot->busy && clock_now() - slot->polled >= slot->worker->hang_s;
}

static bool has_hung(struct slot *slot) {
    struct run *run = &slot->task.run;
    double now = clock_now(), hang_s = slot->worker->hang_s;
    if (atomic_exchange(&run->has_polled, false)) slot->polled = now;
    if (!run->cancelled && now <= slot->deadline) slot->unasked = now;
    return is_silent(slot) && (now - slot->unasked >= hang_s || now - slot->polled >= PATIENCE * hang_s);
}

static bool has_much_to_lose(const struct slot *slot) {
    return slot->busy && !is_silent(slot) &&
           clock_now() - slot->checkpointed >
               fmax(UNSAVED_SECONDS, UNSAVED_CHECKPOINTS * slot->checkpoint_seconds);
}

/* Returns whether all have saved. While one does not answer, the others are not asked again and again. */
static bool others_save(struct worker *worker) {
    struct slot *end = worker->slots + worker->slot_count;
    for (const struct slot *slot = worker->slots; slot < end; slot++)
        if (has_much_to_lose(slot) && slot->checkpoint_is_wanted) return false;
    bool have_saved = true;
    for (struct slot *slot = worker->slots; slot < end; slot++) {
        if (!has_much_to_lose(slot)) continue;
        slot->checkpoint_is_wanted = true;
        have_saved = false;
    }
    return have_saved;
}

/* For a job that is past its timeout_s, the frame has the error, and the job fails without running again. */
static struct frame hang_report(struct slot *slot) {
    log_problem("%s: job %s has hung for %.0f seconds", slot->worker->device, slot->order.job.text,
                clock_now() - slot->polled);
    slot->is_reported = true;
    struct error err;
    error_set(&err, ERR_TIMEOUT, "",
              "the job ran for longer than its timeout_s of %g seconds, and did not stop", slot->timeout_s);
    json_t *error = clock_now() > slot->deadline ? error_to_json(&err) : NULL;
    return frame_for(slot, FRAME_HUNG, json_pack("{so*}", "error", error));
}

/* Fills `reports`, and returns whether it is time to leave. */
static bool slots_check(struct worker *worker, struct frame *reports) {
    LOCKED(&worker->mutex);
    bool any_has_hung = false;
    for (int k = 0; k < worker->slot_count; k++) {
        struct slot *slot = &worker->slots[k];
        if (!slot->busy || !has_hung(slot)) continue;
        any_has_hung = true;
        if (clock_now() > slot->deadline && !slot->is_reported) reports[k] = hang_report(slot);
    }
    if (!any_has_hung) {
        worker->healthy_at = clock_now();
        return false;
    }
    if (!others_save(worker) && clock_now() - worker->healthy_at < PATIENCE * worker->hang_s) return false;
    /* A kernel that never ends stalls other jobs too, so any that is silent may be the cause. */
    for (int k = 0; k < worker->slot_count; k++)
        if (is_silent(&worker->slots[k]) && !worker->slots[k].is_reported)
            reports[k] = hang_report(&worker->slots[k]);
    return true;
}

/* While jobs run, they are the ones to notice. */
static bool device_has_failed(struct worker *worker) {
    LOCKED(&worker->mutex);
    for (int k = 0; k < worker->slot_count; k++)
        if (worker->slots[k].busy) return false;
    worker->backend->stream_begin(worker->housekeeping, &worker->housekeeping_error);
    if (worker->backend->wait(worker->housekeeping) != ERR_DEVICE) return false;
    log_problem("%s: %s", worker->device, worker->housekeeping_error.detail);
    return true;
}

void health_check(struct worker *worker) {
    struct frame reports[SLOTS_MAX + SPARE_SLOTS] = {0};
    bool must_leave = slots_check(worker, reports);
    for (int k = 0; k < worker->slot_count; k++)
        if (reports[k].body) worker_send(worker, &reports[k]);
    if (must_leave || device_has_failed(worker)) _exit(1);
}
