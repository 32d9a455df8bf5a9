/* Reads what a worker sends, and settles its jobs when it dies. */
#include "src/daemon/device.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "db/queue.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/log.h"

/* Any frame may say what is free, and a heartbeat also who holds the rest. */
static void memory_note(struct device *device, const json_t *body) {
    if (!json_object_get(body, "free")) return;
    struct sizes free = sizes_from_json(json_object_get(body, "free"));
    for (enum memory_kind kind = 0; kind < MEMORIES; kind++) {
        if (free.of[kind] > device->memories[kind]->free_bytes) placer_wake(device->scheduler);
        device->memories[kind]->free_bytes = free.of[kind];
    }
    device->cached_bytes = json_member_integer(body, "cached_bytes");
    const json_t *holdings = json_object_get(body, "holdings");
    if (!holdings) return;
    struct attempt *attempt;
    TAILQ_FOREACH (attempt, &device->attempts, on_device) {
        const json_t *held = json_object_get(holdings, attempt->id.text);
        if (held) attempt->held = sizes_from_json(held);
    }
}

/* Notes what the frame says about its attempt, and returns that. A frame for no running attempt is stale. */
static struct attempt *frame_note(struct device *device, const struct frame *frame) {
    struct scheduler *scheduler = device->scheduler;
    LOCKED(&scheduler->mutex);
    memory_note(device, frame->body);
    const char *subject;
    json_t *change;
    json_object_foreach (json_object_get(frame->body, "subjects"), subject, change)
        json_count(device->subjects, subject, json_integer_value(change));
    device->is_leaving |= json_is_true(json_object_get(frame->body, "is_leaving"));
    struct attempt *attempt;
    TAILQ_FOREACH (attempt, &device->attempts, on_device)
        if (!attempt->ended && !attempt->must_start && strcmp(attempt->id.text, frame->attempt.text) == 0)
            break;
    if (!attempt) return NULL;
    attempt->has_hung |= frame->type == FRAME_HUNG;
    if (frame->type == FRAME_PROGRESS) {
        json_decref(attempt->progress);
        attempt->progress = json_deep_copy(frame->body);
        watches_tell(scheduler, attempt->job.id.text, false);
    } else if (frame->type == FRAME_END || frame->type == FRAME_DEFERRED) {
        attempt_end(attempt);
        attempt->is_void = attempt->gives_way && !attempt->withdrawn && end_of(frame) == RUN_CANCELLED;
        attempt->is_evicted = attempt->is_void && device->is_leaving;
    }
    return attempt;
}

/* A job that hangs past its timeout fails now, though it keeps its slot until the worker has been replaced.
 */
static void hang_commit(struct attempt *attempt, const json_t *error) {
    struct scheduler *scheduler = attempt->device->scheduler;
    struct error err;
    bool has_failed = false;
    if (error &&
        queue_note_crash(scheduler->db, attempt->job.seq, STRIKES_MAX, error, &has_failed, &err) != OK)
        log_problem("job %s: %s", attempt->job.id.text, err.detail);
    LOCKED(&scheduler->mutex);
    if (has_failed) watches_tell(scheduler, NULL, true);
}

static enum status frames_follow(struct device *device, struct death *death, struct error *err) {
    for (;;) {
        SCOPED(frame_release) struct frame frame;
        TRY(frame_receive(&device->link, &frame, err));
        if (frame.type == FRAME_EXIT) {
            *death = (struct death){(int)json_member_integer(frame.body, "wait_status"),
                                    json_is_true(json_object_get(frame.body, "has_hung"))};
            return OK;
        }
        struct attempt *attempt = frame_note(device, &frame);
        if (!attempt) continue;
        if (frame.type == FRAME_CHECKPOINT) checkpoint_commit(attempt, &frame);
        if (frame.type == FRAME_HUNG) hang_commit(attempt, json_object_get(frame.body, "error"));
        if (frame.type == FRAME_END || frame.type == FRAME_DEFERRED) outcome_submit(attempt, &frame);
    }
}

struct death worker_follow(struct device *device) {
    struct error err;
    struct death death = {.is_lost = device->allocation};
    enum status status = frames_follow(device, &death, &err);
    if (status != OK && status != ERR_UNAVAILABLE) log_problem("%s: %s", device->name, err.detail);
    death.has_hung |= status == ERR_TIMEOUT;
    return death;
}

/* The attempts that may have ended a worker: those that it has reported as hung, or else all that ran. */
struct culprits {
    int count;
    bool have_hung;
};

/* Attempts that the worker never saw are just dropped. */
static struct culprits culprits_find(struct device *device) {
    LOCKED(&device->scheduler->mutex);
    int hung = 0;
    for (struct attempt *attempt = TAILQ_FIRST(&device->attempts), *next; attempt; attempt = next) {
        next = TAILQ_NEXT(attempt, on_device);
        hung += attempt->has_hung && !attempt->ended;
        if (attempt->must_start) attempt_drop(attempt);
    }
    return (struct culprits){.count = hung ? hung : device->running, .have_hung = hung > 0};
}

/* Ends one of the device's running attempts, and returns it. */
static struct attempt *casualty_take(struct device *device) {
    LOCKED(&device->scheduler->mutex);
    struct attempt *attempt;
    TAILQ_FOREACH (attempt, &device->attempts, on_device)
        if (!attempt->ended) break;
    if (attempt) attempt_end(attempt);
    return attempt;
}

static enum status culprit_note(struct attempt *attempt, int strikes, const json_t *error,
                                struct error *err) {
    struct scheduler *scheduler = attempt->device->scheduler;
    bool has_failed = false;
    enum status status = queue_note_crash(scheduler->db, attempt->job.seq, strikes, error, &has_failed, err);
    LOCKED(&scheduler->mutex);
    suspect_add(attempt);
    if (has_failed) attempt->end = RUN_FAILED;
    return status;
}

enum blame { BLAME_NOBODY, BLAME_CLUSTER, BLAME_JOBS };

static enum blame death_note(struct device *device, struct death death) {
    LOCKED(&device->scheduler->mutex);
    device->deaths++;
    if (device->scheduler->stopping) return BLAME_NOBODY;
    if (device->is_leaving || death.is_lost)
        return device->running || !device->is_leaving ? BLAME_CLUSTER : BLAME_NOBODY;
    json_count(device->scheduler->ailments, device->name, 1);
    return BLAME_JOBS;
}

void death_settle(struct device *device, struct death death) {
    struct culprits culprits = culprits_find(device);
    death.has_hung |= culprits.have_hung;
    int signal = !death.has_hung && WIFSIGNALED(death.wait_status) ? WTERMSIG(death.wait_status) : 0;
    char cause[96] = "hung";
    if (signal)
        snprintf(cause, sizeof cause, "was ended by signal %d (%s)", signal, sigdescr_np(signal));
    else if (!death.has_hung)
        snprintf(cause, sizeof cause, "exited with status %d", WEXITSTATUS(death.wait_status));
    struct error err;
    error_set(&err, ERR_CRASHED, "",
              "the worker %s each time that it ran this job alone; the daemon's log may say why", cause);
    json_auto_t *error = error_to_json(&err);
    enum blame blame = death_note(device, death);
    int strikes = culprits.count > 1 ? 0 : signal == SIGKILL ? 1 : STRIKES_MAX / 2;
    for (struct attempt *attempt; (attempt = casualty_take(device)); attempt_finish(attempt)) {
        enum status status = OK;
        if (blame == BLAME_CLUSTER) status = eviction_note(attempt, &err);
        if (blame == BLAME_JOBS && attempt->has_hung == culprits.have_hung)
            status = culprit_note(attempt, strikes, error, &err);
        if (status == OK && blame != BLAME_NOBODY && attempt->timeout_s > 0)
            status = run_time_close(attempt, &err);
        if (status != OK) log_problem("job %s: %s", attempt->job.id.text, err.detail);
        attempt->has_shared_outputs = device->allocation;
    }
    if (blame != BLAME_NOBODY || death.wait_status != 0)
        log_problem("%s: the worker %s", device->name, death.is_lost ? "was lost" : cause);
}
