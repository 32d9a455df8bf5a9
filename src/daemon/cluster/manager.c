/* Asks Slurm for workers while jobs wait, and ends allocations that are idle or lost. Any Slurm job under our
 * name that is not a live allocation is cancelled, which also covers those of an earlier daemon. */
#include "src/daemon/cluster/allocation.h"

#include <fcntl.h>
#include <gnutls/crypto.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/log.h"

#define TICK_SECONDS 0.2
#define BACKLOG_SECONDS 1.0 /* a shorter one is gone before Slurm would answer */
#define LISTING_SECONDS 10.0
#define LEAVING_SECONDS 1.0 /* for workers to go by themselves, so that Slurm records a completed job */
#define REJOIN_SECONDS 2.0
#define JOIN_SECONDS 300.0
#define FIRST_BACKOFF_SECONDS 2.0
#define BACKOFF_SECONDS_MAX 300.0
enum { LOG_TAIL_BYTES = 2000, ASKED_AT_ONCE_MAX = 16 };

struct manager {
    struct cluster *cluster;
    double backlog_since; /* 0 if there is none */
    double list_at, ask_at;
    int64_t lingering; /* Slurm jobs that are no live allocations */
};

enum status cluster_open(struct scheduler *scheduler, struct error *err) {
    struct cluster *cluster = scheduler->cluster = malloc(sizeof *cluster);
    if (!cluster) return fail_memory(err);
    *cluster =
        (struct cluster){scheduler, .listener = -1, .strangers = TAILQ_HEAD_INITIALIZER(cluster->strangers),
                         .files = json_object(), .files_changed = PTHREAD_COND_INITIALIZER};
    /* The same after a restart, and different for any other daemon. */
    char host[HOST_NAME_MAX + 1] = "", here[PATH_MAX], digits[SHA256_LENGTH + 1];
    unsigned char digest[SHA256_LENGTH / 2];
    if (gethostname(host, sizeof host - 1) != 0 || !getcwd(here, sizeof here) ||
        gnutls_hmac_fast(GNUTLS_MAC_SHA256, host, strlen(host), here, strlen(here), digest))
        return fail_errno(err, "cannot name this daemon");
    hex_encode(digest, sizeof digest, digits);
    snprintf(cluster->name, sizeof cluster->name, "gpusolve-%.12s", digits);
    snprintf(cluster->path, sizeof cluster->path, "%s/%s", scheduler->settings->slurm_shared_dir,
             cluster->name);
    TRY(slurm_options_check(scheduler->settings->slurm_options, err));
    TRY(shared_open(cluster, err));
    shared_tidy(cluster, true);
    TRY(gate_open(cluster, err));
    log_news("Slurm jobs are named %s, and reach us at %s", cluster->name, cluster->address);
    return OK;
}

bool cluster_is_failing(const struct cluster *cluster) {
    return cluster->failures > 0;
}

static void failure_note(struct manager *manager) {
    LOCKED(&manager->cluster->scheduler->mutex);
    int failures = MIN(manager->cluster->failures, 20);
    manager->cluster->failures = failures + 1;
    manager->ask_at = clock_now() + fmin(ldexp(FIRST_BACKOFF_SECONDS, failures), BACKOFF_SECONDS_MAX);
}

/* ---- Asking. */

static enum status ticket_write(const struct cluster *cluster, const struct allocation *allocation,
                                struct error *err) {
    const struct settings *settings = cluster->scheduler->settings;
    char path[PATH_MAX];
    json_auto_t *ticket = json_pack("{ss ss sI sf}", "address", cluster->address, "key", allocation->key,
                                    "workers", (json_int_t)settings->slurm_gpus, "hang_s", settings->hang_s);
    SCOPED(file_close)
    int file = open(shared_path(cluster, path, TICKETS_DIRECTORY "/%s", allocation->id.text),
                    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file >= 0 && json_dumpfd(ticket, file, 0) == 0 && fsync(file) == 0
               ? OK
               : fail_errno(err, "cannot write %s", path);
}

static enum status allocation_ask(struct cluster *cluster, struct error *err) {
    struct scheduler *scheduler = cluster->scheduler;
    unsigned char secret[LINK_KEY_LENGTH / 2];
    struct allocation *allocation =
        gnutls_rnd(GNUTLS_RND_KEY, secret, sizeof secret) ? NULL : malloc(sizeof *allocation);
    if (!allocation) return fail_memory(err);
    *allocation = (struct allocation){.id = id_new(), .needed_at = clock_now()};
    hex_encode(secret, sizeof secret, allocation->key);
    pthread_mutex_lock(&scheduler->mutex);
    LIST_INSERT_HEAD(&cluster->allocations, allocation, link);
    pthread_mutex_unlock(&scheduler->mutex);

    char slurm_id[SLURM_ID_MAX] = "";
    enum status status = shared_open(cluster, err);
    if (status == OK) status = ticket_write(cluster, allocation, err);
    if (status == OK) status = slurm_submit(cluster, allocation->id.text, slurm_id, err);
    if (status == OK) log_news("asked Slurm for workers: job %s", slurm_id);
    LOCKED(&scheduler->mutex);
    memcpy(allocation->slurm_id, slurm_id, sizeof slurm_id);
    allocation->is_over = status != OK;
    pthread_cond_broadcast(&scheduler->settled);
    return status;
}

/* Those that have yet to serve are counted on to take their share of the backlog. */
static enum status shortfall_count(struct manager *manager, int64_t *shortfall, struct error *err) {
    struct scheduler *scheduler = manager->cluster->scheduler;
    const struct settings *settings = scheduler->settings;
    LOCKED(&scheduler->mutex);
    int64_t room = settings->slurm_allocations_max - manager->lingering, coming = 0,
            jobs_each = settings->slurm_gpus * settings->slots, waiting = 0;
    struct allocation *allocation;
    LIST_FOREACH (allocation, &manager->cluster->allocations, link)
        room--, coming += !allocation->has_served && !allocation->is_over;
    const struct device *device;
    TAILQ_FOREACH (device, &scheduler->devices, in_list)
        if (device->allocation && !device->is_leaving && !device->running)
            room = 0; /* what waits cannot use that one */
    bool may_ask = room > 0 && manager->backlog_since > 0 &&
                   clock_now() >= fmax(manager->ask_at, manager->backlog_since + BACKLOG_SECONDS);
    /* After a failure, one at a time until one serves. */
    room = !may_ask ? 0 : manager->cluster->failures ? coming == 0 : MIN(room, ASKED_AT_ONCE_MAX);
    if (!scheduler->draining && !scheduler->unstored)
        TRY(backlog_count(scheduler, room ? (room + coming - 1) * jobs_each + 1 : 1, &waiting, err));
    manager->backlog_since = !waiting ? 0 : manager->backlog_since > 0 ? manager->backlog_since : clock_now();
    *shortfall = MIN(room, (waiting + jobs_each - 1) / jobs_each - coming);
    if (room) manager->ask_at = clock_now() + BACKLOG_SECONDS;
    return OK;
}

static void allocations_ask(struct manager *manager) {
    struct error err;
    int64_t shortfall = 0;
    enum status status = shortfall_count(manager, &shortfall, &err);
    for (; status == OK && shortfall > 0 && scheduler_pause(manager->cluster->scheduler, 0); shortfall--) {
        status = allocation_ask(manager->cluster, &err);
        manager->list_at = fmin(manager->list_at, clock_now() + LEAVING_SECONDS);
    }
    if (status != OK) log_problem("%s", err.detail), failure_note(manager);
}

/* ---- Ending. */

/* What the workers and Slurm wrote belongs in our own log. */
static void log_take_over(const struct cluster *cluster, const struct allocation *allocation) {
    char path[PATH_MAX], tail[LOG_TAIL_BYTES + 1] = "";
    SCOPED(file_close)
    int file = open(shared_path(cluster, path, TICKETS_DIRECTORY "/%s.log", allocation->id.text),
                    O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0 || pread(file, tail, LOG_TAIL_BYTES, MAX(0, lseek(file, 0, SEEK_END) - LOG_TAIL_BYTES)) < 0)
        return;
    for (char *rest = tail, *line; (line = strsep(&rest, "\n"));)
        if (*line) log_problem("Slurm job %s: %s", allocation->slurm_id, line);
    unlink(path);
}

static void allocation_review(struct manager *manager, struct allocation *allocation) {
    double now = clock_now();
    if (!allocation->has_served && manager->backlog_since > 0) allocation->needed_at = now;
    bool is_deserted = allocation->visitors == 0 &&
                       (allocation->visited_at > 0 ? now - allocation->visited_at > REJOIN_SECONDS
                                                   : allocation->running_since > 0 &&
                                                         now - allocation->running_since > JOIN_SECONDS);
    allocation->has_failed = is_deserted && !allocation->has_served;
    if (is_deserted || now - allocation->needed_at > manager->cluster->scheduler->settings->slurm_idle_s)
        allocation_end(manager->cluster, allocation);
}

/* Takes out one that is over, once its threads have gone. */
static struct allocation *ended_take(struct manager *manager) {
    struct scheduler *scheduler = manager->cluster->scheduler;
    LOCKED(&scheduler->mutex);
    struct device *device;
    TAILQ_FOREACH (device, &scheduler->devices, in_list) {
        if (device->allocation)
            device->allocation->needed_at = fmax(
                device->allocation->needed_at,
                TAILQ_EMPTY(&device->attempts) && device->paused_until == 0 ? device->used_at : clock_now());
        if (device->is_leaving && TAILQ_EMPTY(&device->attempts)) link_break(&device->link);
    }
    struct allocation *allocation;
    LIST_FOREACH (allocation, &manager->cluster->allocations, link)
        if (!allocation->is_over) allocation_review(manager, allocation);
    LIST_FOREACH (allocation, &manager->cluster->allocations, link)
        if (allocation->is_over && allocation->visitors == 0) break;
    if (allocation) LIST_REMOVE(allocation, link);
    return allocation;
}

static void allocations_retire(struct manager *manager) {
    char path[PATH_MAX];
    for (struct allocation *allocation; (allocation = ended_take(manager)); free(allocation)) {
        unlink(shared_path(manager->cluster, path, TICKETS_DIRECTORY "/%s", allocation->id.text));
        log_take_over(manager->cluster, allocation);
        if (allocation->has_failed)
            log_problem("Slurm job %s gave no worker; its node must see the shared directory and the "
                        "worker's program, and reach %s",
                        allocation->slurm_id, manager->cluster->address);
        else if (allocation->slurm_id[0])
            log_news("Slurm job %s is over", allocation->slurm_id);
        if (allocation->has_failed) failure_note(manager);
        manager->lingering++;
        manager->list_at = fmin(manager->list_at, clock_now() + LEAVING_SECONDS);
    }
}

/* Leaves in `states` the jobs that are no allocations. Returns whether there are allocations. */
static bool states_note(struct cluster *cluster, json_t *states) {
    LOCKED(&cluster->scheduler->mutex);
    struct allocation *allocation;
    LIST_FOREACH (allocation, &cluster->allocations, link) {
        const json_t *listed = json_object_get(states, allocation->slurm_id);
        const char *state = json_member_text(listed, "state"), *reason = json_member_text(listed, "reason");
        if (state && reason && strcmp(state, "PENDING") == 0 && strcmp(reason, "None") != 0 &&
            strcmp(reason, allocation->reason) != 0) {
            snprintf(allocation->reason, sizeof allocation->reason, "%s", reason);
            log_news("Slurm job %s is pending: %s", allocation->slurm_id, reason);
        }
        if (state && strcmp(state, "RUNNING") == 0 && allocation->running_since == 0)
            allocation->running_since = clock_now();
        if (!state && !allocation->is_over)
            allocation->has_failed = !allocation->has_served, allocation_end(cluster, allocation);
        json_object_del(states, allocation->slurm_id);
    }
    return !LIST_EMPTY(&cluster->allocations);
}

static void jobs_reconcile(struct manager *manager) {
    struct cluster *cluster = manager->cluster;
    struct error err;
    json_auto_t *states = NULL;
    enum status status = slurm_list(cluster, &states, &err);
    manager->list_at = clock_now() + LISTING_SECONDS;
    if (status != OK) {
        log_problem("%s", err.detail);
        return;
    }
    bool has_allocations = states_note(cluster, states);
    const char *id;
    json_t *state;
    manager->lingering = 0;
    json_object_foreach (states, id, state)
        if (strcmp(json_member_text(state, "state"), "COMPLETING") != 0 &&
            slurm_cancel(cluster, id, &err) != OK)
            log_problem("%s", err.detail), manager->lingering++;
    if (has_allocations || json_object_size(states)) return;
    manager->list_at = INFINITY;
    shared_tidy(cluster, true);
}

static void *manager_run(void *argument) {
    struct manager manager = {argument};
    do {
        if (clock_now() >= manager.list_at) jobs_reconcile(&manager);
        allocations_ask(&manager);
        allocations_retire(&manager);
        shared_tidy(manager.cluster, false);
    } while (scheduler_pause(manager.cluster->scheduler, TICK_SECONDS));
    struct error err;
    if (manager.list_at < (double)INFINITY && slurm_cancel(manager.cluster, NULL, &err) != OK)
        log_problem("%s", err.detail);
    return NULL;
}

void cluster_start(struct cluster *cluster) {
    thread_start(&cluster->manager, manager_run, cluster);
    thread_start(&cluster->gate, gate_run, cluster);
    cluster->has_threads = true;
}

static void visits_await(struct cluster *cluster) {
    struct scheduler *scheduler = cluster->scheduler;
    LOCKED(&scheduler->mutex);
    struct allocation *allocation;
    LIST_FOREACH (allocation, &cluster->allocations, link) allocation_end(cluster, allocation);
    while (cluster->visits > 0) pthread_cond_wait(&scheduler->settled, &scheduler->mutex);
}

void cluster_close(struct cluster *cluster) {
    if (cluster->has_threads) {
        pthread_join(cluster->gate, NULL);
        file_close(&cluster->listener);
        pthread_join(cluster->manager, NULL);
        visits_await(cluster);
        shared_tidy(cluster, true);
    }
    for (struct allocation *allocation = LIST_FIRST(&cluster->allocations), *next; allocation;
         allocation = next)
        next = LIST_NEXT(allocation, link), free(allocation);
    file_close(&cluster->listener);
    json_decref(cluster->files);
    free(cluster);
}
