/* Picks the next job for a device, and sends orders and cancels to its worker. */
#include "src/daemon/device.h"

#include <stdlib.h>
#include <sys/param.h>

#include "db/queue.h"
#include "src/base/clock.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/log.h"

#define RETRY_SECONDS 1.0

struct pick {
    const struct device *device;
    struct memory_claim claim;
    int64_t allowance; /* the most memory that the job may take */
    json_t *job;
    bool awaits_device;
    int64_t waiting; /* jobs seen that have not started, that one included */
};

static bool is_attempted(const struct scheduler *scheduler, int64_t seq) {
    const struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link)
        if (attempt->seq == seq) return true;
    return false;
}

/* Jobs may pass one that waits for memory, but only if they are so small that all the slots full of them
 * would still leave it room. So it starts once the jobs ahead of it end, and short jobs never queue behind
 * it. */
static bool consider(void *context, json_t *job) {
    struct pick *pick = context;
    const struct device *device = pick->device;
    if (is_attempted(device->scheduler, json_member_integer(job, "seq"))) return true;
    pick->waiting++;
    if (pick->job) return false;
    int64_t needs = json_member_integer(job, "needs_bytes"), memory = device->memory_bytes;
    int64_t seq = json_member_integer(job, "seq");
    bool passes = pick->claim.seq && pick->claim.seq != seq;
    pick->allowance =
        passes ? MAX((memory - pick->claim.bytes) / device->scheduler->settings->slots, memory / 1000)
               : memory;
    bool can_ever_fit = needs <= memory; /* if not, the worker says so */
    if (can_ever_fit && (needs > device->free_bytes || needs > pick->allowance)) {
        if (!pick->claim.seq) pick->claim = (struct memory_claim){seq, needs};
        return true;
    }
    int64_t deaths = suspect_deaths(device->scheduler, job);
    if (deaths >= DEATHS_OF_A_SUSPECT && most_deaths_running(device) >= DEATHS_OF_A_SUSPECT) return true;
    pick->awaits_device = deaths >= DEATHS_TO_RUN_ALONE && device_running(device) > 0;
    if (pick->awaits_device) return false;
    pick->job = json_incref(job);
    return true;
}

static enum status pick_make(const struct device *device, struct pick *pick, struct error *err) {
    *pick = (struct pick){device, device->claim};
    return queue_scan(device->scheduler->db, share_rank, device->scheduler, consider, pick, err);
}

enum status next_job_find(const struct device *device, json_t **job, struct error *err) {
    struct pick pick;
    enum status status = pick_make(device, &pick, err);
    *job = pick.job;
    return status;
}

static bool has_room(const struct device *device) {
    return !device->scheduler->draining && !device->scheduler->unstored &&
           most_deaths_running(device) < DEATHS_TO_RUN_ALONE &&
           device_running(device) < device->scheduler->settings->slots;
}

/* Gives up the mutex for as long as the database and the link take. With a `seq`, loads that job into the
 * frame first. */
static enum status send_unlocked(struct device *device, struct frame *frame, int64_t seq, int64_t allowance,
                                 struct error *err) {
    struct scheduler *scheduler = device->scheduler;
    device->sending = true;
    pthread_mutex_unlock(&scheduler->mutex);
    enum status status = seq ? queue_load(scheduler->db, seq, frame, err) : OK;
    if (status == OK && seq && json_object_set_new(frame->body, "memory_allowance", json_integer(allowance)))
        status = fail_memory(err);
    if (status == OK) status = frame_send(device->link, frame, err);
    frame_release(frame);
    pthread_mutex_lock(&scheduler->mutex);
    device->sending = false;
    pthread_cond_broadcast(&scheduler->settled);
    return status;
}

/* Sends a cancel, or asks for a checkpoint. */
static enum status wish_next(struct device *device, bool *acted, struct error *err) {
    struct attempt *attempt;
    LIST_FOREACH (attempt, &device->scheduler->attempts, link) {
        if (attempt->device != device || !(attempt->must_cancel || attempt->must_checkpoint)) continue;
        struct frame frame = {attempt->must_cancel ? FRAME_CANCEL : FRAME_CHECKPOINT, attempt->job,
                              attempt->id};
        attempt->must_cancel = attempt->must_checkpoint = false;
        *acted = true;
        return send_unlocked(device, &frame, 0, 0, err);
    }
    return OK;
}

/* The queue is read under the mutex. So a job that is cancelled meanwhile is either not seen here, or is an
 * attempt by the time scheduler_withdraw looks. */
static enum status start_next(struct device *device, bool *acted, struct error *err) {
    struct scheduler *scheduler = device->scheduler;
    if (device_running(device) == 0) device->free_bytes = device->memory_bytes;
    struct pick pick;
    enum status status = pick_make(device, &pick, err);
    json_auto_t *job = pick.job;
    device->is_awaited = pick.awaits_device;
    device->claim = pick.claim;
    scheduler->has_backlog = status != OK || pick.waiting > (job != NULL);
    if (status != OK || !job) return status;
    struct attempt *attempt = calloc(1, sizeof *attempt);
    scheduler->has_backlog |= !attempt;
    if (!attempt) return fail_memory(err);
    *attempt = (struct attempt){.device = device,
                                .seq = json_member_integer(job, "seq"),
                                .started_at = clock_wall_us(),
                                .id = id_new(),
                                .end = -1,
                                .kind = names_find(kind_names, json_member_text(job, "kind")),
                                .saved_at = clock_now(),
                                .deaths_ever = json_member_integer(job, "deaths"),
                                .deaths = suspect_deaths(scheduler, job)};
    snprintf(attempt->job.text, sizeof attempt->job.text, "%s", json_member_text(job, "id"));
    if (json_object_get(job, "batch"))
        snprintf(attempt->batch.text, sizeof attempt->batch.text, "%s", json_member_text(job, "batch"));
    snprintf(attempt->owner, sizeof attempt->owner, "%s", json_member_text(job, "owner"));
    for (int k = 0; k < scheduler->device_count; k++)
        if (scheduler->devices[k].claim.seq == attempt->seq) scheduler->devices[k].claim.seq = 0;
    share_note_start(scheduler, attempt->owner);
    LIST_INSERT_HEAD(&scheduler->attempts, attempt, link);
    device->free_bytes = MAX(0, device->free_bytes - json_member_integer(job, "needs_bytes"));
    watches_tell(scheduler, attempt->job.text, false);
    *acted = true;
    status =
        send_unlocked(device, &(struct frame){.type = FRAME_RUN, .job = attempt->job, .attempt = attempt->id},
                      attempt->seq, pick.allowance, err);
    if (status != OK) attempt_drop(attempt);
    return status == ERR_NOT_FOUND ? OK : status;
}

/* Sends at most one frame. Whoever is sending now looks again afterwards. */
static enum status dispatch(struct device *device, bool *acted) {
    *acted = false;
    if (!device->ready || device->sending) return OK;
    struct error err;
    enum status status = wish_next(device, acted, &err);
    if (!*acted && device->scheduler->has_backlog && has_room(device))
        status = start_next(device, acted, &err);
    if (status != OK && status != ERR_UNAVAILABLE) log_problem("%s: %s", device->name, err.detail);
    return status;
}

void *dispatcher_run(void *argument) {
    struct device *device = argument;
    struct scheduler *scheduler = device->scheduler;
    LOCKED(&scheduler->mutex);
    while (!scheduler->stopping) {
        bool acted;
        enum status status = dispatch(device, &acted);
        if (scheduler->stopping) break;
        if (status != OK)
            clock_wait_until(&device->wake, &scheduler->mutex, clock_now() + RETRY_SECONDS);
        else if (!acted)
            pthread_cond_wait(&device->wake, &scheduler->mutex);
    }
    return NULL;
}

/* An idle daemon starts the job on the caller's thread, which is quicker than waking another. */
void scheduler_wake(struct scheduler *scheduler) {
    LOCKED(&scheduler->mutex);
    bool acted;
    scheduler->has_backlog = true;
    if (LIST_EMPTY(&scheduler->attempts) && !scheduler->stopping) dispatch(&scheduler->devices[0], &acted);
    const struct attempt *started =
        LIST_FIRST(&scheduler->attempts); /* it may have been cancelled while it was being sent */
    if (scheduler->has_backlog || (started && (started->must_cancel || started->must_checkpoint)))
        devices_wake(scheduler);
}
