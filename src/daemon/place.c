/* Picks the next job, and the device for it. */
#include "src/daemon/device.h"

#include <gnutls/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "db/queue.h"
#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/log.h"

#define RETRY_SECONDS 1.0
/* With this many jobs on one matrix under way, loading it on another device pays. */
enum { JOBS_ON_ONE_COPY = 2 };

struct pick {
    struct scheduler *scheduler;
    int candidates;
    bool is_for_spare; /* slots, which only users who run nothing may take */
    bool has_misfit;   /* the owner whose jobs are being read has one that waits for memory */
    int64_t largest_memory;
    int64_t waiting; /* jobs seen, that one included */
    json_t *job;
    struct device *device;
    char subject[SUBJECT_LENGTH + 1];
};

/* A kind's first field, where that is a required array, is what its worker may keep. */
static void subject_find(struct pick *pick, const json_t *job) {
    struct scheduler *scheduler = pick->scheduler;
    int kind = names_find(kind_names, json_member_text(job, "kind"));
    const struct field *field = kind < 0 ? NULL : kinds[kind]->fields;
    bool has_choice = scheduler->cluster || TAILQ_NEXT(TAILQ_FIRST(&scheduler->devices), in_list);
    json_auto_t *row = NULL;
    struct error unreported; /* loading the job will tell */
    pick->subject[0] = 0;
    if (!has_choice || !field || !field->required || field->type != FIELD_ARRAY ||
        queue_request(scheduler->db, json_member_integer(job, "seq"), &row, &unreported) != OK)
        return;
    json_t *spec = json_object_get(json_object_get(row, "request"), field->name),
           *pattern = json_object_get(spec, "pattern");
    SCOPED(memory_free) char *text = json_dumps(pattern ? pattern : spec, JSON_COMPACT | JSON_SORT_KEYS);
    const char *owner = json_member_text(job, "owner");
    unsigned char digest[SHA256_LENGTH / 2];
    if (text && gnutls_hmac_fast(GNUTLS_MAC_SHA256, owner, strlen(owner), text, strlen(text), digest) == 0)
        hex_encode(digest, SUBJECT_LENGTH / 2, pick->subject);
}

static bool is_home(const struct device *device, const char *subject) {
    if (!json_object_get(device->subjects, subject)) return false;
    int alike = 0;
    const struct attempt *attempt;
    TAILQ_FOREACH (attempt, &device->attempts, on_device)
        alike += !attempt->ended && strcmp(attempt->subject, subject) == 0;
    return alike < JOBS_ON_ONE_COPY;
}

static bool memory_fits(const struct pick *pick, const struct device *device, enum memory_kind kind,
                        int64_t seq, int64_t needs) {
    if (kind == MEMORY_DEVICE && needs > pick->largest_memory)
        return true; /* for the worker to say that it never will */
    if (kind == MEMORY_HOST) needs = MIN(needs, device->memories[kind]->bytes);
    return needs <= device_free_bytes(device, kind) && needs <= claims_allowance(device, kind, seq);
}

static bool fits_now(const struct pick *pick, const struct device *device, const struct queued *job) {
    for (enum memory_kind kind = 0; kind < MEMORIES; kind++)
        if (!memory_fits(pick, device, kind, job->seq, job->needs.of[kind])) return false;
    return true;
}

static int64_t rank_of(void *pick, const char *owner) {
    return share_rank(((struct pick *)pick)->scheduler, owner);
}

static bool is_unattempted(void *pick, int64_t seq) {
    return seq_is_unattempted(((struct pick *)pick)->scheduler, seq);
}

static void owner_begin(void *pick) {
    ((struct pick *)pick)->has_misfit = false;
}

/* Only an owner's first job that fits nowhere makes a claim, so the others are not worth reading. */
static bool may_fit(const struct pick *pick, enum memory_kind kind, int64_t needs) {
    if (pick->job || !pick->has_misfit) return true;
    const struct device *device;
    TAILQ_FOREACH (device, &pick->scheduler->devices, in_list)
        if (device->is_candidate && memory_fits(pick, device, kind, 0, needs)) return true;
    return false;
}

static bool may_fit_device(void *pick, int64_t needs) {
    return may_fit(pick, MEMORY_DEVICE, needs);
}

static bool may_fit_host(void *pick, int64_t needs) {
    return may_fit(pick, MEMORY_HOST, needs);
}

/* In order: not where the job saw a death, since the device may be to blame; where its matrix is; the least
 * loaded; on this machine, so that allocations can end; with the emptiest cache, so that matrices spread. */
struct merit {
    int64_t less_is_better[5];
};

static bool is_better(const struct merit *a, const struct merit *b) {
    int k = 0;
    while (k + 1 < COUNT_OF(a->less_is_better) && a->less_is_better[k] == b->less_is_better[k]) k++;
    return a->less_is_better[k] < b->less_is_better[k];
}

static struct device *device_choose(struct pick *pick, const json_t *job, int64_t deaths) {
    struct device *device, *best = NULL;
    struct merit best_merit = {0};
    struct queued queued = queued_from_row(job);
    bool fits_any = false;
    TAILQ_FOREACH (device, &pick->scheduler->devices, in_list) {
        if (!device->is_candidate || !fits_now(pick, device, &queued)) continue;
        fits_any = true;
        if (deaths >= DEATHS_OF_A_SUSPECT &&
            (most_deaths_running(device) >= DEATHS_OF_A_SUSPECT || suspect_must_avoid(device, job)))
            continue;
        if (!best) subject_find(pick, job);
        struct merit merit = {{deaths && suspect_died_on(device, job),
                               deaths || !is_home(device, pick->subject), device->running,
                               device->allocation != NULL, device->cached_bytes}};
        if (!best || is_better(&merit, &best_merit)) best = device, best_merit = merit;
    }
    if (!fits_any && !pick->has_misfit) claim_make(pick->scheduler, &queued);
    pick->has_misfit |= !fits_any;
    return best;
}

static bool consider(void *context, json_t *job) {
    struct pick *pick = context;
    pick->waiting++;
    if (pick->job || pick->candidates == 0) return false;
    /* Those users come first. */
    if (pick->is_for_spare && owner_running(pick->scheduler, json_member_text(job, "owner")) > 0)
        return false;
    int64_t deaths = suspect_deaths(pick->scheduler, job);
    struct device *device = device_choose(pick, job, deaths);
    if (device && deaths >= DEATHS_TO_RUN_ALONE && device->running > 0) {
        device->is_awaited = true;
        device->is_candidate = false;
        pick->candidates--;
    } else if (device)
        pick->device = device, pick->job = json_incref(job);
    return true;
}

static bool has_room(const struct device *device, bool is_for_spare) {
    bool is_full = device->running >= device->scheduler->settings->slots;
    bool has_slot = is_for_spare ? is_full && !device->is_awaited && device_has_spare_slot(device) : !is_full;
    return has_slot && device_takes_jobs(device) && most_deaths_running(device) < DEATHS_TO_RUN_ALONE;
}

/* Among the devices with room, or for `only` as if it had. */
static enum status pick_make(struct pick *pick, const struct device *only, struct error *err) {
    struct scheduler *scheduler = pick->scheduler;
    pick->largest_memory = largest_memory(scheduler, false);
    struct device *device;
    TAILQ_FOREACH (device, &scheduler->devices, in_list) {
        device->is_candidate = only ? device == only : has_room(device, pick->is_for_spare);
        device->is_awaited &= !device->is_candidate;
        pick->candidates += device->is_candidate;
    }
    if (pick->candidates == 0) return pick->waiting = 1, OK;
    struct queue_order order = {.context = pick,
                                .rank = rank_of,
                                .owner_begin = owner_begin,
                                .wants_seq = is_unattempted,
                                .wants_need = may_fit_device,
                                .wants_host_need = may_fit_host};
    return queue_scan(scheduler->db, &order, consider, pick, err);
}

enum status next_job_find(struct device *device, json_t **job, struct error *err) {
    struct pick pick = {.scheduler = device->scheduler};
    enum status status = pick_make(&pick, device, err);
    *job = pick.job;
    return status;
}

static bool fits_a_node(void *pick, int64_t needs) {
    return needs <= ((struct pick *)pick)->largest_memory;
}

static bool count_down(void *left, json_t *job) {
    (void)job;
    return --*(int64_t *)left > 0;
}

enum status backlog_count(struct scheduler *scheduler, int64_t most, int64_t *count, struct error *err) {
    struct pick pick = {scheduler, .largest_memory =
                                       scheduler->node_memory ? largest_memory(scheduler, true) : INT64_MAX};
    int64_t left = most;
    struct queue_order order = {.context = &pick,
                                .rank = rank_of,
                                .owner_begin = owner_begin,
                                .wants_seq = is_unattempted,
                                .wants_need = fits_a_node,
                                .wants_host_need = may_fit_host};
    if (scheduler->has_backlog) TRY(queue_scan(scheduler->db, &order, count_down, &left, err));
    *count = most - left;
    return OK;
}

/* Until its worker reports, the attempt is taken to hold what it is known to need. */
static void memory_assign(struct attempt *attempt, struct sizes free) {
    struct device *device = attempt->device;
    attempt->held = needs_on(device, attempt->job.needs);
    for (enum memory_kind kind = 0; kind < MEMORIES; kind++) {
        attempt->allowance.of[kind] = claims_allowance(device, kind, attempt->job.seq);
        device->memories[kind]->free_bytes = MAX(0, free.of[kind] - attempt->held.of[kind]);
    }
    claims_drop(device->scheduler, attempt->job.id.text);
}

/* The queue is read under the mutex. So a job that is cancelled meanwhile is either not seen here, or is an
 * attempt by the time scheduler_withdraw looks. */
static enum status place_next(struct scheduler *scheduler, struct device **chosen, struct error *err) {
    *chosen = NULL;
    if (!scheduler->has_backlog || scheduler->draining || scheduler->stopping ||
        commits_are_behind(scheduler))
        return OK;
    struct pick pick = {.scheduler = scheduler};
    enum status status = pick_make(&pick, NULL, err);
    bool others_wait = pick.waiting > (pick.job != NULL);
    if (status == OK && !pick.job && others_wait && scheduler->has_newcomer) {
        pick = (struct pick){.scheduler = scheduler, .is_for_spare = true};
        status = pick_make(&pick, NULL, err);
        scheduler->has_newcomer = pick.job || pick.candidates == 0;
    }
    json_auto_t *job = pick.job;
    TRY(status);
    scheduler->has_backlog = others_wait;
    if (!job) return OK;
    struct device *device = pick.device;
    struct sizes free = {{device_free_bytes(device, MEMORY_DEVICE), device_free_bytes(device, MEMORY_HOST)}};
    struct attempt *attempt = attempt_begin(device, job);
    scheduler->has_backlog |= !attempt;
    if (!attempt) return fail_memory(err);
    memcpy(attempt->subject, pick.subject, sizeof pick.subject);
    memory_assign(attempt, free);
    *chosen = device;
    return OK;
}

void placer_wake(struct scheduler *scheduler) {
    if (scheduler->has_backlog) pthread_cond_signal(&scheduler->placing);
}

static bool placer_step(struct scheduler *scheduler) {
    LOCKED(&scheduler->mutex);
    struct device *device;
    struct error err;
    if (place_next(scheduler, &device, &err) != OK) {
        log_problem("%s", err.detail);
        clock_wait_until(&scheduler->stopped, &scheduler->mutex, clock_now() + RETRY_SECONDS);
    } else if (device)
        pthread_cond_signal(&device->wake);
    else if (!scheduler->stopping)
        pthread_cond_wait(&scheduler->placing, &scheduler->mutex);
    return !scheduler->stopping;
}

void *placer_run(void *scheduler) {
    while (placer_step(scheduler)) {
    }
    return NULL;
}

/* An idle daemon starts the job on the caller's thread, which is quicker than waking two others. */
void scheduler_wake(struct scheduler *scheduler) {
    LOCKED(&scheduler->mutex);
    scheduler->has_backlog = scheduler->has_newcomer = true;
    struct device *device = NULL;
    struct error unreported; /* the placer will try again */
    if (LIST_EMPTY(&scheduler->attempts) && place_next(scheduler, &device, &unreported) != OK) device = NULL;
    placer_wake(scheduler);
    if (!device) return;
    if (!device->allocation) dispatch(device);
    /* More may have come for it while it was being sent. */
    const struct attempt *attempt;
    TAILQ_FOREACH (attempt, &device->attempts, on_device)
        if (attempt->must_start || attempt->must_cancel || attempt->must_checkpoint)
            pthread_cond_signal(&device->wake);
    if (device->paused_until > 0) pthread_cond_signal(&device->wake);
}
