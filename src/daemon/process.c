/* Starting and reaping a worker process. */
#include "src/daemon/device.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/process.h"

enum { GREETING_MS = 120000, EXIT_POLLS = 600, EXIT_POLL_US = 5000 };

static enum status worker_spawn(struct device *device, struct error *err) {
    LOCKED(&device->scheduler->mutex);
    return process_spawn(device->scheduler->worker_program, NULL, &device->pid, &device->link, err);
}

static enum status greetings_exchange(struct device *device, struct error *err) {
    const struct settings *settings = device->scheduler->settings;
    SCOPED(frame_release) struct frame hello = {.type = FRAME_HELLO};
    hello.body = json_pack(
        "{ss ss si sI sI sI sI sI sf sf sf}", "device", device->name, "backend",
        device->index < 0 ? "cpu" : "cuda", "index", device->index, "slots", (json_int_t)settings->slots,
        "device_memory", (json_int_t)settings->device_memory_mib << 20, "host_memory",
        (json_int_t)settings->host_memory_mib << 20, "unpacked_max", (json_int_t)settings->unpacked_mib << 20,
        "storage_quota", (json_int_t)settings->quotas.stored_bytes, "checkpoint_s", settings->checkpoint_s,
        "idle_s", settings->idle_s, "hang_s", settings->hang_s);
    SCOPED(frame_release) struct frame answer = {0};
    enum status status = frame_send(device->link, &hello, err);
    if (status == OK && poll(&(struct pollfd){.fd = device->link, .events = POLLIN}, 1, GREETING_MS) == 0)
        return fail(err, ERR_DEVICE, "the worker did not start within %d seconds", GREETING_MS / 1000);
    if (status == OK) status = frame_receive(device->link, &answer, err);
    if (status == ERR_UNAVAILABLE) return fail(err, ERR_DEVICE, "the worker exited while starting");
    TRY(status);
    const char *refusal = json_member_text(json_object_get(answer.body, "error"), "detail");
    if (refusal) return fail(err, ERR_DEVICE, "%s", refusal);

    /* The worker sends a heartbeat several times as often. */
    struct timeval silence = {(time_t)settings->hang_s, (suseconds_t)(1e6 * fmod(settings->hang_s, 1))};
    if (setsockopt(device->link, SOL_SOCKET, SO_RCVTIMEO, &silence, sizeof silence) != 0)
        return fail_errno(err, "cannot watch the worker");

    LOCKED(&device->scheduler->mutex);
    snprintf(device->model, sizeof device->model, "%s", json_member_text(answer.body, "model"));
    device->memory_bytes = json_member_integer(answer.body, "memory_bytes");
    device->siblings = (int)json_member_integer(answer.body, "siblings");
    device->cached_bytes = 0;
    device->ready = true;
    pthread_cond_signal(&device->wake);
    return OK;
}

enum status worker_start(struct device *device, struct error *err) {
    enum status status = worker_spawn(device, err);
    if (status == OK) status = greetings_exchange(device, err);
    if (status != OK) worker_reap(device);
    return status;
}

static void link_close(struct device *device) {
    struct scheduler *scheduler = device->scheduler;
    LOCKED(&scheduler->mutex);
    device->ready = false;
    shutdown(device->link, SHUT_RDWR);
    while (device->sending) pthread_cond_wait(&scheduler->settled, &scheduler->mutex);
    file_close(&device->link);
}

int worker_reap(struct device *device) {
    link_close(device);
    int status = 0;
    for (int polls = 0; device->pid > 0 && waitpid(device->pid, &status, WNOHANG) == 0; polls++) {
        if (polls == EXIT_POLLS) kill(device->pid, SIGKILL);
        usleep(EXIT_POLL_US);
    }
    device->pid = 0;
    return status;
}
