/* Reads what a worker sends, commits it, and replaces the worker when it dies. */
#include "src/daemon/device.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "db/queue.h"
#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/log.h"

#define RESTART_SECONDS 0.1
#define RESTART_DOUBLINGS_MAX 8
#define COMMIT_RETRY_SECONDS 1.0

static void attempt_finish(struct attempt *attempt) {
    char directory[FILE_PATH_MAX];
    snprintf(directory, sizeof directory, SCRATCH_DIRECTORY "/%s", attempt->id.text);
    path_remove(directory);
    LOCKED(&attempt->device->scheduler->mutex);
    attempt_drop(attempt);
}

static int end_of(const struct frame *frame) {
    const char *code = json_member_text(json_object_get(frame->body, "error"), "code");
    return !code ? RUN_SUCCEEDED : strcmp(code, status_code(ERR_CANCELLED)) == 0 ? RUN_CANCELLED : RUN_FAILED;
}

static enum status attempt_commit(struct attempt *attempt, const struct frame *frame, struct error *err) {
    struct db *db = attempt->device->scheduler->db;
    if (attempt->is_void) return queue_note_run_time(db, attempt->seq, attempt_age(attempt), err);
    if (frame->type == FRAME_DEFERRED)
        return queue_note_need(db, attempt->seq, json_member_integer(frame->body, "needs_bytes"), err);
    json_auto_t *complete = json_object_get(frame->body, "error") ? NULL : json_pack("{sf}", "fraction", 1.0);
    struct attempt_record record = {attempt->seq, attempt->started_at, attempt->device->name,
                                    complete ? complete : attempt->progress,
                                    &attempt->device->scheduler->settings->quotas};
    bool frees_others = false;
    TRY(queue_commit(db, &record, frame, &frees_others, err));
    if (frame->type == FRAME_END) attempt->end = end_of(frame);
    attempt->is_settled = frame->type == FRAME_END && !frees_others;
    return OK;
}

static bool has_files(const struct frame *frame) {
    const json_t *outputs = json_object_get(frame->body, "outputs");
    for (size_t k = 0; k < json_array_size(outputs); k++)
        if (json_object_get(json_array_get(outputs, k), "path")) return true;
    return false;
}

/* Returns whether anybody still wants the outcome. */
static bool unstored_count(struct attempt *attempt, int change) {
    struct scheduler *scheduler = attempt->device->scheduler;
    LOCKED(&scheduler->mutex);
    scheduler->unstored += change;
    return !attempt->withdrawn;
}

/* An outcome that is all in memory waits for room on the disk. */
static void *outcome_keep(void *argument) {
    struct attempt *attempt = argument;
    struct error err;
    while (scheduler_pause(attempt->device->scheduler, COMMIT_RETRY_SECONDS) && unstored_count(attempt, 0) &&
           attempt_commit(attempt, &attempt->outcome, &err) == ERR_DISK_FULL) {
    }
    unstored_count(attempt, -1);
    attempt->is_settled = false; /* so that the jobs that were held back start */
    attempt_finish(attempt);
    return NULL;
}

static bool thread_detach(void *(*work)(void *), struct attempt *attempt) {
    pthread_t thread;
    return pthread_create(&thread, NULL, work, attempt) == 0 && pthread_detach(thread) == 0;
}

/* On a thread of its own, so that the ends of many jobs share one sync. If the commit fails, the job is still
 * queued and runs again. */
static void *outcome_commit(void *argument) {
    struct attempt *attempt = argument;
    struct error err;
    enum status status = attempt_commit(attempt, &attempt->outcome, &err);
    if (status == ERR_DISK_FULL && !has_files(&attempt->outcome)) {
        log_problem("job %s waits to be stored: %s", attempt->job.text, err.detail);
        unstored_count(attempt, 1);
        if (!thread_detach(outcome_keep, attempt)) outcome_keep(attempt);
        return NULL;
    }
    if (status != OK) {
        log_problem("job %s will run again: %s", attempt->job.text, err.detail);
        scheduler_pause(attempt->device->scheduler, COMMIT_RETRY_SECONDS);
    }
    attempt_finish(attempt);
    return NULL;
}

/* Notes what the frame says about its attempt, and returns that. A frame for no running attempt is stale. */
static struct attempt *frame_note(struct device *device, const struct frame *frame) {
    struct scheduler *scheduler = device->scheduler;
    LOCKED(&scheduler->mutex);
    if (json_object_get(frame->body, "free_bytes")) {
        device->free_bytes = json_member_integer(frame->body, "free_bytes");
        device->cached_bytes = json_member_integer(frame->body, "cached_bytes");
    }
    struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link)
        if (attempt->device == device && !attempt->ended &&
            strcmp(attempt->id.text, frame->attempt.text) == 0)
            break;
    if (!attempt) return NULL;
    if (frame->type == FRAME_PROGRESS) {
        json_decref(attempt->progress);
        attempt->progress = json_deep_copy(frame->body);
        watches_tell(scheduler, attempt->job.text, false);
    } else if (frame->type == FRAME_END || frame->type == FRAME_DEFERRED) {
        attempt->ended = true;
        attempt->is_void = attempt->gives_way && !attempt->withdrawn && end_of(frame) == RUN_CANCELLED;
        if (scheduler->has_backlog) pthread_cond_signal(&device->wake);
    }
    return attempt;
}

/* Then nothing waits for the link, and waking another thread would only add to the job's latency. */
static bool is_only_attempt(struct attempt *attempt) {
    struct scheduler *scheduler = attempt->device->scheduler;
    LOCKED(&scheduler->mutex);
    return LIST_FIRST(&scheduler->attempts) == attempt && !LIST_NEXT(attempt, link);
}

static void checkpoint_commit(struct attempt *attempt, const struct frame *frame) {
    struct error err;
    if (attempt_commit(attempt, frame, &err) != OK)
        log_problem("job %s: no checkpoint: %s", attempt->job.text, err.detail);
    struct scheduler *scheduler = attempt->device->scheduler;
    LOCKED(&scheduler->mutex);
    attempt->checkpoints++;
    attempt->saved_at = clock_now();
    pthread_cond_broadcast(&scheduler->settled);
}

static enum status link_read(struct device *device, struct error *err) {
    for (;;) {
        SCOPED(frame_release) struct frame frame;
        TRY(frame_receive(device->link, &frame, err));
        struct attempt *attempt = frame_note(device, &frame);
        if (attempt && frame.type == FRAME_CHECKPOINT) checkpoint_commit(attempt, &frame);
        if (!attempt || (frame.type != FRAME_END && frame.type != FRAME_DEFERRED)) continue;
        attempt->outcome = frame;
        frame = (struct frame){0};
        if (is_only_attempt(attempt) || !thread_detach(outcome_commit, attempt)) outcome_commit(attempt);
    }
}

/* Marks one of the device's running attempts as ended, and returns it. */
static struct attempt *casualty_take(struct device *device, int *among, bool *stopping) {
    LOCKED(&device->scheduler->mutex);
    *among = MAX(*among, device_running(device));
    *stopping = device->scheduler->stopping;
    struct attempt *attempt;
    LIST_FOREACH (attempt, &device->scheduler->attempts, link)
        if (attempt->device == device && !attempt->ended) break;
    if (attempt) attempt->ended = true, suspect_add(attempt);
    return attempt;
}

/* Only a job that ran alone can be blamed. A crash then counts for half of STRIKES_MAX. SIGKILL counts for
 * little: it may be the kernel's answer to the job's appetite, but it may as well be an administrator. */
static void death_settle(struct device *device, int wait_status, bool has_hung) {
    char cause[96] = "hung";
    if (!has_hung && WIFSIGNALED(wait_status))
        snprintf(cause, sizeof cause, "was ended by signal %d (%s)", WTERMSIG(wait_status),
                 sigdescr_np(WTERMSIG(wait_status)));
    else if (!has_hung)
        snprintf(cause, sizeof cause, "exited with status %d", WEXITSTATUS(wait_status));
    struct error err;
    error_set(&err, ERR_CRASHED, "",
              "the worker %s each time that it ran this job alone; the daemon's log may say why", cause);
    json_auto_t *error = error_to_json(&err);
    int strikes =
            !has_hung && WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL ? 1 : STRIKES_MAX / 2,
        among = 0;
    bool stopping;
    for (struct attempt *attempt; (attempt = casualty_take(device, &among, &stopping));
         attempt_finish(attempt)) {
        bool has_failed = false;
        if (!stopping && queue_note_crash(device->scheduler->db, attempt->seq, among == 1 ? strikes : 0,
                                          error, &has_failed, &err) != OK)
            log_problem("job %s: %s", attempt->job.text, err.detail);
        if (has_failed) attempt->end = RUN_FAILED;
    }
    if (!stopping || wait_status != 0) log_problem("%s: the worker %s", device->name, cause);
}

static void worker_follow(struct device *device) {
    struct error err;
    enum status status = link_read(device, &err);
    if (status != ERR_UNAVAILABLE) log_problem("%s: %s", device->name, err.detail);
    if (status == ERR_TIMEOUT) kill(device->pid, SIGKILL);
    death_settle(device, worker_reap(device), status == ERR_TIMEOUT);
    LOCKED(&device->scheduler->mutex);
    device->deaths++;
}

void *supervisor_run(void *argument) {
    struct device *device = argument;
    for (;;) {
        struct error err;
        if (device->pid) worker_follow(device);
        for (int doublings = 0;; doublings = MIN(doublings + 1, RESTART_DOUBLINGS_MAX)) {
            if (!scheduler_pause(device->scheduler, RESTART_SECONDS * (1 << doublings))) return NULL;
            if (worker_start(device, &err) == OK) break;
            log_problem("%s: %s", device->name, err.detail);
        }
        log_news("%s: started a new worker", device->name);
    }
}
