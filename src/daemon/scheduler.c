#include "src/daemon/device.h"

#include <stdlib.h>
#include <string.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/log.h"
#include "src/daemon/cluster/cluster.h"

#define WITHDRAW_SECONDS 0.8
#define REFRESH_SECONDS 5.0
#define DRAIN_SECONDS 3.0
#define STOP_SECONDS 4.0 /* the drain included */
#define JANITOR_SECONDS 0.25

bool scheduler_pause(struct scheduler *scheduler, double seconds) {
    LOCKED(&scheduler->mutex);
    double until = clock_now() + seconds;
    while (!scheduler->stopping && clock_wait_until(&scheduler->stopped, &scheduler->mutex, until)) {
    }
    return !scheduler->stopping;
}

bool scheduler_is_out_of_time(void *argument) {
    struct scheduler *scheduler = argument;
    LOCKED(&scheduler->mutex);
    return scheduler->stopping && clock_now() > scheduler->stop_by;
}

/* On a full disk they are recorded later. */
static void run_times_save(struct scheduler *scheduler, bool is_last) {
    struct error err;
    enum status status = run_times_record(scheduler, is_last, &err);
    if (status != OK && status != ERR_DISK_FULL) log_problem("%s", err.detail);
}

static void *janitor_run(void *argument) {
    struct scheduler *scheduler = argument;
    struct error err;
    while (scheduler_pause(scheduler, JANITOR_SECONDS)) {
        run_times_save(scheduler, false);
        LOCKED(&scheduler->mutex);
        suspects_review(scheduler);
        claims_review(scheduler);
        if (share_enforce(scheduler, &err) != OK) log_problem("%s", err.detail);
    }
    return NULL;
}

void thread_start(pthread_t *thread, void *(*work)(void *), void *argument) {
    if (pthread_create(thread, NULL, work, argument) != 0) log_problem("cannot start a thread"), exit(1);
}

bool thread_detach(void *(*work)(void *), void *argument) {
    pthread_t thread;
    return pthread_create(&thread, NULL, work, argument) == 0 && pthread_detach(thread) == 0;
}

enum status scheduler_open(struct db *db, const struct settings *settings, const char *worker_program,
                           struct scheduler **opened, struct error *err) {
    struct scheduler *scheduler = *opened = malloc(sizeof *scheduler);
    if (!scheduler) return fail_memory(err);
    *scheduler = (struct scheduler){db,
                                    settings,
                                    worker_program,
                                    .has_backlog = true,
                                    .devices = TAILQ_HEAD_INITIALIZER(scheduler->devices),
                                    .claims = TAILQ_HEAD_INITIALIZER(scheduler->claims),
                                    .outcomes = STAILQ_HEAD_INITIALIZER(scheduler->outcomes),
                                    .ledger_file = -1,
                                    .last_turns = json_object(),
                                    .owners_running = json_object(),
                                    .suspects = json_object(),
                                    .ailments = json_object(),
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .settled = PTHREAD_COND_INITIALIZER,
                                    .placing = PTHREAD_COND_INITIALIZER,
                                    .stopped = PTHREAD_COND_INITIALIZER};
    TRY(local_devices_open(scheduler, err));
    if (settings->slurm_shared_dir) TRY(cluster_open(scheduler, err));
    LOCKED(&scheduler->mutex);
    struct device *device;
    TAILQ_FOREACH (device, &scheduler->devices, in_list) {
        thread_start(&device->dispatcher, dispatcher_run, device);
        thread_start(&device->supervisor, local_supervisor_run, device);
    }
    thread_start(&scheduler->placer, placer_run, scheduler);
    thread_start(&scheduler->janitor, janitor_run, scheduler);
    if (scheduler->cluster) cluster_start(scheduler->cluster);
    scheduler->has_threads = true;
    return OK;
}

static bool any_is_saving(const struct scheduler *scheduler) {
    const struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link)
        if (attempt_is_saving(attempt)) return true;
    return false;
}

static void checkpoints_await(struct scheduler *scheduler) {
    LOCKED(&scheduler->mutex);
    scheduler->draining = true;
    scheduler->stop_by = clock_now() + STOP_SECONDS;
    double until = clock_now() + DRAIN_SECONDS;
    struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link) attempt_ask_to_save(attempt, DRAIN_SECONDS);
    while (any_is_saving(scheduler) && clock_wait_until(&scheduler->settled, &scheduler->mutex, until)) {
    }
}

void scheduler_drain(struct scheduler *scheduler) {
    checkpoints_await(scheduler);
    run_times_save(scheduler, true);
}

void scheduler_stop(struct scheduler *scheduler) {
    LOCKED(&scheduler->mutex);
    scheduler->stopping = true;
    if (scheduler->stop_by == 0) scheduler->stop_by = clock_now() + STOP_SECONDS;
    struct device *device;
    TAILQ_FOREACH (device, &scheduler->devices, in_list)
        link_break(&device->link), pthread_cond_signal(&device->wake);
    pthread_cond_signal(&scheduler->placing);
    watches_tell(scheduler, NULL, true);
    pthread_cond_broadcast(&scheduler->stopped);
}

static void committers_await(struct scheduler *scheduler) {
    LOCKED(&scheduler->mutex);
    while (scheduler->committers > 0) pthread_cond_wait(&scheduler->settled, &scheduler->mutex);
}

void scheduler_close(struct scheduler *scheduler) {
    if (!scheduler) return;
    scheduler_stop(scheduler);
    if (scheduler->has_threads) pthread_join(scheduler->janitor, NULL), pthread_join(scheduler->placer, NULL);
    if (scheduler->cluster) cluster_close(scheduler->cluster);
    for (struct device *device; (device = TAILQ_FIRST(&scheduler->devices)); device_remove(device)) {
        if (scheduler->has_threads)
            pthread_join(device->dispatcher, NULL), pthread_join(device->supervisor, NULL);
        else
            local_worker_reap(device);
    }
    committers_await(scheduler);
    claims_drop(scheduler, NULL);
    ledger_close(scheduler->ledger);
    file_close(&scheduler->ledger_file);
    json_decref(scheduler->last_turns);
    json_decref(scheduler->owners_running);
    json_decref(scheduler->suspects);
    json_decref(scheduler->ailments);
    free(scheduler);
}

static bool attempts_cancel(struct scheduler *scheduler, const char *id) {
    bool any = false;
    struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link) {
        if (!queued_is_of(&attempt->job, id)) continue;
        if (!attempt->withdrawn) attempt->must_cancel = true, pthread_cond_signal(&attempt->device->wake);
        attempt->withdrawn = any = true;
    }
    return any;
}

void scheduler_withdraw(struct scheduler *scheduler, const char *id) {
    LOCKED(&scheduler->mutex);
    claims_drop(scheduler, id);
    placer_wake(scheduler);
    double until = clock_now() + WITHDRAW_SECONDS;
    while (attempts_cancel(scheduler, id) &&
           clock_wait_until(&scheduler->settled, &scheduler->mutex, until)) {
    }
    watches_tell(scheduler, NULL, true);
}

static struct attempt *attempt_of(const struct scheduler *scheduler, const char *job) {
    struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link)
        if (strcmp(attempt->job.id.text, job) == 0) break;
    return attempt;
}

void scheduler_refresh(struct scheduler *scheduler, const char *job) {
    LOCKED(&scheduler->mutex);
    struct attempt *attempt = attempt_of(scheduler, job);
    if (!attempt) return;
    int64_t before = attempt->checkpoints;
    attempt->must_checkpoint = true;
    pthread_cond_signal(&attempt->device->wake);
    double until = clock_now() + REFRESH_SECONDS;
    while ((attempt = attempt_of(scheduler, job)) && attempt->checkpoints == before && !scheduler->stopping &&
           clock_wait_until(&scheduler->settled, &scheduler->mutex, until)) {
    }
}

/* One that has ended shows as running until its outcome is committed, or another job has taken its slot. That
 * does not hold for a job that is asked for by its own id, which must not seem to be queued again. */
static void device_running_add(const struct device *device, const char *id, json_t *running) {
    int64_t free_slots = device->scheduler->settings->slots - device->running;
    const struct attempt *attempt;
    TAILQ_FOREACH (attempt, &device->attempts, on_device) {
        bool has_slot = !attempt->ended || free_slots-- > 0;
        bool is_named = id && strcmp(attempt->job.id.text, id) == 0;
        if (!is_named && !(has_slot && (!id || queued_is_of(&attempt->job, id)))) continue;
        json_object_set_new(running, attempt->job.id.text,
                            json_pack("{ss sI so*}", "device", device->name, "started_at",
                                      (json_int_t)attempt->started_at, "progress",
                                      json_deep_copy(attempt->progress)));
    }
}

json_t *scheduler_running(struct scheduler *scheduler, const char *id) {
    json_t *running = json_object();
    LOCKED(&scheduler->mutex);
    const struct device *device;
    TAILQ_FOREACH (device, &scheduler->devices, in_list) device_running_add(device, id, running);
    return running;
}

static json_t *device_view(const struct device *device, int64_t slots) {
    return json_pack("{ss so sb sI sI sI sI si sI}", "name", device->name, "model",
                     json_from_text(device->model), "ready", device->ready, "memory_bytes",
                     (json_int_t)device->memory.bytes, "free_bytes",
                     (json_int_t)device_free_bytes(device, MEMORY_DEVICE), "cached_bytes",
                     (json_int_t)device->cached_bytes, "slots", (json_int_t)slots, "running", device->running,
                     "worker_deaths", (json_int_t)device->deaths);
}

json_t *scheduler_devices(struct scheduler *scheduler) {
    json_t *list = json_array();
    LOCKED(&scheduler->mutex);
    const struct device *device;
    TAILQ_FOREACH (device, &scheduler->devices, in_list)
        if (device->ready || !device->allocation)
            json_array_append_new(list, device_view(device, scheduler->settings->slots));
    if (scheduler->cluster && scheduler->has_backlog && cluster_is_failing(scheduler->cluster))
        json_array_append_new(
            list,
            device_view(&(struct device){.name = "slurm",
                                         .model = "no allocation can be had; the daemon's log says why"},
                        0));
    return list;
}

void scheduler_counts(struct scheduler *scheduler, struct run_counts counts[KIND_COUNT]) {
    LOCKED(&scheduler->mutex);
    memcpy(counts, scheduler->counts, sizeof scheduler->counts);
}

void scheduler_review(struct scheduler *scheduler) {
    LOCKED(&scheduler->mutex);
    scheduler->has_backlog = scheduler->has_newcomer = true;
    placer_wake(scheduler);
    watches_tell(scheduler, NULL, true);
}
