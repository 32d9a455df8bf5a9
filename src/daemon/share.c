/* Users share the devices evenly. A free slot goes to whoever runs the fewest jobs, and among those to
 * whoever has waited longest. Where one user's long jobs fill the slots, the youngest saves its state and
 * gives way. So do all jobs on a device that a suspect must have alone, or whose allocation is ending.
 *
 * A user's first job does not wait for that. It starts in a spare slot, and a short one thus stops nobody. */
#include "src/daemon/device.h"

#include <stdlib.h>
#include <string.h>

#include "db/queue.h"
#include "src/base/clock.h"
#include "src/base/json.h"

/* Slurm allows 30 by default. */
#define LEAVING_SAVING_SECONDS 10.0

int64_t owner_running(const struct scheduler *scheduler, const char *owner) {
    return json_member_integer(scheduler->owners_running, owner);
}

int64_t share_rank(const struct scheduler *scheduler, const char *owner) {
    enum { TURN_BITS = 48 };

    return (owner_running(scheduler, owner) << TURN_BITS) + json_member_integer(scheduler->last_turns, owner);
}

void share_note_start(struct scheduler *scheduler, const char *owner) {
    json_object_set_new(scheduler->last_turns, owner, json_integer(++scheduler->turns));
    json_count(scheduler->owners_running, owner, 1);
}

void share_note_end(struct scheduler *scheduler, const char *owner) {
    json_count(scheduler->owners_running, owner, -1);
    scheduler->has_newcomer |= owner_running(scheduler, owner) == 0;
}

/* The youngest job of the user who runs the most, if that user can spare one. */
static struct attempt *dispensable_find(const struct device *device) {
    struct attempt *attempt, *found = NULL;
    int64_t most = 2;
    TAILQ_FOREACH (attempt, &device->attempts, on_device) {
        int64_t running = attempt->ended ? 0 : owner_running(device->scheduler, attempt->job.owner);
        if (running < most) continue;
        most = running;
        found = attempt;
    }
    return found;
}

bool device_has_spare_slot(const struct device *device) {
    int64_t slots = device->scheduler->settings->slots;
    return slots > 1 && device->running < slots + SPARE_SLOTS && dispensable_find(device);
}

/* Once a job has stayed in a spare slot for a while, another gives way to it. */
static void spare_slots_free(struct device *device) {
    int64_t staying = 0;
    struct attempt *attempt;
    TAILQ_FOREACH (attempt, &device->attempts, on_device)
        staying += !attempt->ended && attempt->saved_by == 0 && attempt_age(attempt) > YOUNG_SECONDS;
    attempt = staying > device->scheduler->settings->slots ? dispensable_find(device) : NULL;
    if (attempt && attempt->saved_by == 0) attempt_ask_to_save(attempt, YIELD_SAVING_SECONDS);
}

/* On a full device, the youngest job of the user who runs the most. NULL while a job is giving way. */
static struct attempt *yielder_find(struct scheduler *scheduler, int64_t *most) {
    struct attempt *attempt, *found = NULL;
    LIST_FOREACH (attempt, &scheduler->attempts, link) {
        if (attempt_is_giving_way(attempt)) return NULL;
        if (attempt->saved_by > 0) continue; /* it hangs */
        bool holds_a_wanted_slot = !attempt->ended && attempt->device->running >= scheduler->settings->slots;
        int64_t running = !holds_a_wanted_slot ? 0 : owner_running(scheduler, attempt->job.owner);
        if (running > *most) *most = running, found = attempt;
    }
    return found && attempt_age(found) > YOUNG_SECONDS ? found : NULL;
}

enum status share_enforce(struct scheduler *scheduler, struct error *err) {
    struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link) {
        bool is_in_the_way =
            attempt->device->is_awaited && !attempt->deaths && attempt_age(attempt) > YOUNG_SECONDS;
        if (attempt->saved_by == 0 && (is_in_the_way || attempt->device->is_leaving))
            attempt_ask_to_save(attempt,
                                attempt->device->is_leaving ? LEAVING_SAVING_SECONDS : YIELD_SAVING_SECONDS);
        if (attempt->saved_by == 0 || attempt->gives_way || attempt_is_saving(attempt)) continue;
        attempt->gives_way = attempt->must_cancel = true;
        pthread_cond_signal(&attempt->device->wake);
    }
    struct device *device;
    TAILQ_FOREACH (device, &scheduler->devices, in_list) spare_slots_free(device);
    int64_t most = 0;
    attempt = scheduler->has_backlog && !scheduler->draining ? yielder_find(scheduler, &most) : NULL;
    if (!attempt) return OK;
    json_auto_t *next = NULL;
    TRY(next_job_find(attempt->device, &next, err));
    if (next && owner_running(scheduler, json_member_text(next, "owner")) + 1 < most)
        attempt_ask_to_save(attempt, YIELD_SAVING_SECONDS);
    return OK;
}
