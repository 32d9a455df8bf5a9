/* What the cluster's files share. The scheduler's mutex guards it. The manager is the thread that talks to
 * Slurm, and the gate lets workers in. */
#pragma once

#include <limits.h>

#include "src/daemon/cluster/cluster.h"

enum { SLURM_ID_MAX = 32 };

/* One Slurm job. */
struct allocation {
    LIST_ENTRY(allocation) link;
    struct id id; /* names its ticket and its key */
    char key[LINK_KEY_LENGTH + 1], slurm_id[SLURM_ID_MAX];
    struct memory_state host; /* its node's RAM */
    int visitors;             /* threads that serve its workers */
    double running_since;     /* as Slurm has it; 0 before */
    double visited_at;        /* when it last had a visitor; 0 before */
    double needed_at;         /* when it last had a job, or while it is pending, there was a backlog */
    int greetings;            /* that have ended, well or not */
    char reason[64];          /* why it is pending, as last logged */
    bool has_served;          /* a worker of it has been ready */
    bool is_over;             /* its key no longer counts, and it is cancelled if it stays */
    bool has_failed;          /* it ended before it served, and not by our wish */
};

struct cluster {
    struct scheduler *scheduler;
    char name[32];     /* of its Slurm jobs, and of its directory */
    char path[2100];   /* of that directory */
    char address[300]; /* at which nodes reach the gate */
    int listener;
    bool has_threads;
    pthread_t manager, gate;
    LIST_HEAD(, allocation) allocations;
    TAILQ_HEAD(, visit) strangers; /* who have yet to prove themselves; the oldest first */
    int visits, stranger_count;
    int failures;  /* in a row */
    json_t *files; /* each one's path → its "users", when it was last "used_at", whether it "is_whole", and
                      "is_busy" while it is made or removed */
    pthread_cond_t files_changed;
};

/* ---- slurm.c. Not under the mutex. */

MUST_USE enum status slurm_options_check(const char *options, struct error *err);

MUST_USE enum status slurm_submit(const struct cluster *cluster, const char *ticket,
                                  char slurm_id[SLURM_ID_MAX], struct error *err);
/* Each of our unfinished jobs' ids → its "state" and "reason". */
MUST_USE enum status slurm_list(const struct cluster *cluster, json_t **states, struct error *err);
/* One job, or with NULL all of ours. */
MUST_USE enum status slurm_cancel(const struct cluster *cluster, const char *slurm_id, struct error *err);

/* ---- gate.c */

MUST_USE enum status gate_open(struct cluster *cluster, struct error *err);
void *gate_run(void *cluster);
/* Under the mutex. */
void allocation_end(struct cluster *cluster, struct allocation *allocation);

/* ---- shared.c. Not under the mutex. */

MUST_USE enum status shared_open(struct cluster *cluster, struct error *err);
const char *shared_path(const struct cluster *cluster, char path[PATH_MAX], const char *format, ...)
    PRINTF_LIKE(3);
/* Removes copies that have gone unused. With no allocation left, `wholly` removes all that they left behind.
 */
void shared_tidy(struct cluster *cluster, bool wholly);
