/* Commits checkpoints and outcomes. Outcomes are committed side by side, so that the ends of many jobs share
 * one sync. When the database falls behind, no more jobs start. */
#include "src/daemon/device.h"

#include <stdio.h>
#include <string.h>

#include "db/queue.h"
#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/log.h"
#include "src/daemon/cluster/cluster.h"

#define COMMIT_RETRY_SECONDS 1.0
enum { SETBACKS_MAX = 5, COMMITTERS_MAX = 64, OUTCOME_BYTES_MAX = 32 << 20 };

void attempt_finish(struct attempt *attempt) {
    char directory[FILE_PATH_MAX];
    snprintf(directory, sizeof directory, SCRATCH_DIRECTORY "/%s", attempt->id.text);
    path_remove(directory);
    if (attempt->has_shared_outputs) shared_outputs_remove(attempt);
    LOCKED(&attempt->device->scheduler->mutex);
    attempt_drop(attempt);
}

int end_of(const struct frame *frame) {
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
    TRY(queue_note_crash(attempt->device->scheduler->db, attempt->job.seq, STRIKES_MAX / SETBACKS_MAX, error,
                         &has_failed, err));
    if (has_failed) attempt->end = RUN_FAILED;
    return OK;
}

/* Or a job that outlasts the time limit, or brings its node down, would use up the account. */
enum status eviction_note(struct attempt *attempt, struct error *err) {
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
    if (!scheduler_pause(attempt->device->scheduler, 0)) return ERR_DEFERRED; /* the copy was given up */
    json_auto_t *error = fault < 0 ? error_to_json(err) : json_incref(reported);
    log_problem("%s: job %s: %s", attempt->device->name, attempt->job.id.text,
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
    if (attempt->is_void) return run_time_close(attempt, err);
    if (frame->type == FRAME_DEFERRED) {
        if (attempt_age(attempt) > YOUNG_SECONDS) TRY(run_time_close(attempt, err));
        return queue_note_needs(db, attempt->job.seq, sizes_from_json(json_object_get(frame->body, "needs")),
                                err);
    }
    enum status status = attempt->device->allocation ? node_frame_take(attempt, frame, err) : OK;
    if (status != OK) return status == ERR_DEFERRED ? OK : status;
    json_auto_t *complete = json_object_get(frame->body, "error") ? NULL : json_pack("{sf}", "fraction", 1.0);
    struct attempt_record record = {attempt->job.seq, attempt->started_at, attempt->device->name,
                                    complete ? complete : attempt->progress,
                                    &attempt->device->scheduler->settings->quotas};
    bool frees_others = false;
    TRY(queue_commit(db, &record, frame, &frees_others, err));
    if (frame->type == FRAME_END) attempt->end = end_of(frame);
    attempt->is_settled = frame->type == FRAME_END && !frees_others;
    return OK;
}

void checkpoint_commit(struct attempt *attempt, const struct frame *frame) {
    struct error err;
    if (attempt_commit(attempt, frame, &err) != OK)
        log_problem("job %s: no checkpoint: %s", attempt->job.id.text, err.detail);
    struct scheduler *scheduler = attempt->device->scheduler;
    LOCKED(&scheduler->mutex);
    attempt->checkpoints++;
    attempt->saved_at = clock_now();
    pthread_cond_broadcast(&scheduler->settled);
}

static void unstored_count(struct scheduler *scheduler, int change) {
    LOCKED(&scheduler->mutex);
    scheduler->unstored += change;
    pthread_cond_broadcast(&scheduler->settled);
}

static bool is_withdrawn(const struct attempt *attempt) {
    LOCKED(&attempt->device->scheduler->mutex);
    return attempt->withdrawn;
}

/* An outcome that is all in memory waits for room on the disk. */
static void outcome_keep(struct attempt *attempt) {
    struct scheduler *scheduler = attempt->device->scheduler;
    struct error err;
    unstored_count(scheduler, 1);
    while (scheduler_pause(scheduler, COMMIT_RETRY_SECONDS) && !is_withdrawn(attempt) &&
           attempt_commit(attempt, &attempt->outcome, &err) == ERR_DISK_FULL) {
    }
    unstored_count(scheduler, -1);
    attempt->is_settled = false; /* so that the jobs that were held back start */
}

/* If the commit fails, the job is still queued and runs again. */
static void outcome_commit(struct attempt *attempt) {
    struct error err;
    enum status status = attempt_commit(attempt, &attempt->outcome, &err);
    if (status == ERR_DISK_FULL && !has_files(&attempt->outcome)) {
        log_problem("job %s waits to be stored: %s", attempt->job.id.text, err.detail);
        outcome_keep(attempt);
    } else if (status != OK) {
        log_problem("job %s will run again: %s", attempt->job.id.text, err.detail);
        scheduler_pause(attempt->device->scheduler, COMMIT_RETRY_SECONDS);
    }
    attempt_finish(attempt);
}

bool commits_are_behind(const struct scheduler *scheduler) {
    return scheduler->unstored || scheduler->committers == COMMITTERS_MAX;
}

/* With none left, the committer is counted out. */
static struct attempt *outcome_take(struct scheduler *scheduler) {
    LOCKED(&scheduler->mutex);
    struct attempt *attempt = STAILQ_FIRST(&scheduler->outcomes);
    if (attempt) {
        STAILQ_REMOVE_HEAD(&scheduler->outcomes, to_commit);
        return attempt;
    }
    if (scheduler->committers-- == COMMITTERS_MAX) placer_wake(scheduler);
    if (scheduler->stopping) pthread_cond_broadcast(&scheduler->settled);
    return NULL;
}

static void *committer_run(void *scheduler) {
    for (struct attempt *attempt; (attempt = outcome_take(scheduler));) outcome_commit(attempt);
    return NULL;
}

/* Returns whether a new committer has been counted in, which the caller must start. While the outcomes take
 * too much memory it waits, and so does the worker. */
static bool outcome_put(struct attempt *attempt) {
    struct scheduler *scheduler = attempt->device->scheduler;
    LOCKED(&scheduler->mutex);
    while (scheduler->outcome_bytes > OUTCOME_BYTES_MAX && !scheduler->unstored)
        pthread_cond_wait(&scheduler->settled, &scheduler->mutex);
    attempt->outcome_bytes = attempt->outcome.payload_bytes;
    scheduler->outcome_bytes += attempt->outcome_bytes;
    STAILQ_INSERT_TAIL(&scheduler->outcomes, attempt, to_commit);
    if (scheduler->committers == COMMITTERS_MAX) return false;
    scheduler->committers++;
    return true;
}

/* Then nothing waits for the link, and waking another thread would only add to the job's latency. */
static bool is_only_attempt(struct attempt *attempt) {
    struct scheduler *scheduler = attempt->device->scheduler;
    LOCKED(&scheduler->mutex);
    return LIST_FIRST(&scheduler->attempts) == attempt && !LIST_NEXT(attempt, link);
}

void outcome_submit(struct attempt *attempt, struct frame *frame) {
    struct scheduler *scheduler = attempt->device->scheduler;
    struct error unreported; /* a committer tries again */
    attempt->outcome = *frame;
    *frame = (struct frame){0};
    bool is_plain = attempt->outcome.type == FRAME_END && !attempt->is_void && !attempt->device->allocation &&
                    !has_files(&attempt->outcome);
    if (is_plain && is_only_attempt(attempt) && attempt_commit(attempt, &attempt->outcome, &unreported) == OK)
        attempt_finish(attempt);
    else if (outcome_put(attempt) && !thread_detach(committer_run, scheduler))
        committer_run(scheduler);
}
