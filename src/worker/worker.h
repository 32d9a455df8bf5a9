/* The process that serves one device. Its main thread reads the link; each slot is a thread with a stream,
 * and runs one job at a time. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "kernels/backend.h"
#include "src/base/ledger.h"
#include "src/kinds/task.h"

struct worker {
    const struct backend *backend;
    char device[128], model[256];
    int64_t host_memory, unpacked_max; /* per job */
    int64_t storage_quota;             /* per owner */
    double checkpoint_s, idle_s, hang_s, heartbeat_s;

    struct link link;
    pthread_mutex_t sending;

    struct sizes capacity; /* of the two budgets */
    struct ledger *ledger;
    int account;

    pthread_mutex_t mutex; /* guards what follows, and each slot's `busy` and sizes */
    struct sizes cached, cached_in_use;
    int64_t small_entries;
    TAILQ_HEAD(, cache_entry) cache; /* the least recently used first */
    pthread_cond_t cache_changed;
    json_t
        *subject_changes; /* each subject → the entries that it has gained, since the daemon was last told */
    struct stream *housekeeping; /* frees what the cache drops */
    struct error housekeeping_error;
    double idle_since;
    double healthy_at; /* when it last had no job that hung */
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
    struct sizes reserved;  /* by its two pools, apart from what it has handed to the cache */
    struct sizes shared;    /* of the cache entries that it holds */
    struct sizes promised;  /* what an earlier attempt found that it needs */
    struct sizes allowance; /* the most that the daemon lets it take now */
    struct sizes needs;     /* what its next attempt is to be promised */
    bool is_deferred;
    int held_count;
    struct cache_entry *held[64];
    double reported, checkpoint_began;
    _Atomic double checkpointed, checkpoint_seconds; /* of the last; before that, the job's start and 0 */
    atomic_bool checkpoint_is_wanted;
    double polled, unasked; /* when it was last seen to poll, and not to have been asked to stop */
    double timeout_s, deadline;
    bool is_reported; /* as hung */
    int files;        /* that its attempts have made */
};

/* Runs slot->order to its end, and lends the answer to `deliver`. */
void attempt_run(struct slot *slot, void (*deliver)(struct slot *slot, struct frame *end));

/* About the slot's attempt. Takes the body. */
struct frame frame_for(const struct slot *slot, enum frame_type type, json_t *body);

/* Exits if a job has hung, or the device has failed. */
void health_check(struct worker *worker);

/* Sends and releases a frame. A dead link is left for the main thread to notice. */
void worker_send(struct worker *worker, struct frame *frame);

/* The `grow` of a slot's two pools. ERR_DEFERRED if the memory is not free now. */
MUST_USE enum status budget_grow_device(struct pool *pool, double bytes);
MUST_USE enum status budget_grow_host(struct pool *pool, double bytes);
/* The first reservation on the device: what the kind planned. */
MUST_USE enum status budget_open(struct pool *pool, double planned);
/* "free", "cached_bytes", and any changes of "subjects" since the last call. */
json_t *budget_view(struct worker *worker);
/* Each attempt's id → what it holds. */
json_t *budget_holdings(struct worker *worker);

/* These three are called under the mutex. A new order is promised its "needs", or marked as deferred. */
void budget_promise(struct slot *slot);
void budget_release(struct slot *slot, enum memory_kind pooled);
/* For RAM it is that of all the machine's workers, who thereby learn this one's. */
struct balance budget_balance(const struct worker *worker, enum memory_kind memory);

/* The task's callbacks of these names. */
MUST_USE enum status cache_open(struct task *task, json_t *key, struct cached **cached);
MUST_USE enum status cache_publish(struct task *task, struct cached *cached);
MUST_USE enum status kernel_find(struct task *task, const char *source, void **kernel);
MUST_USE enum status output_append(struct task *task, const char *name, struct array rows);

/* Under the mutex. Ends the job's use of its entries, and drops those that it did not publish. */
void cache_let_go(struct slot *slot);
/* Under the mutex. Drops unused entries, oldest first, until the cache is within its own limits and the two
 * budgets, and any that was last used before `used_before`. */
void cache_evict(struct worker *worker, double used_before);

/* Adds the task's outputs to the frame: small ones inside it, large ones as synced files of the attempt. */
MUST_USE enum status outputs_save(struct slot *slot, struct frame *frame);

/* Runs the workers of a Slurm allocation, and returns the exit status. */
int agent_run(const char *ticket);
