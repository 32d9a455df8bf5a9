#include "db/upkeep.h"

#include <stdlib.h>

#include "db/batches.h"
#include "db/ending.h"
#include "db/expiry.h"
#include "db/room.h"
#include "src/base/clock.h"
#include "src/base/lock.h"
#include "src/base/log.h"

#define PAUSE_SECONDS 0.25

struct upkeep {
    struct db *db;
    struct upkeep_settings settings;
    struct expiry expiry;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    bool is_stopping;
};

/* Work that finds no room is tried again, and users are told of a full disk by other means. */
static void failure_log(enum status status, const struct error *err) {
    if (status != OK && status != ERR_DISK_FULL && status != ERR_UNAVAILABLE) log_problem("%s", err->detail);
}

/* A little of each task, so that none holds up the others. Returns whether more is waiting. */
static bool round_run(struct upkeep *upkeep) {
    struct db *db = upkeep->db;
    struct error err;
    bool has_more = false;
    failure_log(dependents_advance(db, NULL, &has_more, &err), &err);
    failure_log(batch_changes_advance(db, &has_more, &err), &err);
    if (db_news_take(db)) upkeep->settings.on_queue_change(upkeep->settings.context);
    failure_log(expiry_advance(db, &upkeep->expiry, &has_more, &err), &err);
    return room_reclaim_some(db) || has_more;
}

static bool pause_take(struct upkeep *upkeep, double seconds) {
    LOCKED(&upkeep->mutex);
    double until = clock_now() + seconds;
    while (!upkeep->is_stopping && clock_wait_until(&upkeep->wake, &upkeep->mutex, until)) {
    }
    return !upkeep->is_stopping;
}

static void *upkeep_run(void *upkeep) {
    while (pause_take(upkeep, round_run(upkeep) ? 0 : PAUSE_SECONDS)) {
    }
    return NULL;
}

enum status upkeep_start(struct db *db, struct upkeep_settings settings, struct upkeep **started,
                         struct error *err) {
    struct upkeep *upkeep = malloc(sizeof *upkeep);
    if (!upkeep) return fail_memory(err);
    *upkeep = (struct upkeep){.db = db,
                              .settings = settings,
                              .expiry = {.retention_s = settings.retention_s},
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .wake = PTHREAD_COND_INITIALIZER};
    if (pthread_create(&upkeep->thread, NULL, upkeep_run, upkeep) != 0) {
        free(upkeep);
        return fail_memory(err);
    }
    *started = upkeep;
    return OK;
}

static void stop_ask(struct upkeep *upkeep) {
    LOCKED(&upkeep->mutex);
    upkeep->is_stopping = true;
    pthread_cond_signal(&upkeep->wake);
}

void upkeep_stop(struct upkeep **upkeep) {
    if (!*upkeep) return;
    stop_ask(*upkeep);
    pthread_join((*upkeep)->thread, NULL);
    free(*upkeep);
    *upkeep = NULL;
}
