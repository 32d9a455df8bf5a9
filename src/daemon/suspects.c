/* Finding the job that kills workers. Each job that was running at a death is a suspect. Suspects never run
 * together, so the next death points at one of them, and one that sees another before it is cleared runs
 * alone, so that it can be blamed.
 *
 * A fault recurs at about the same age, so a suspect is cleared once it has run well past the age that it
 * had. The others then need not wait for a long job to end. */
#include "src/daemon/device.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "db/queue.h"
#include "src/base/clock.h"
#include "src/base/json.h"

#define TRIAL_SECONDS 5.0
/* The longest trial after one death; it doubles with each. */
#define FIRST_TRIAL_SECONDS_MAX 30.0

void suspect_add(const struct attempt *attempt) {
    double age = clock_now() - attempt->saved_at,
           longest = ldexp(FIRST_TRIAL_SECONDS_MAX, (int)MIN(attempt->deaths_ever, 20));
    json_object_set_new(attempt->device->scheduler->suspects, attempt->job.id.text,
                        json_pack("{ss sf sI}", "device", attempt->device->name, "seconds",
                                  fmin(TRIAL_SECONDS + 2 * age, longest), "deaths",
                                  (json_int_t)attempt->deaths + 1));
}

int64_t suspect_deaths(const struct scheduler *scheduler, const json_t *job) {
    return json_member_integer(json_object_get(scheduler->suspects, json_member_text(job, "id")), "deaths");
}

bool suspect_died_on(const struct device *device, const json_t *job) {
    const char *name =
        json_member_text(json_object_get(device->scheduler->suspects, json_member_text(job, "id")), "device");
    return name && strcmp(name, device->name) == 0;
}

/* A second crash alone fails a job, and the device may be to blame for as long as nothing has succeeded
 * there. */
bool suspect_must_avoid(const struct device *device, const json_t *job) {
    return json_member_integer(job, "strikes") >= STRIKES_MAX / 2 && suspect_died_on(device, job) &&
           json_object_get(device->scheduler->ailments, device->name) &&
           device_has_peer(device, json_member_integer(job, "needs_bytes"));
}

void suspect_clear(struct attempt *attempt) {
    json_object_del(attempt->device->scheduler->suspects, attempt->job.id.text);
    attempt->deaths = 0;
}

void suspects_review(struct scheduler *scheduler) {
    struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link) {
        if (!attempt->deaths || attempt->ended ||
            attempt_age(attempt) <
                json_number_value(
                    json_object_get(json_object_get(scheduler->suspects, attempt->job.id.text), "seconds")))
            continue;
        suspect_clear(attempt);
        placer_wake(scheduler);
    }
}

int64_t most_deaths_running(const struct device *device) {
    int64_t most = 0;
    const struct attempt *attempt;
    TAILQ_FOREACH (attempt, &device->attempts, on_device)
        if (!attempt->ended) most = MAX(most, attempt->deaths);
    return most;
}
