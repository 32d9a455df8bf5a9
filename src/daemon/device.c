/* A device, on this machine or a cluster's node, from its greeting to its removal. */
#include "src/daemon/device.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/clock.h"
#include "src/base/json.h"
#include "src/base/lock.h"

#define LOCAL_HEARTBEAT_SECONDS 0.1
#define REMOTE_HEARTBEAT_SECONDS 1.0
#define AILING_PAUSE_SECONDS_MAX 300.0
enum { DEATHS_OF_AN_AILING_DEVICE = 3 };

struct device *device_add(struct scheduler *scheduler, struct device facts) {
    struct device *device = malloc(sizeof *device);
    if (!device) return NULL;
    *device = facts;
    device->scheduler = scheduler;
    device->subjects = json_object();
    device->memories[MEMORY_DEVICE] = &device->memory;
    if (!device->allocation) device->memories[MEMORY_HOST] = &scheduler->host;
    if (!device->allocation) device->link.socket = -1;
    TAILQ_INIT(&device->attempts);
    pthread_cond_init(&device->wake, NULL);
    LOCKED(&scheduler->mutex);
    TAILQ_INSERT_TAIL(&scheduler->devices, device, in_list);
    return device;
}

void device_remove(struct device *device) {
    struct scheduler *scheduler = device->scheduler;
    LOCKED(&scheduler->mutex);
    while (!TAILQ_EMPTY(&device->attempts)) pthread_cond_wait(&scheduler->settled, &scheduler->mutex);
    TAILQ_REMOVE(&scheduler->devices, device, in_list);
    json_decref(device->subjects);
    free(device);
}

int64_t device_free_bytes(const struct device *device, enum memory_kind kind) {
    bool is_idle = kind == MEMORY_DEVICE && !device->running;
    return is_idle ? device->memory.bytes : device->memories[kind]->free_bytes;
}

struct sizes needs_on(const struct device *device, struct sizes needs) {
    needs.of[MEMORY_HOST] = MIN(needs.of[MEMORY_HOST], device->memories[MEMORY_HOST]->bytes);
    return needs;
}

bool device_takes_jobs(const struct device *device) {
    return device->ready && !device->is_leaving && device->paused_until == 0;
}

int64_t largest_memory(const struct scheduler *scheduler, bool only_nodes) {
    int64_t largest = scheduler->node_memory;
    const struct device *device;
    TAILQ_FOREACH (device, &scheduler->devices, in_list)
        if (device->allocation || !only_nodes) largest = MAX(largest, device->memory.bytes);
    return largest;
}

bool device_has_peer(const struct device *device, int64_t bytes) {
    const struct device *other;
    TAILQ_FOREACH (other, &device->scheduler->devices, in_list)
        if (other != device && device_takes_jobs(other) && other->memory.bytes >= bytes) return true;
    return false;
}

/* One that opens but kills every job would otherwise draw them all, since it always has room. */
static void ailment_heed(struct device *device) {
    int64_t beyond =
        json_member_integer(device->scheduler->ailments, device->name) - DEATHS_OF_AN_AILING_DEVICE;
    if (beyond >= 0 && device_has_peer(device, 0))
        device->paused_until = clock_now() + fmin(ldexp(1, (int)MIN(beyond, 20)), AILING_PAUSE_SECONDS_MAX);
    pthread_cond_signal(&device->wake);
}

static json_t *settings_view(const struct device *device) {
    const struct settings *settings = device->scheduler->settings;
    return json_pack(
        "{sb ss ss si si si sI sI sI sI sI sf sf sf sf}", "is_crowded", device->is_crowded, "device",
        device->name, "backend", device->is_cpu ? "cpu" : "cuda", "index", device->index, "sharers",
        device->sharers, "account", device->account, "slots", (json_int_t)settings->slots + SPARE_SLOTS,
        "device_memory", (json_int_t)settings->device_memory_mib << 20, "host_memory",
        (json_int_t)settings->host_memory_mib << 20, "unpacked_max", (json_int_t)settings->unpacked_mib << 20,
        "storage_quota", (json_int_t)settings->quotas.stored_bytes, "checkpoint_s", settings->checkpoint_s,
        "idle_s", settings->idle_s, "hang_s", settings->hang_s, "heartbeat_s",
        device->allocation ? fmin(REMOTE_HEARTBEAT_SECONDS, settings->hang_s / 4) : LOCAL_HEARTBEAT_SECONDS);
}

enum status device_greet(struct device *device, struct error *err) {
    struct scheduler *scheduler = device->scheduler;
    SCOPED(frame_release) struct frame hello = {FRAME_HELLO, .body = settings_view(device)};
    SCOPED(frame_release) struct frame answer = {0};

    if (!link_limit_silence(&device->link, GREETING_SECONDS))
        return fail_errno(err, "cannot watch the worker");
    enum status status = frame_send(&device->link, &hello, err);
    if (status == OK) status = frame_receive(&device->link, &answer, err);
    if (status == ERR_TIMEOUT)
        return fail(err, ERR_DEVICE, "the worker did not start within %d seconds", GREETING_SECONDS);
    if (status == ERR_UNAVAILABLE || answer.type == FRAME_EXIT)
        return fail(err, ERR_DEVICE, "the worker exited while starting");
    TRY(status);
    device->siblings = (int)json_member_integer(answer.body, "siblings");
    const char *refusal = json_member_text(json_object_get(answer.body, "error"), "detail");
    const char *code = json_member_text(json_object_get(answer.body, "error"), "code");
    device->is_crowded |= code && strcmp(code, status_code(ERR_MEMORY)) == 0;
    if (refusal) return fail(err, ERR_DEVICE, "%s", refusal);
    /* On a node, the agent is the first to see that a worker hangs, and gets time to say so. */
    if (!link_limit_silence(&device->link, scheduler->settings->hang_s * (device->allocation ? 2 : 1)))
        return fail_errno(err, "cannot watch the worker");

    LOCKED(&scheduler->mutex);
    snprintf(device->model, sizeof device->model, "%s", json_member_text(answer.body, "model"));
    struct sizes capacity = sizes_from_json(json_object_get(answer.body, "capacity"));
    for (enum memory_kind kind = 0; kind < MEMORIES; kind++)
        device->memories[kind]->bytes = capacity.of[kind];
    if (device->allocation) scheduler->node_memory = device->memory.bytes;
    ailment_heed(device);
    device->cached_bytes = 0;
    json_object_clear(device->subjects);
    device->ready = true;
    if (scheduler->stopping) link_break(&device->link);
    placer_wake(scheduler);
    return OK;
}

void device_disconnect(struct device *device) {
    struct scheduler *scheduler = device->scheduler;
    LOCKED(&scheduler->mutex);
    device->ready = device->is_awaited = false;
    link_break(&device->link);
    while (device->sending) pthread_cond_wait(&scheduler->settled, &scheduler->mutex);
    link_close(&device->link);
}
