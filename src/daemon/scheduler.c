#include "src/daemon/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "src/base/clock.h"
#include "src/base/lock.h"
#include "src/base/log.h"

#define WITHDRAW_SECONDS 0.8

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
    log_line("using %s (%s), with %.1f GiB for jobs", device->name, device->model,
             (double)device->memory_bytes / 0x1p30);
    return OK;
}

static enum status gpus_add_all(struct scheduler *scheduler, struct error *err) {
    TRY(device_add(scheduler, 0, err));
    for (int index = 1; index < scheduler->devices[0].siblings; index++)
        if (device_add(scheduler, index, err) != OK) log_line("%s", err->detail);
    return OK;
}

static enum status devices_add(struct scheduler *scheduler, const char *wanted, struct error *err) {
    if (strcmp(wanted, "cpu") == 0) return device_add(scheduler, -1, err);
    if (strcmp(wanted, "cuda") == 0) return gpus_add_all(scheduler, err);
    if (strcmp(wanted, "auto") == 0) {
        if (gpus_add_all(scheduler, err) == OK) return OK;
        log_line("no usable GPU, so jobs run on the CPU: %s", err->detail);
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

enum status scheduler_open(struct db *db, const struct settings *settings, const char *worker_program,
                           struct scheduler **opened, struct error *err) {
    struct scheduler *scheduler = *opened = malloc(sizeof *scheduler);
    if (!scheduler) return fail_memory(err);
    *scheduler = (struct scheduler){db, settings, worker_program, .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .settled = PTHREAD_COND_INITIALIZER};
    TRY(devices_add(scheduler, settings->device, err));
    for (struct device *device = scheduler->devices; device < scheduler->devices + scheduler->device_count;
         device++) {
        device->has_threads = pthread_create(&device->dispatcher, NULL, dispatcher_run, device) == 0 &&
                              pthread_create(&device->supervisor, NULL, supervisor_run, device) == 0;
        if (!device->has_threads) log_line("cannot start a thread"), exit(1);
    }
    return OK;
}

void scheduler_stop(struct scheduler *scheduler) {
    LOCKED(&scheduler->mutex);
    scheduler->stopping = true;
    for (int k = 0; k < scheduler->device_count; k++) shutdown(scheduler->devices[k].link, SHUT_RDWR);
    devices_wake(scheduler);
    watches_tell(scheduler, NULL, true);
    pthread_cond_broadcast(&scheduler->settled);
}

void scheduler_close(struct scheduler *scheduler) {
    if (!scheduler) return;
    scheduler_stop(scheduler);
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
    free(scheduler);
}

void devices_wake(struct scheduler *scheduler) {
    for (int k = 0; k < scheduler->device_count; k++) pthread_cond_signal(&scheduler->devices[k].wake);
}

void scheduler_wake(struct scheduler *scheduler) {
    LOCKED(&scheduler->mutex);
    devices_wake(scheduler);
}

int device_running(const struct device *device) {
    int running = 0;
    const struct attempt *attempt;
    LIST_FOREACH (attempt, &device->scheduler->attempts, link)
        running += attempt->device == device && !attempt->ended;
    return running;
}

void attempt_drop(struct attempt *attempt) {
    struct scheduler *scheduler = attempt->device->scheduler;
    LIST_REMOVE(attempt, link);
    watches_tell(scheduler, attempt->job.text, true);
    devices_wake(scheduler);
    pthread_cond_broadcast(&scheduler->settled);
    json_decref(attempt->progress);
    frame_release(&attempt->outcome);
    free(attempt);
}

static struct attempt *attempt_at(struct scheduler *scheduler, const char *job) {
    struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link)
        if (strcmp(attempt->job.text, job) == 0) break;
    return attempt;
}

void scheduler_withdraw(struct scheduler *scheduler, const char *job) {
    LOCKED(&scheduler->mutex);
    struct attempt *attempt = attempt_at(scheduler, job);
    if (attempt) attempt->must_cancel = true;
    devices_wake(scheduler);
    double until = clock_now() + WITHDRAW_SECONDS;
    while (attempt_at(scheduler, job) && clock_wait_until(&scheduler->settled, &scheduler->mutex, until)) {
    }
    watches_tell(scheduler, job, true);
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
            list, json_pack("{ss ss sb sI sI si}", "name", device->name, "model", device->model, "ready",
                            device->ready, "memory_bytes", (json_int_t)device->memory_bytes, "slots",
                            (json_int_t)scheduler->settings->slots, "running", device_running(device)));
    return list;
}
