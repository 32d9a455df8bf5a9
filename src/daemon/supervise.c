/* Reads what a worker sends, commits it, and settles its jobs when it dies. */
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
#include "src/daemon/cluster/cluster.h"

#define COMMIT_RETRY_SECONDS 1.0
enum { SETBACKS_MAX = 5 };

static void attempt_finish(struct attempt *attempt) {
    char directory[FILE_PATH_MAX];
    snprintf(directory, sizeof directory, SCRATCH_DIRECTORY "/%s", attempt->id.text);
    path_remove(directory);
    if (attempt->has_shared_outputs) shared_outputs_remove(attempt);
    LOCKED(&attempt->device->scheduler->mutex);
    attempt_drop(attempt);
}

static int end_of(const struct frame *frame) {
    const char *code = json_member_text(json_object_get(frame->body, "error"), "code");
    return !code ? RUN_SUCCEEDED : strcmp(code, status_code(ERR_CANCELLED)) == 0 ? RUN_CANCELLED : RUN_FAILED;
}

static bool has_files(const struct frame *frame) {
    const json_t *outputs = json_object_get(frame->body, "outputs");
    for (size_t k = 0; k < json_array_size(outputs); k++)
        if (json_object_get(json_array_get(outputs, k), "path")) return true;
    return false;
}

enum status attempt_set_back(struct attempt *attempt, const json_t *error, struct error *err) {
    bool has_failed;
    TRY(queue_note_crash(attempt->device->scheduler->db, attempt->seq, STRIKES_MAX / SETBACKS_MAX, error,
                         &has_failed, err));
    if (has_failed) attempt->end = RUN_FAILED;
    return OK;
}

/* Or a job that outlasts the time limit, or brings its node down, would use up the account. */
static enum status eviction_note(struct attempt *attempt, struct error *err) {
    if (attempt->checkpoints > 0) return OK;
    error_set(err, ERR_CRASHED, "",
              "Slurm's allocation ended %d times before the job could finish or save a checkpoint; it may "
              "need a longer time limit",
              SETBACKS_MAX);
    json_auto_t *error = error_to_json(err);
    return attempt_set_back(attempt, error, err);
}

/* Fetches what a node has stored. The shared directory may have been purged, or be full, and then the job
 * runs again: ERR_DEFERRED. */
static enum status node_frame_take(struct attempt *attempt, const struct frame *frame, struct error *err) {
    json_t *reported = json_object_get(frame->body, "error");
    int fault = names_find((const char *[]){status_code(ERR_INTERNAL), status_code(ERR_DISK_FULL), NULL},
                           json_member_text(reported, "code"));
    enum status status = fault < 0 ? shared_outputs_import(attempt, frame, err) : ERR_DEFERRED;
    if (status == OK || frame->type != FRAME_END) return status;
    json_auto_t *error = fault < 0 ? error_to_json(err) : json_incref(reported);
    log_problem("%s: job %s: %s", attempt->device->name, attempt->job.text,
                json_member_text(error, "detail"));
    if (fault == 0) allocation_give_up(attempt->device);
    TRY(attempt_set_back(attempt, error, err));
    return ERR_DEFERRED;
}

static enum status attempt_commit(struct attempt *attempt, const struct frame *frame, struct error *err) {
    struct db *db = attempt->device->scheduler->db;
    attempt->has_shared_outputs |=
        attempt->device->allocation &&
        (has_files(frame) || frame->type != FRAME_END || end_of(frame) != RUN_SUCCEEDED);
    if (attempt->is_evicted) TRY(eviction_note(attempt, err));
    if (attempt->is_void) return queue_note_run_time(db, attempt->seq, attempt_age(attempt), err);
    if (frame->type == FRAME_DEFERRED)
        return queue_note_need(db, attempt->seq, json_member_integer(frame->body, "needs_bytes"), err);
    enum status status = attempt->device->allocation ? node_frame_take(attempt, frame, err) : OK;
    if (status != OK) return status == ERR_DEFERRED ? OK : status;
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

static void unstored_count(struct scheduler *scheduler, int change) {
    LOCKED(&scheduler->mutex);
    scheduler->unstored += change;
}

static bool is_withdrawn(const struct attempt *attempt) {
    LOCKED(&attempt->device->scheduler->mutex);
    return attempt->withdrawn;
}

/* An outcome that is all in memory waits for room on the disk. */
static void *outcome_keep(void *argument) {
    struct attempt *attempt = argument;
    struct error err;
    while (scheduler_pause(attempt->device->scheduler, COMMIT_RETRY_SECONDS) && !is_withdrawn(attempt) &&
           attempt_commit(attempt, &attempt->outcome, &err) == ERR_DISK_FULL) {
    }
    unstored_count(attempt->device->scheduler, -1);
    attempt->is_settled = false; /* so that the jobs that were held back start */
    attempt_finish(attempt);
    return NULL;
}

/* On a thread of its own, so that the ends of many jobs share one sync. If the commit fails, the job is still
 * queued and runs again. */
static void *outcome_commit(void *argument) {
    struct attempt *attempt = argument;
    struct error err;
    enum status status = attempt_commit(attempt, &attempt->outcome, &err);
    if (status == ERR_DISK_FULL && !has_files(&attempt->outcome)) {
        log_problem("job %s waits to be stored: %s", attempt->job.text, err.detail);
        unstored_count(attempt->device->scheduler, 1);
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
    if (frame->type == FRAME_PROGRESS) {
        json_decref(attempt->progress);
        attempt->progress = json_deep_copy(frame->body);
        watches_tell(scheduler, attempt->job.text, false);
    } else if (frame->type == FRAME_END || frame->type == FRAME_DEFERRED) {
        attempt_end(attempt);
        attempt->is_void = attempt->gives_way && !attempt->withdrawn && end_of(frame) == RUN_CANCELLED;
        attempt->is_evicted = attempt->is_void && device->is_leaving;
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
        if (attempt && frame.type == FRAME_CHECKPOINT) checkpoint_commit(attempt, &frame);
        if (!attempt || (frame.type != FRAME_END && frame.type != FRAME_DEFERRED)) continue;
        attempt->outcome = frame;
        frame = (struct frame){0};
        if (is_only_attempt(attempt) || !thread_detach(outcome_commit, attempt)) outcome_commit(attempt);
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

/* Ends one of the device's running attempts, and returns it. Those that the worker never saw are just
 * dropped. */
static struct attempt *casualty_take(struct device *device, bool is_blamed, int *among) {
    LOCKED(&device->scheduler->mutex);
    for (struct attempt *attempt = TAILQ_FIRST(&device->attempts), *next; attempt; attempt = next) {
        next = TAILQ_NEXT(attempt, on_device);
        if (attempt->must_start) attempt_drop(attempt);
    }
    *among = MAX(*among, device->running);
    struct attempt *attempt;
    TAILQ_FOREACH (attempt, &device->attempts, on_device)
        if (!attempt->ended) break;
    if (attempt) attempt_end(attempt);
    if (attempt && is_blamed) suspect_add(attempt);
    return attempt;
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
    struct db *db = device->scheduler->db;
    enum blame blame = death_note(device, death);
    bool is_blamed = blame == BLAME_JOBS;
    int strikes = signal == SIGKILL ? 1 : STRIKES_MAX / 2, among = 0;
    for (struct attempt *attempt; (attempt = casualty_take(device, is_blamed, &among));
         attempt_finish(attempt)) {
        bool has_failed = false;
        enum status status =
            is_blamed ? queue_note_crash(db, attempt->seq, among == 1 ? strikes : 0, error, &has_failed, &err)
            : blame == BLAME_CLUSTER ? eviction_note(attempt, &err)
                                     : OK;
        if (status != OK) log_problem("job %s: %s", attempt->job.text, err.detail);
        if (has_failed) attempt->end = RUN_FAILED;
        attempt->has_shared_outputs = device->allocation;
    }
    if (blame != BLAME_NOBODY || death.wait_status != 0)
        log_problem("%s: the worker %s", device->name, death.is_lost ? "was lost" : cause);
}
