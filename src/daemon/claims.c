/* How a job that waits for memory gets it, without keeping others out of memory that nobody uses.
 *
 * Each owner's first such job has a claim. While a job in its way may run on for long, the claim changes
 * nothing, and any job that fits can start. Once all those in its way are about to end, or to have had their
 * turn, the memory is held for it. Those that have had their turn then save their state and give way. */
#include "src/daemon/device.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/clock.h"

#define TURN_SECONDS 10.0
#define RESUMED_TURN_SECONDS_MAX 600.0
/* Of a memory that is held for a claim: what a job may always take. */
enum { SMALL_JOB_SHARE = 1000 };

struct claim {
    TAILQ_ENTRY(claim) link;
    struct queued job;
    double since;
};

/* Jobs may pass the one that the memory is held for, if they are so small that all the slots full of them
 * would still leave it room. */
int64_t claims_allowance(const struct device *device, enum memory_kind kind, int64_t seq) {
    const struct memory_state *memory = device->memories[kind];
    if (!memory->held_for || memory->held_for == seq) return memory->bytes;
    return MAX((memory->bytes - memory->held_bytes) / device->scheduler->settings->slots,
               memory->bytes / SMALL_JOB_SHARE);
}

/* ---- Who is in the way. */

static double turn_seconds(const struct scheduler *scheduler) {
    return fmin(TURN_SECONDS, scheduler->settings->checkpoint_s);
}

/* When the attempt has to give way to the claim. */
static double turn_end(const struct attempt *attempt, const struct claim *claim) {
    const struct queued *own = &attempt->job, *other = &claim->job;
    double least = turn_seconds(attempt->device->scheduler), started = clock_now() - attempt_age(attempt);
    bool is_ahead =
        own->priority == other->priority ? own->seq < other->seq : own->priority > other->priority;
    if (strcmp(own->owner, other->owner) == 0 && (is_ahead || started < claim->since)) return INFINITY;
    /* Turns double, so that a job gives way seldom, and ends also if it must start over each time. */
    double turn =
        attempt->has_resumed ? fmin(attempt->ran_before, RESUMED_TURN_SECONDS_MAX) : attempt->ran_before;
    /* The claim waits as long as the work took that could be lost. */
    double unsaved = claim->since - attempt->saved_at;
    return fmax(started + fmax(least, turn), claim->since + fmax(least, unsaved));
}

typedef bool attempt_test(const struct attempt *attempt, const struct claim *claim);

static bool is_giving_way(const struct attempt *attempt, const struct claim *claim) {
    (void)claim;
    return attempt->saved_by > 0;
}

static bool has_its_turn(const struct attempt *attempt, const struct claim *claim) {
    return !is_giving_way(attempt, claim) && turn_end(attempt, claim) > clock_now();
}

/* A new claim waits only for jobs that may well end by themselves. */
static bool may_stay_long(const struct attempt *attempt, const struct claim *claim) {
    double now = clock_now(), turn = turn_seconds(attempt->device->scheduler);
    if (attempt->gives_way) return !attempt_is_giving_way(attempt); /* it hangs */
    if (is_giving_way(attempt, claim)) return false;
    return now - claim->since < turn ? attempt_age(attempt) > YOUNG_SECONDS
                                     : turn_end(attempt, claim) > now + turn;
}

static bool has_had_its_turn(const struct attempt *attempt, const struct claim *claim) {
    return !is_giving_way(attempt, claim) && !has_its_turn(attempt, claim);
}

struct holders {
    int64_t bytes;
    struct attempt *largest;
};

/* The attempts that pass the test, among those that use one of the device's memories. */
static struct holders holders_find(const struct device *device, enum memory_kind kind, attempt_test *test,
                                   const struct claim *claim) {
    struct holders holders = {0};
    const struct device *sharer;
    struct attempt *attempt;
    TAILQ_FOREACH (sharer, &device->scheduler->devices, in_list) {
        if (sharer->memories[kind] != device->memories[kind]) continue;
        TAILQ_FOREACH (attempt, &sharer->attempts, on_device) {
            if (attempt->ended || !test(attempt, claim)) continue;
            holders.bytes += attempt->held.of[kind];
            if (!holders.largest || attempt->held.of[kind] > holders.largest->held.of[kind])
                holders.largest = attempt;
        }
    }
    return holders;
}

static bool fits_beside(const struct claim *claim, const struct device *device, attempt_test *stays) {
    struct sizes needs = needs_on(device, claim->job.needs);
    for (enum memory_kind kind = 0; kind < MEMORIES; kind++)
        if (needs.of[kind] &&
            needs.of[kind] + holders_find(device, kind, stays, claim).bytes > device->memories[kind]->bytes)
            return false;
    return true;
}

/* ---- Serving the claims. */

static bool is_held(const struct device *device, const struct claim *claim) {
    for (enum memory_kind kind = 0; kind < MEMORIES; kind++)
        if (claim->job.needs.of[kind] && device->memories[kind]->held_for) return true;
    return false;
}

static struct device *device_find(struct scheduler *scheduler, const struct claim *claim) {
    struct device *device, *best = NULL;
    TAILQ_FOREACH (device, &scheduler->devices, in_list)
        if (device_takes_jobs(device) && !is_held(device, claim) &&
            (!best || device_free_bytes(device, MEMORY_DEVICE) > device_free_bytes(best, MEMORY_DEVICE)) &&
            fits_beside(claim, device, may_stay_long))
            best = device;
    return best;
}

/* The largest give way first, so that few have to. */
static void room_make(const struct claim *claim, const struct device *device, enum memory_kind kind,
                      int64_t bytes) {
    while (device_free_bytes(device, kind) + holders_find(device, kind, is_giving_way, claim).bytes < bytes) {
        struct attempt *largest = holders_find(device, kind, has_had_its_turn, claim).largest;
        if (!largest) return;
        attempt_ask_to_save(largest, YIELD_SAVING_SECONDS);
    }
}

static void claim_serve(struct scheduler *scheduler, const struct claim *claim) {
    const struct device *device = device_find(scheduler, claim);
    if (!device) return;
    struct sizes needs = needs_on(device, claim->job.needs);
    bool is_due = fits_beside(claim, device, has_its_turn);
    for (enum memory_kind kind = 0; kind < MEMORIES; kind++) {
        if (!needs.of[kind]) continue;
        device->memories[kind]->held_for = claim->job.seq;
        device->memories[kind]->held_bytes = needs.of[kind];
        if (is_due) room_make(claim, device, kind, needs.of[kind]);
    }
}

/* Stands for which memory is held for whom. */
static uint64_t holds_digest(const struct scheduler *scheduler) {
    uint64_t digest = 0;
    const struct device *device;
    TAILQ_FOREACH (device, &scheduler->devices, in_list)
        for (enum memory_kind kind = 0; kind < MEMORIES; kind++)
            digest = 31 * digest + (uint64_t)device->memories[kind]->held_for;
    return digest;
}

void claims_review(struct scheduler *scheduler) {
    uint64_t before = holds_digest(scheduler);
    const struct device *device;
    TAILQ_FOREACH (device, &scheduler->devices, in_list)
        for (enum memory_kind kind = 0; kind < MEMORIES; kind++) device->memories[kind]->held_for = 0;
    const struct claim *claim;
    TAILQ_FOREACH (claim, &scheduler->claims, link) claim_serve(scheduler, claim);
    if (holds_digest(scheduler) == before) return;
    scheduler->has_backlog = true;
    placer_wake(scheduler);
}

static void claim_drop(struct scheduler *scheduler, struct claim *claim) {
    TAILQ_REMOVE(&scheduler->claims, claim, link);
    free(claim);
}

void claim_make(struct scheduler *scheduler, const struct queued *job) {
    struct claim *claim;
    TAILQ_FOREACH (claim, &scheduler->claims, link)
        if (strcmp(claim->job.owner, job->owner) == 0) break;
    if (claim && claim->job.seq == job->seq) return;
    if (claim) claim_drop(scheduler, claim);
    claim = malloc(sizeof *claim);
    if (!claim) return; /* the next look at the queue tries again */
    *claim = (struct claim){.job = *job, .since = clock_now()};
    TAILQ_INSERT_TAIL(&scheduler->claims, claim, link);
    claim_serve(scheduler, claim);
}

void claims_drop(struct scheduler *scheduler, const char *id) {
    bool any = false;
    for (struct claim *claim = TAILQ_FIRST(&scheduler->claims), *next; claim; claim = next) {
        next = TAILQ_NEXT(claim, link);
        if (id && !queued_is_of(&claim->job, id)) continue;
        claim_drop(scheduler, claim);
        any = true;
    }
    if (any) claims_review(scheduler);
}
