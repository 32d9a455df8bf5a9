#include "src/daemon/device.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "db/queue.h"
#include "src/base/clock.h"
#include "src/base/lock.h"
#include "src/base/log.h"

#define WITHDRAW_SECONDS 0.8
#define REFRESH_SECONDS 5.0
#define DRAIN_SECONDS 3.0
#define JANITOR_SECONDS 0.25

static enum status device_add(struct scheduler *scheduler, int index, struct error *err) {
    if (scheduler->device_count == DEVICES_MAX)
        return fail(err, ERR_INVALID, "there are more than %d devices", DEVICES_MAX);
    struct device *device = &scheduler->devices[scheduler->device_count];
    *device = (struct device){
        .scheduler = scheduler, .index = index, .name = "cpu", .link = -1, .wake = PTHREAD_COND_INITIALIZER};
    if (index >= 0) snprintf(device->name, sizeof device->name, "cuda:%d", index);
    if (worker_start(device, err) != OK)
        return fail(err, ERR_DEVICE, "cannot use %s: %s", device->name, err->detail);
    scheduler->device_count++;
    log_news("using %s (%s), with %.1f GiB for jobs", device->name, device->model,
             (double)device->memory_bytes / 0x1p30);
    return OK;
}

/* Where GPUs were asked for, one that fails stays, not ready, for its supervisor to try again. */
static enum status gpus_add_all(struct scheduler *scheduler, bool keeps_failed, struct error *err) {
    TRY(device_add(scheduler, 0, err));
    for (int index = 1; index < scheduler->devices[0].siblings; index++) {
        enum status status = device_add(scheduler, index, err);
        if (status != OK) log_problem("%s", err->detail);
        scheduler->device_count += status == ERR_DEVICE && keeps_failed;
    }
    return OK;
}

static enum status devices_add(struct scheduler *scheduler, const char *wanted, struct error *err) {
    if (strcmp(wanted, "cpu") == 0) return device_add(scheduler, -1, err);
    if (strcmp(wanted, "cuda") == 0) return gpus_add_all(scheduler, true, err);
    if (strcmp(wanted, "auto") == 0) {
        if (gpus_add_all(scheduler, false, err) == OK) return OK;
        log_problem("no usable GPU, so jobs run on the CPU: %s", err->detail);
        return device_add(scheduler, -1, err);
    }
    char *at = strncmp(wanted, "cuda:", strlen("cuda:")) == 0 ? strchr(wanted, ':') : NULL;
    while (at && (*at == ':' || *at == ',') && at[1] >= '0' && at[1] <= '9') {
        long index = strtol(at + 1, &at, 10);
        TRY(device_add(scheduler, index < INT16_MAX ? (int)index : INT16_MAX, err));
    }
    return at && !*at ? OK
                      : fail_field(err, "device",
                                   "must be auto, cpu, cuda or a list such as cuda:0,1, not \"%s\"", wanted);
}

bool scheduler_pause(struct scheduler *scheduler, double seconds) {
    LOCKED(&scheduler->mutex);
    double until = clock_now() + seconds;
    while (!scheduler->stopping && clock_wait_until(&scheduler->stopped, &scheduler->mutex, until)) {
    }
    return !scheduler->stopping;
}

static void *janitor_run(void *argument) {
    struct scheduler *scheduler = argument;
    struct error err;
    while (scheduler_pause(scheduler, JANITOR_SECONDS)) {
        if (queue_expire(scheduler->db, scheduler->settings->retention_s, &err) != OK)
            log_problem("%s", err.detail);
        LOCKED(&scheduler->mutex);
        suspects_review(scheduler);
        if (share_enforce(scheduler, &err) != OK) log_problem("%s", err.detail);
    }
    return NULL;
}

enum status scheduler_open(struct db *db, const struct settings *settings, const char *worker_program,
                           struct scheduler **opened, struct error *err) {
    struct scheduler *scheduler = *opened = malloc(sizeof *scheduler);
    if (!scheduler) return fail_memory(err);
    *scheduler = (struct scheduler){db,
                                    settings,
                                    worker_program,
                                    .has_backlog = true,
                                    .last_turns = json_object(),
                                    .suspects = json_object(),
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .settled = PTHREAD_COND_INITIALIZER,
                                    .stopped = PTHREAD_COND_INITIALIZER};
    TRY(devices_add(scheduler, settings->device, err));
    for (struct device *device = scheduler->devices; device < scheduler->devices + scheduler->device_count;
         device++) {
        device->has_threads = pthread_create(&device->dispatcher, NULL, dispatcher_run, device) == 0 &&
                              pthread_create(&device->supervisor, NULL, supervisor_run, device) == 0;
        if (!device->has_threads) log_problem("cannot start a thread"), exit(1);
    }
    scheduler->has_janitor = pthread_create(&scheduler->janitor, NULL, janitor_run, scheduler) == 0;
    return scheduler->has_janitor ? OK : fail(err, ERR_INTERNAL, "cannot start a thread");
}

static bool any_is_saving(const struct scheduler *scheduler) {
    const struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link)
        if (attempt_is_saving(attempt)) return true;
    return false;
}

void scheduler_drain(struct scheduler *scheduler) {
    LOCKED(&scheduler->mutex);
    scheduler->draining = true;
    double until = clock_now() + DRAIN_SECONDS;
    struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link) attempt_ask_to_save(attempt, DRAIN_SECONDS);
    while (any_is_saving(scheduler) && clock_wait_until(&scheduler->settled, &scheduler->mutex, until)) {
    }
}

void scheduler_stop(struct scheduler *scheduler) {
    LOCKED(&scheduler->mutex);
    scheduler->stopping = true;
    for (int k = 0; k < scheduler->device_count; k++) shutdown(scheduler->devices[k].link, SHUT_RDWR);
    devices_wake(scheduler);
    watches_tell(scheduler, NULL, true);
    pthread_cond_broadcast(&scheduler->stopped);
}

void scheduler_close(struct scheduler *scheduler) {
    if (!scheduler) return;
    scheduler_stop(scheduler);
    if (scheduler->has_janitor) pthread_join(scheduler->janitor, NULL);
    for (struct device *device = scheduler->devices; device < scheduler->devices + scheduler->device_count;
         device++) {
        if (device->has_threads)
            pthread_join(device->dispatcher, NULL), pthread_join(device->supervisor, NULL);
        else
            worker_reap(device);
    }
    pthread_mutex_lock(&scheduler->mutex);
    while (!LIST_EMPTY(&scheduler->attempts)) pthread_cond_wait(&scheduler->settled, &scheduler->mutex);
    pthread_mutex_unlock(&scheduler->mutex);
    json_decref(scheduler->last_turns);
    json_decref(scheduler->suspects);
    free(scheduler);
}

void devices_wake(struct scheduler *scheduler) {
    for (int k = 0; k < scheduler->device_count; k++) pthread_cond_signal(&scheduler->devices[k].wake);
}

int device_running(const struct device *device) {
    int running = 0;
    const struct attempt *attempt;
    LIST_FOREACH (attempt, &device->scheduler->attempts, link)
        running += attempt->device == device && !attempt->ended;
    return running;
}

double attempt_age(const struct attempt *attempt) {
    return fmax(0, (double)(clock_wall_us() - attempt->started_at) / 1e6);
}

static void run_count(struct run_counts *counts, int end, double seconds) {
    int bucket = 0;
    while (bucket + 1 < RUN_BUCKETS && seconds > run_bucket_seconds(bucket)) bucket++;
    counts->ends[end]++, counts->buckets[bucket]++, counts->seconds += seconds;
}

void attempt_drop(struct attempt *attempt) {
    struct scheduler *scheduler = attempt->device->scheduler;
    if (attempt->end >= 0) suspect_clear(attempt);
    if (attempt->end >= 0 && attempt->kind >= 0)
        run_count(&scheduler->counts[attempt->kind], attempt->end, attempt_age(attempt));
    LIST_REMOVE(attempt, link);
    /* Anything but a success may have failed other jobs too. */
    bool succeeded = attempt->outcome.type == FRAME_END && !json_object_get(attempt->outcome.body, "error");
    watches_tell(scheduler, succeeded ? attempt->job.text : NULL, true);
    if (succeeded && attempt->batch.text[0]) watches_tell(scheduler, attempt->batch.text, true);
    scheduler->has_backlog |= !attempt->is_settled;
    if (scheduler->has_backlog) devices_wake(scheduler);
    pthread_cond_broadcast(&scheduler->settled);
    json_decref(attempt->progress);
    frame_release(&attempt->outcome);
    free(attempt);
}

static bool attempts_cancel(struct scheduler *scheduler, const char *id) {
    bool any = false;
    struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link) {
        if (strcmp(attempt->job.text, id) != 0 && strcmp(attempt->batch.text, id) != 0) continue;
        attempt->must_cancel |= !attempt->withdrawn;
        attempt->withdrawn = any = true;
    }
    return any;
}

void scheduler_withdraw(struct scheduler *scheduler, const char *id) {
    LOCKED(&scheduler->mutex);
    /* It may have been the one that waited for memory. If not, that one claims it again. */
    for (int k = 0; k < scheduler->device_count; k++) scheduler->devices[k].claim.seq = 0;
    devices_wake(scheduler);
    double until = clock_now() + WITHDRAW_SECONDS;
    while (attempts_cancel(scheduler, id) &&
           clock_wait_until(&scheduler->settled, &scheduler->mutex, until)) {
    }
    watches_tell(scheduler, NULL, true);
}

static struct attempt *attempt_of(const struct scheduler *scheduler, const char *job) {
    struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link)
        if (strcmp(attempt->job.text, job) == 0) break;
    return attempt;
}

void scheduler_refresh(struct scheduler *scheduler, const char *job) {
    LOCKED(&scheduler->mutex);
    struct attempt *attempt = attempt_of(scheduler, job);
    if (!attempt) return;
    int64_t before = attempt->checkpoints;
    attempt->must_checkpoint = true;
    devices_wake(scheduler);
    double until = clock_now() + REFRESH_SECONDS;
    while ((attempt = attempt_of(scheduler, job)) && attempt->checkpoints == before && !scheduler->stopping &&
           clock_wait_until(&scheduler->settled, &scheduler->mutex, until)) {
    }
}

json_t *scheduler_running(struct scheduler *scheduler) {
    json_t *running = json_object();
    LOCKED(&scheduler->mutex);
    const struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link)
        json_object_set_new(running, attempt->job.text,
                            json_pack("{ss sI so*}", "device", attempt->device->name, "started_at",
                                      (json_int_t)attempt->started_at, "progress",
                                      json_deep_copy(attempt->progress)));
    return running;
}

json_t *scheduler_devices(struct scheduler *scheduler) {
    json_t *list = json_array();
    LOCKED(&scheduler->mutex);
    for (const struct device *device = scheduler->devices;
         device < scheduler->devices + scheduler->device_count; device++)
        json_array_append_new(
            list,
            json_pack("{ss ss sb sI sI sI sI si sI}", "name", device->name, "model", device->model, "ready",
                      device->ready, "memory_bytes", (json_int_t)device->memory_bytes, "free_bytes",
                      (json_int_t)(device_running(device) ? device->free_bytes : device->memory_bytes),
                      "cached_bytes", (json_int_t)device->cached_bytes, "slots",
                      (json_int_t)scheduler->settings->slots, "running", device_running(device),
                      "worker_deaths", (json_int_t)device->deaths));
    return list;
}

const char *const run_end_names[RUN_ENDS] = {"succeeded", "failed", "cancelled"};

double run_bucket_seconds(int bucket) {
    return pow(10, bucket - 3);
}

void scheduler_counts(struct scheduler *scheduler, struct run_counts counts[KIND_COUNT]) {
    LOCKED(&scheduler->mutex);
    memcpy(counts, scheduler->counts, sizeof scheduler->counts);
}
