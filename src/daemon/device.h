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
    json_t *progress;
    int64_t deaths; /* of workers that were running its job */
    bool ended; /* it holds no slot, but keeps its job from starting again until the outcome is committed */
    bool withdrawn, must_cancel; /* the latter until the worker has been told */
    bool must_checkpoint;        /* likewise */
    int64_t checkpoints;         /* committed */
    struct frame outcome;
    bool is_settled; /* its job has ended, and no other waited for that */
};

struct device {
    struct scheduler *scheduler;
    int index; /* -1 for the CPU */
    char name[32], model[256];
    int64_t memory_bytes, free_bytes, cached_bytes;
    int siblings;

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
    bool stopping;
    bool has_backlog; /* a job may be waiting to start; otherwise dispatchers are left asleep */
    bool has_janitor;
    pthread_t janitor;
    pthread_cond_t stopped;
    LIST_HEAD(, attempt) attempts;
    LIST_HEAD(, watch) watches;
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
void attempt_drop(struct attempt *attempt);
