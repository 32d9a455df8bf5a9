/* Sends orders, cancels and requests for a checkpoint to a device's worker. */
#include "src/daemon/device.h"

#include "db/queue.h"
#include "src/base/clock.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/log.h"
#include "src/daemon/cluster/cluster.h"

#define RETRY_SECONDS 1.0

/* `unsent` is an attempt whose order is on its way. */
static bool wish_take(struct device *device, const struct attempt *unsent, struct frame *wish) {
    struct attempt *attempt;
    TAILQ_FOREACH (attempt, &device->attempts, on_device) {
        if (attempt->must_start || attempt == unsent || !(attempt->must_cancel || attempt->must_checkpoint))
            continue;
        *wish = (struct frame){attempt->must_cancel ? FRAME_CANCEL : FRAME_CHECKPOINT, attempt->job.id,
                               attempt->id};
        attempt->must_cancel = attempt->must_checkpoint = false;
        return true;
    }
    return false;
}

static bool wish_send(struct device *device, const struct attempt *unsent) {
    struct frame wish;
    struct error unreported;
    if (!wish_take(device, unsent, &wish)) return false;
    pthread_mutex_unlock(&device->scheduler->mutex);
    if (frame_send(&device->link, &wish, &unreported) != OK) link_break(&device->link);
    pthread_mutex_lock(&device->scheduler->mutex);
    return true;
}

/* Between the pieces of a long copy, so that no cancel waits for it. */
static bool is_still_wanted(struct attempt *attempt) {
    struct device *device = attempt->device;
    LOCKED(&device->scheduler->mutex);
    while (wish_send(device, attempt)) {
    }
    return device->ready && !attempt->withdrawn && !attempt->gives_way && !device->scheduler->stopping;
}

static void order_note(struct attempt *attempt, const json_t *body) {
    LOCKED(&attempt->device->scheduler->mutex);
    attempt->timeout_s = json_number_value(json_object_get(json_object_get(body, "request"), "timeout_s"));
    attempt->ran_before = (double)json_member_integer(body, "ran_us") / 1e6;
    attempt->has_resumed = json_object_size(json_object_get(body, "checkpoint")) > 0;
}

static enum status order_make(struct attempt *attempt, int64_t largest, struct frame *order,
                              struct error *err) {
    TRY(queue_load(attempt->device->scheduler->db, attempt->job.seq, order, err));
    order_note(attempt, order->body);
    if (json_object_update_new(
            order->body, json_pack("{so so sI ss*}", "needs", sizes_to_json(attempt->job.needs), "allowance",
                                   sizes_to_json(attempt->allowance), "largest_memory", (json_int_t)largest,
                                   "subject", attempt->subject[0] ? attempt->subject : NULL)))
        return fail_memory(err);
    enum status status =
        attempt->device->allocation ? shared_files_export(attempt, order, is_still_wanted, err) : OK;
    json_auto_t *error = status == OK || status == ERR_CANCELLED ? NULL : error_to_json(err);
    if (error) TRY(attempt_set_back(attempt, error, err));
    return status;
}

/* That of the user who runs the fewest jobs, so that it does not wait behind another's many large orders. */
static struct attempt *unsent_find(const struct device *device) {
    struct attempt *attempt, *first = NULL;
    TAILQ_FOREACH (attempt, &device->attempts, on_device)
        if (attempt->must_start && (!first || owner_running(device->scheduler, attempt->job.owner) <
                                                  owner_running(device->scheduler, first->job.owner)))
            first = attempt;
    return first;
}

static bool order_send(struct device *device) {
    struct scheduler *scheduler = device->scheduler;
    struct attempt *attempt = unsent_find(device);
    if (!attempt) return false;
    SCOPED(frame_release) struct frame order = {FRAME_RUN, attempt->job.id, attempt->id};
    struct error err;
    int64_t largest = largest_memory(scheduler, false);
    attempt->must_start = false;
    pthread_mutex_unlock(&scheduler->mutex);
    enum status status = order_make(attempt, largest, &order, &err);
    /* Once the order is out, the attempt may end and be freed. */
    if (status == OK) status = frame_send(&device->link, &order, &err);
    pthread_mutex_lock(&scheduler->mutex);
    if (status != OK && status != ERR_NOT_FOUND && status != ERR_CANCELLED)
        device->paused_until = clock_now() + RETRY_SECONDS;
    if (status != OK && device->paused_until > 0 && status != ERR_UNAVAILABLE)
        log_problem("%s: %s", device->name, err.detail);
    if (status != OK) attempt_drop(attempt);
    return true;
}

bool dispatch(struct device *device) {
    if (!device->ready || device->sending) return false;
    device->sending = true;
    bool has_acted = wish_send(device, NULL) || order_send(device);
    device->sending = false;
    if (!device->ready) pthread_cond_broadcast(&device->scheduler->settled);
    return has_acted;
}

void *dispatcher_run(void *argument) {
    struct device *device = argument;
    struct scheduler *scheduler = device->scheduler;
    LOCKED(&scheduler->mutex);
    while (!scheduler->stopping && !device->is_gone) {
        if (dispatch(device) || scheduler->stopping || device->is_gone) continue;
        if (device->paused_until == 0)
            pthread_cond_wait(&device->wake, &scheduler->mutex);
        else if (!clock_wait_until(&device->wake, &scheduler->mutex, device->paused_until))
            device->paused_until = 0, placer_wake(scheduler);
    }
    return NULL;
}
