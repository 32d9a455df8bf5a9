/* What the scheduler's files share. One mutex guards all of it. The placer gives queued jobs to devices. Each
 * device has two threads: the dispatcher, which writes to the link, and the supervisor, which alone reads it.
 */
#pragma once

#include <sys/types.h>

#include "src/base/ledger.h"
#include "src/base/protocol.h"
#include "src/daemon/scheduler.h"

enum { SUBJECT_LENGTH = 16, DEVICE_NAME_MAX = 128 };

/* A job that is younger may well end by itself, so it is not asked to give way. */
#define YOUNG_SECONDS 1.0
/* What a job that gives way has for a checkpoint. */
#define YIELD_SAVING_SECONDS 2.0

/* A job as the queue has it. */
struct queued {
    int64_t seq, priority;
    struct id id, batch; /* no batch is an empty id */
    char owner[OWNER_MAX + 1];
    struct sizes needs; /* as far as an earlier attempt has found */
};

struct attempt {
    LIST_ENTRY(attempt) link, in_bucket;
    TAILQ_ENTRY(attempt) on_device;
    STAILQ_ENTRY(attempt) to_commit;
    struct device *device;
    struct queued job;
    struct id id;
    int64_t started_at;
    char subject[SUBJECT_LENGTH + 1]; /* stands for its matrix; empty unless there may be several devices */
    int kind;
    struct sizes allowance, held; /* the most memory that it may take, and what it has */
    double timeout_s, ran_before; /* from its order; the latter is of its job's earlier attempts */
    double recorded_age;          /* as the database has it */
    json_t *progress;
    json_t *shared_files;    /* that it holds in a cluster's directory */
    bool has_shared_outputs; /* or may have */
    int64_t deaths_ever,
        deaths;      /* of workers that were running its job; the latter since it was last cleared */
    double saved_at; /* its last checkpoint, or its start */
    bool ended; /* it holds no slot, but keeps its job from starting again until the outcome is committed */
    bool withdrawn;
    bool has_resumed;                              /* from a checkpoint */
    bool has_hung;                                 /* as its worker says */
    bool must_start, must_cancel, must_checkpoint; /* until the worker has been told */
    int64_t checkpoints;                           /* committed */
    int64_t checkpoints_before;
    double saved_by; /* not 0 once it has been asked to save before it is stopped */
    bool gives_way;  /* it is cancelled only to run again later */
    bool is_void;    /* and so it has ended */
    bool is_evicted; /* by the end of its allocation */
    struct frame outcome;
    int64_t outcome_bytes; /* its part of the scheduler's */
    int end;               /* a RUN_ value once its job's end is committed, and -1 before */
    bool is_settled;       /* its job has ended, and no other waited for that */
};

/* A device's own memory, or the RAM of a machine, which all its devices share. */
struct memory_state {
    int64_t bytes, free_bytes;
    int64_t held_for, held_bytes; /* the seq of a job that waits for it, or 0, and what that needs */
};

struct device {
    TAILQ_ENTRY(device) in_list;
    struct scheduler *scheduler;
    struct allocation *allocation; /* NULL on this machine */
    bool is_cpu;
    int index, sharers; /* the latter are workers on the same hardware, this one included */
    bool is_crowded;    /* a worker was told "out of memory" at its start, so later ones ask for few hardware
                           queues */
    char name[DEVICE_NAME_MAX], model[256];
    int account; /* in its machine's ledger */
    struct memory_state memory, *memories[MEMORIES];
    int64_t cached_bytes;
    json_t *subjects; /* each one that its cache holds → the number of entries */
    int siblings;     /* GPUs that its worker saw; -1 if that never answered */
    int64_t deaths;

    TAILQ_HEAD(, attempt) attempts; /* the oldest first */
    int running;                    /* of those, the ones that have not ended */
    bool is_awaited;                /* by a suspect that must have it alone */
    bool is_leaving;                /* its allocation is about to end */
    bool is_candidate;              /* for the job that is being placed */
    double paused_until;            /* 0 unless it is to get no jobs for a while */
    double used_at;                 /* when it last had one */

    pid_t pid;
    struct link link;
    bool ready, is_gone;
    bool sending; /* a thread is writing to the link without the mutex */
    pthread_cond_t wake;
    pthread_t dispatcher, supervisor;
};

enum { ATTEMPT_BUCKETS = 4096 };

struct scheduler {
    struct db *db;
    const struct settings *settings;
    const char *worker_program;
    struct cluster *cluster;

    pthread_mutex_t mutex;
    pthread_cond_t settled; /* an attempt or a device is gone, there is a new checkpoint, or a send is over */
    pthread_cond_t placing, stopped;
    bool draining, stopping;
    double stop_by; /* once it drains or stops: when it waits for no other process any more */
    STAILQ_HEAD(, attempt) outcomes; /* that wait for a committer */
    int committers;
    int64_t outcome_bytes; /* of those, and of the ones that are being committed */
    int unstored;          /* outcomes that wait for room on the disk; no job starts meanwhile */
    bool has_backlog;      /* a job may be waiting to start; otherwise the placer is left asleep */
    bool has_newcomer;     /* and it may be of a user who runs none */
    bool has_threads;
    pthread_t placer, janitor;
    TAILQ_HEAD(device_list, device) devices; /* this machine's first */
    int64_t node_memory;                     /* of the last device that a cluster gave */
    struct memory_state host;                /* this machine's RAM */
    int ledger_file;
    struct ledger *ledger;
    TAILQ_HEAD(, claim) claims; /* the oldest first */
    LIST_HEAD(, attempt) attempts, by_seq[ATTEMPT_BUCKETS];
    LIST_HEAD(, watch) watches;
    int64_t turns;
    json_t *last_turns; /* each owner → when it last had a job started */
    json_t *owners_running;
    json_t *ailments; /* each device's name → its deaths since a job last succeeded there */
    json_t *suspects; /* each one's id → its "deaths", the "device", and the "seconds" after which it is
                         cleared */
    struct run_counts counts[KIND_COUNT];
};

/* How a worker ended. */
struct death {
    int wait_status;
    bool has_hung;
    bool is_lost; /* with its node or its allocation, which no job is to blame for */
};

/* ---- Not under the mutex. */

/* Starts a worker for each device of this machine that the settings name. */
MUST_USE enum status local_devices_open(struct scheduler *scheduler, struct error *err);
void *local_supervisor_run(void *device);
/* Closes the link and waits for the process. Returns its wait status. */
int local_worker_reap(struct device *device);

struct device *device_add(struct scheduler *scheduler, struct device facts); /* NULL if out of memory */
/* Waits until its attempts are gone. */
void device_remove(struct device *device);
/* Tells its worker the settings, and makes the device ready. */
MUST_USE enum status device_greet(struct device *device, struct error *err);
void device_disconnect(struct device *device);

/* Reads what the worker sends, until it is gone. */
struct death worker_follow(struct device *device);

/* Takes the frame, a FRAME_END or a FRAME_DEFERRED, and sees to it that the attempt is finished. */
void outcome_submit(struct attempt *attempt, struct frame *frame);
void checkpoint_commit(struct attempt *attempt, const struct frame *frame);
/* Removes its files, and drops it. */
void attempt_finish(struct attempt *attempt);
int end_of(const struct frame *frame); /* a RUN_ value */
/* For an attempt that its allocation's end has stopped. */
MUST_USE enum status eviction_note(struct attempt *attempt, struct error *err);
/* For a fault that is likely the cluster's. The job runs again, but after a few it fails with `error`. */
MUST_USE enum status attempt_set_back(struct attempt *attempt, const json_t *error, struct error *err);
/* Queues its jobs again, or fails one that is to blame. */
void death_settle(struct device *device, struct death death);

/* Of an attempt that is over, and whose job is to run again. */
MUST_USE enum status run_time_close(const struct attempt *attempt, struct error *err);
/* Of the running attempts: a few times a second, and a last time when the daemon stops. */
MUST_USE enum status run_times_record(struct scheduler *scheduler, bool is_last, struct error *err);

void *placer_run(void *scheduler);
void *dispatcher_run(void *device);

/* The daemon exits if it cannot. */
void thread_start(pthread_t *thread, void *(*work)(void *), void *argument);
bool thread_detach(void *(*work)(void *), void *argument);

/* Returns false, at once, if the daemon is stopping. */
bool scheduler_pause(struct scheduler *scheduler, double seconds);
/* Whether the daemon is stopping, and may wait for no other process any more. */
bool scheduler_is_out_of_time(void *scheduler);

/* ---- Under the mutex. */

void placer_wake(struct scheduler *scheduler);
void watches_tell(struct scheduler *scheduler, const char *topic, bool ended);

/* Whether so many outcomes are being committed that no job should start. */
bool commits_are_behind(const struct scheduler *scheduler);

struct queued queued_from_row(const json_t *row);
bool queued_is_of(const struct queued *job, const char *job_or_batch);

/* For a row of the queue. NULL if out of memory. */
struct attempt *attempt_begin(struct device *device, const json_t *job);
void attempt_end(struct attempt *attempt);
void attempt_drop(struct attempt *attempt);
double attempt_age(const struct attempt *attempt); /* in seconds */
bool seq_is_unattempted(const struct scheduler *scheduler, int64_t seq);

/* What a job may count on: the largest device, and the largest that a new allocation may bring. */
int64_t largest_memory(const struct scheduler *scheduler, bool only_nodes);
int64_t device_free_bytes(const struct device *device, enum memory_kind kind);
/* A need for more RAM than the device's machine has was guessed on another, and the job may get by. */
struct sizes needs_on(const struct device *device, struct sizes needs);
bool device_takes_jobs(const struct device *device);
/* Whether another device that has this much memory takes jobs. */
bool device_has_peer(const struct device *device, int64_t bytes);

/* Sends at most one frame, giving up the mutex meanwhile. Returns whether there was one. */
bool dispatch(struct device *device);
/* The job that the device would start if it had a free slot, or NULL. Jobs ahead of it may make claims. */
MUST_USE enum status next_job_find(struct device *device, json_t **job, struct error *err);
/* Jobs that could start on a new node, counted up to `most`. */
MUST_USE enum status backlog_count(struct scheduler *scheduler, int64_t most, int64_t *count,
                                   struct error *err);

/* For an owner's first job that waits for memory. It takes the place of that owner's earlier claim. */
void claim_make(struct scheduler *scheduler, const struct queued *job);
/* Of a job or a batch, or with NULL all. */
void claims_drop(struct scheduler *scheduler, const char *id);
/* A few times a second. */
void claims_review(struct scheduler *scheduler);
/* The most that the job with this seq may take, if it starts now. */
int64_t claims_allowance(const struct device *device, enum memory_kind kind, int64_t seq);

void attempt_ask_to_save(struct attempt *attempt, double seconds);
bool attempt_is_saving(const struct attempt *attempt);
/* From the request to save until it has stopped, or should long have. */
bool attempt_is_giving_way(const struct attempt *attempt);
int64_t owner_running(const struct scheduler *scheduler, const char *owner);
/* Whether a user who runs no job may start one there although its slots are full. */
bool device_has_spare_slot(const struct device *device);
/* The lower goes first. */
int64_t share_rank(const struct scheduler *scheduler, const char *owner);
void share_note_start(struct scheduler *scheduler, const char *owner);
void share_note_end(struct scheduler *scheduler, const char *owner);
/* A few times a second. */
MUST_USE enum status share_enforce(struct scheduler *scheduler, struct error *err);

enum { DEATHS_OF_A_SUSPECT = 1, DEATHS_TO_RUN_ALONE = 2 };
void suspect_add(const struct attempt *attempt);
void suspect_clear(struct attempt *attempt);
/* Of a row of the queue; 0 unless it is a suspect. */
int64_t suspect_deaths(const struct scheduler *scheduler, const json_t *job);
bool suspect_died_on(const struct device *device, const json_t *job);
bool suspect_must_avoid(const struct device *device, const json_t *job);
int64_t most_deaths_running(const struct device *device);
/* A few times a second. */
void suspects_review(struct scheduler *scheduler);
