/* This machine's devices, each with a worker process that is replaced when it dies. */
#include "src/daemon/device.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/lock.h"
#include "src/base/log.h"
#include "src/base/process.h"

#define RESTART_SECONDS 0.1
enum { RESTART_DOUBLINGS_MAX = 8, LISTED_MAX = LEDGER_ACCOUNTS };

static enum status process_start(struct device *device, struct error *err) {
    struct scheduler *scheduler = device->scheduler;
    LOCKED(&scheduler->mutex);
    if (scheduler->stopping) return fail(err, ERR_UNAVAILABLE, "the daemon is stopping");
    return worker_spawn(scheduler->worker_program, scheduler->ledger_file, &device->pid, &device->link.socket,
                        err);
}

int local_worker_reap(struct device *device) {
    device_disconnect(device);
    int wait_status = process_reap(&device->pid, scheduler_is_out_of_time, device->scheduler);
    ledger_post(device->scheduler->ledger, device->account, (struct balance){0});
    return wait_status;
}

static enum status worker_start(struct device *device, struct error *err) {
    bool was_crowded = device->is_crowded;
    enum status status = process_start(device, err);
    if (status == OK) status = device_greet(device, err);
    if (status != OK) local_worker_reap(device);
    if (status != OK && device->is_crowded && !was_crowded) return worker_start(device, err);
    return status == OK ? OK : fail(err, ERR_DEVICE, "cannot use %s: %s", device->name, err->detail);
}

void *local_supervisor_run(void *argument) {
    struct device *device = argument;
    for (;;) {
        if (device->pid) {
            struct death death = worker_follow(device);
            if (death.has_hung) kill(device->pid, SIGKILL);
            death.wait_status = local_worker_reap(device);
            death_settle(device, death);
        }
        for (int doublings = 0;; doublings = MIN(doublings + 1, RESTART_DOUBLINGS_MAX)) {
            struct error err;
            if (!scheduler_pause(device->scheduler, RESTART_SECONDS * (1 << doublings))) return NULL;
            if (worker_start(device, &err) == OK) break;
            log_problem("%s", err.detail);
        }
        log_news("%s: started a new worker", device->name);
    }
}

/* A device that fails stays, not ready, for its supervisor to try again. Gives the GPUs that its worker saw.
 */
static enum status device_open(struct scheduler *scheduler, struct device facts, int *siblings,
                               struct error *err) {
    const struct device *last = TAILQ_LAST(&scheduler->devices, device_list);
    facts.account = last ? last->account + 1 : 0;
    facts.siblings = -1;
    struct device *device = device_add(scheduler, facts);
    if (!device) log_problem("the server is out of memory"), exit(1);
    enum status status = worker_start(device, err);
    *siblings = device->siblings;
    if (status == OK)
        log_news("using %s (%s), with %.1f GiB for jobs", device->name, device->model,
                 (double)device->memory.bytes / 0x1p30);
    return status;
}

static bool any_is_ready(const struct scheduler *scheduler) {
    const struct device *device;
    TAILQ_FOREACH (device, &scheduler->devices, in_list)
        if (device->ready) return true;
    return false;
}

static enum status all_gpus_open(struct scheduler *scheduler, struct error *err) {
    for (int index = 0, count = 1, siblings = 0; index < count; index++) {
        struct device facts = {.index = index, .sharers = 1};
        snprintf(facts.name, sizeof facts.name, "cuda:%d", index);
        struct error cause;
        enum status status = device_open(scheduler, facts, &siblings, index ? &cause : err);
        /* If the first worker never answers, the second may know how many GPUs there are. */
        count = siblings >= 0 ? siblings : MAX(count, 2);
        if (index > 0 && index >= count)
            device_remove(TAILQ_LAST(&scheduler->devices, device_list));
        else if (status != OK && count > 1)
            log_problem("%s", (index ? &cause : err)->detail);
    }
    return any_is_ready(scheduler) ? OK : ERR_DEVICE;
}

/* cuda:0,1 or cpu:0,1. A number that comes again has another worker, and those on one device share its
 * memory. */
static enum status list_open(struct scheduler *scheduler, const char *wanted, struct error *err) {
    bool is_cpu = strncmp(wanted, "cpu:", strlen("cpu:")) == 0;
    char *at = is_cpu || strncmp(wanted, "cuda:", strlen("cuda:")) == 0 ? strchr(wanted, ':') : NULL;
    int indices[LISTED_MAX], count = 0;
    while (at && count < LISTED_MAX && *at == (count ? ',' : ':') && at[1] >= '0' && at[1] <= '9') {
        long index = strtol(at + 1, &at, 10);
        indices[count++] = (int)MIN(index, INT16_MAX);
    }
    if (!at || *at)
        return fail_field(err, "device",
                          "must be auto, cpu, cuda, none or a list such as cuda:0,1, not \"%s\"", wanted);
    for (int k = 0; k < count; k++) {
        struct device facts = {.is_cpu = is_cpu, .index = indices[k]};
        int earlier = 0, siblings = 0;
        for (int j = 0; j < count; j++)
            facts.sharers += is_cpu || indices[j] == indices[k], earlier += j < k && indices[j] == indices[k];
        int length = snprintf(facts.name, sizeof facts.name, "%s:%d", is_cpu ? "cpu" : "cuda", facts.index);
        if (earlier) snprintf(facts.name + length, sizeof facts.name - (size_t)length, "#%d", earlier + 1);
        if (device_open(scheduler, facts, &siblings, err) == OK) continue;
        if ((siblings >= 0 && facts.index >= siblings) || count == 1) return ERR_DEVICE;
        log_problem("%s", err->detail);
    }
    return any_is_ready(scheduler) ? OK : ERR_DEVICE;
}

static enum status wanted_open(struct scheduler *scheduler, struct error *err) {
    const char *wanted = scheduler->settings->device;
    bool has_cluster = scheduler->settings->slurm_shared_dir, is_auto = strcmp(wanted, "auto") == 0;
    if (strcmp(wanted, "none") == 0)
        return has_cluster ? OK : fail_field(err, "device", "none needs the [slurm] settings");
    if (strcmp(wanted, "cuda") == 0) return all_gpus_open(scheduler, err);
    if (!is_auto && strcmp(wanted, "cpu") != 0) return list_open(scheduler, wanted, err);
    if (is_auto) {
        if (all_gpus_open(scheduler, err) == OK) return OK;
        while (!TAILQ_EMPTY(&scheduler->devices)) device_remove(TAILQ_FIRST(&scheduler->devices));
        log_problem("no usable GPU, so jobs run on the %s: %s", has_cluster ? "cluster" : "CPU", err->detail);
        if (has_cluster) return OK;
    }
    return device_open(scheduler, (struct device){.is_cpu = true, .sharers = 1, .name = "cpu"}, &(int){0},
                       err);
}

/* A driver may take minutes. No other thread of the scheduler's runs yet, and no job, so a signal may simply
 * end the daemon meanwhile. */
enum status local_devices_open(struct scheduler *scheduler, struct error *err) {
    TRY(ledger_open(&scheduler->ledger_file, &scheduler->ledger, err));
    sigset_t ending, before;
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    pthread_sigmask(SIG_UNBLOCK, &ending, &before);
    enum status status = wanted_open(scheduler, err);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}
