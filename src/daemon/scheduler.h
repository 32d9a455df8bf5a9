/* Keeps a worker process alive for each device, and feeds it from the queue in the database. What it holds in
 * memory is only what would be untrue after a crash: who runs now, and how far they are. Thread-safe. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "db/db.h"
#include "src/daemon/settings.h"
#include "src/kinds/kind.h"

struct scheduler;

/* Returns once this machine's devices have been tried. Call scheduler_close whatever the result. */
MUST_USE enum status scheduler_open(struct db *db, const struct settings *settings,
                                    const char *worker_program, struct scheduler **scheduler,
                                    struct error *err);
/* Starts no more jobs, and gives those that run a few seconds to save a checkpoint. */
void scheduler_drain(struct scheduler *scheduler);
/* Ends the workers, leaving their jobs queued, and releases everybody who waits. */
void scheduler_stop(struct scheduler *scheduler);
void scheduler_close(struct scheduler *scheduler);

/* After jobs have been added to the queue. */
void scheduler_wake(struct scheduler *scheduler);
/* After any jobs may have ended, or become free to start. */
void scheduler_review(struct scheduler *scheduler);

/* After a job or a batch has been cancelled or deleted: stops its attempts, and waits a moment for their
 * partial outputs.
 */
void scheduler_withdraw(struct scheduler *scheduler, const char *id);

/* Asks a running job for a checkpoint, and waits a few seconds for it. */
void scheduler_refresh(struct scheduler *scheduler, const char *job);

/* Each running job's id → its "device", "started_at" and "progress". Ask before reading the database: a job
 * that ends in between then shows as finished, not as queued. An `id` keeps it to one job or batch. */
json_t *scheduler_running(struct scheduler *scheduler, const char *id);

/* A list with each device's "name", "model", "ready", "memory_bytes", "free_bytes", "cached_bytes", "slots",
 * "running" and "worker_deaths". */
json_t *scheduler_devices(struct scheduler *scheduler);

enum { RUN_SUCCEEDED, RUN_FAILED, RUN_CANCELLED, RUN_ENDS, RUN_BUCKETS = 9 };
extern const char *const run_end_names[RUN_ENDS];

/* Since the daemon started. A run is in the first bucket whose limit holds it; the last has none. */
struct run_counts {
    int64_t ends[RUN_ENDS], buckets[RUN_BUCKETS];
    double seconds;
};
double run_bucket_seconds(int bucket);
void scheduler_counts(struct scheduler *scheduler, struct run_counts counts[KIND_COUNT]);

/* To wait without missing anything: begin the watch, then read the state, then await. */
struct watch {
    const char *topic;     /* a job's or a batch's id */
    bool follows_progress; /* otherwise only the end is news */
    struct scheduler *scheduler;
    LIST_ENTRY(watch) link;
    pthread_cond_t wake;
    bool has_news;
};

enum watch_result { WATCH_NEWS, WATCH_QUIET, WATCH_STOPPING };

void watch_begin(struct scheduler *scheduler, struct watch *watch);
enum watch_result watch_await(struct watch *watch, double deadline);
void watch_end(struct watch *watch);
