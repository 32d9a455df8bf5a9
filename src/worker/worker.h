/* The process that serves one device. Its main thread reads the link; each slot is a thread with a stream,
 * and runs one job at a time. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "kernels/backend.h"
#include "src/kinds/task.h"

struct worker {
    const struct backend *backend;
    char device[128], model[256];
    int64_t host_memory, unpacked_max; /* per job */
    int64_t storage_quota;             /* per owner */
    double checkpoint_s, idle_s, hang_s, heartbeat_s;

    struct link link;
    pthread_mutex_t sending;

    pthread_mutex_t mutex;            /* guards what follows, and each slot's `busy` */
    int64_t memory, reserved, cached; /* on the device */
    int64_t cached_on_host, small_entries;
    TAILQ_HEAD(, cache_entry) cache; /* the least recently used first */
    pthread_cond_t cache_changed;
    json_t
        *subject_changes; /* each subject → the entries that it has gained, since the daemon was last told */
    struct stream *housekeeping; /* frees what the cache drops */
    struct error housekeeping_error;
    double idle_since;
    bool stopping;
    int slot_count;
    struct slot *slots;
};

struct slot {
    struct task task; /* first, so that its callbacks can find the slot */
    struct worker *worker;
    struct stream *stream;
    pthread_t thread;
    pthread_cond_t wake;
    bool busy;
    struct frame order;
    int64_t reserved; /* device bytes, apart from those that the cache holds */
    int64_t needs;    /* in all, once the job has been deferred */
    int held_count;
    struct cache_entry *held[64];
    double reported, checkpointed;
    double checkpoint_began, checkpoint_seconds; /* of the last */
    atomic_bool checkpoint_is_wanted;
    double polled, unasked; /* when it was last seen to poll, and not to have been asked to stop */
    double deadline;
    int files; /* that its attempts have made */
};

/* Runs slot->order to its end, and lends the answer to `deliver`. */
void attempt_run(struct slot *slot, void (*deliver)(struct slot *slot, struct frame *end));

/* Exits if a job has hung, or the device has failed. */
void health_check(struct worker *worker);

/* Sends and releases a frame. A dead link is left for the main thread to notice. */
void worker_send(struct worker *worker, struct frame *frame);

/* Sets more device memory aside for a pool whose owner is a slot. ERR_DEFERRED if it is not free now. */
MUST_USE enum status budget_reserve(struct pool *pool, double bytes);
/* The first reservation: what the kind planned, or what an earlier attempt found that it needs. */
MUST_USE enum status budget_open(struct pool *pool, double planned);
void budget_release(struct slot *slot);
/* "free_bytes", "cached_bytes", and any changes of "subjects" since the last call. */
json_t *budget_view(struct worker *worker);

/* The task's callbacks of these names. */
MUST_USE enum status cache_open(struct task *task, json_t *key, struct cached **cached);
MUST_USE enum status cache_publish(struct task *task, struct cached *cached);
MUST_USE enum status kernel_find(struct task *task, const char *source, void **kernel);
MUST_USE enum status output_append(struct task *task, const char *name, struct array rows);
/* Ends the job's use of its entries, and drops those that it did not publish. */
void cache_let_go(struct slot *slot);

/* Under the mutex. Eviction drops unused entries, oldest first, until the cache is within its limits and
 * `device_bytes_max`, and any that was last used before `used_before`. */
void cache_evict(struct worker *worker, int64_t device_bytes_max, double used_before);
int64_t cache_bytes_in_use(const struct worker *worker);
int64_t cache_bytes_held(const struct slot *slot);

/* Adds the task's outputs to the frame: small ones inside it, large ones as synced files of the attempt. */
MUST_USE enum status outputs_save(struct slot *slot, struct frame *frame);

/* Runs the workers of a Slurm allocation, and returns the exit status. */
int agent_run(const char *ticket);
