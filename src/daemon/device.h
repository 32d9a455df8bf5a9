/* What the scheduler's files share. One mutex guards all of it. Each device has two threads: the dispatcher,
 * which writes to the link, and the supervisor, which alone reads it and which replaces the worker when it
 * dies. */
#pragma once

#include <sys/types.h>

#include "src/base/protocol.h"
#include "src/daemon/scheduler.h"

struct attempt {
    LIST_ENTRY(attempt) link;
    struct device *device;
    int64_t seq, started_at;
    struct id job, batch, id; /* no batch is an empty id */
    char owner[OWNER_MAX + 1];
    int kind;
    json_t *progress;
    int64_t deaths_ever,
        deaths;      /* of workers that were running its job; the latter since it was last cleared */
    double saved_at; /* its last checkpoint, or its start */
    bool ended; /* it holds no slot, but keeps its job from starting again until the outcome is committed */
    bool withdrawn, must_cancel; /* the latter until the worker has been told */
    bool must_checkpoint;        /* likewise */
    int64_t checkpoints;         /* committed */
    int64_t checkpoints_before;
    double saved_by; /* not 0 once it has been asked to save before it is stopped */
    bool gives_way;  /* it is cancelled only to run again later */
    bool is_void;    /* and so it has ended */
    struct frame outcome;
    int end;         /* a RUN_ value once its job's end is committed, and -1 before */
    bool is_settled; /* its job has ended, and no other waited for that */
};

/* Of the job that has waited longest for a device's memory. */
struct memory_claim {
    int64_t seq, bytes; /* 0 if none waits */
};

struct device {
    struct scheduler *scheduler;
    int index; /* -1 for the CPU */
    char name[32], model[256];
    int64_t memory_bytes, free_bytes, cached_bytes;
    int siblings;
    int64_t deaths;
    struct memory_claim claim;
    bool is_awaited; /* by a suspect that must have it alone */

    pid_t pid;
    int link;
    bool ready;
    bool sending; /* a thread is writing to the link without the mutex */
    pthread_cond_t wake;
    bool has_threads;
    pthread_t dispatcher, supervisor;
};

enum { DEVICES_MAX = 64 };

struct scheduler {
    struct db *db;
    const struct settings *settings;
    const char *worker_program;

    pthread_mutex_t mutex;
    pthread_cond_t settled; /* an attempt is gone or has a new checkpoint, or a send is over */
    bool draining, stopping;
    int unstored;     /* outcomes that wait for room on the disk; no job starts meanwhile */
    bool has_backlog; /* a job may be waiting to start; otherwise dispatchers are left asleep */
    bool has_janitor;
    pthread_t janitor;
    pthread_cond_t stopped;
    LIST_HEAD(, attempt) attempts;
    LIST_HEAD(, watch) watches;
    int64_t turns;
    json_t *last_turns; /* each owner → when it last had a job started */
    json_t *suspects;   /* each one's id → its "deaths", and the "seconds" after which it is cleared */
    struct run_counts counts[KIND_COUNT];
    int device_count;
    struct device devices[DEVICES_MAX];
};

/* Starts the worker and waits for its greeting. Not under the mutex. */
MUST_USE enum status worker_start(struct device *device, struct error *err);
/* Closes the link and waits for the process. Returns its wait status. */
int worker_reap(struct device *device);

void *dispatcher_run(void *device);
void *supervisor_run(void *device);

/* Returns false, at once, if the daemon is stopping. */
bool scheduler_pause(struct scheduler *scheduler, double seconds);

/* These are called under the mutex. */
void devices_wake(struct scheduler *scheduler);
void watches_tell(struct scheduler *scheduler, const char *topic, bool ended);
int device_running(const struct device *device);
double attempt_age(const struct attempt *attempt); /* in seconds */
void attempt_drop(struct attempt *attempt);
/* The job that the device would start if it had a free slot, or NULL. */
MUST_USE enum status next_job_find(const struct device *device, json_t **job, struct error *err);

void attempt_ask_to_save(struct attempt *attempt, double seconds);
bool attempt_is_saving(const struct attempt *attempt);
/* For queue_scan. */
int64_t share_rank(void *scheduler, const char *owner);
void share_note_start(struct scheduler *scheduler, const char *owner);
/* A few times a second. */
MUST_USE enum status share_enforce(struct scheduler *scheduler, struct error *err);

enum { DEATHS_OF_A_SUSPECT = 1, DEATHS_TO_RUN_ALONE = 2 };
void suspect_add(const struct attempt *attempt);
void suspect_clear(struct attempt *attempt);
/* Of a row of the queue; 0 unless it is a suspect. */
int64_t suspect_deaths(const struct scheduler *scheduler, const json_t *job);
int64_t most_deaths_running(const struct device *device);
/* A few times a second. */
void suspects_review(struct scheduler *scheduler);
