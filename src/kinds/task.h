/* A job as its kind sees it inside the worker. */
#pragma once

#include "src/base/protocol.h"
#include "src/base/run.h"

enum { OUTPUT_NAME_MAX = 96 };

struct output {
    char name[OUTPUT_NAME_MAX];
    struct array array; /* row-major, on the host; with no data once a checkpoint has saved it */
    int file;           /* not 0 if it grows, and is in that file of the attempt */
    struct output *next;
};

struct task {
    struct run run;
    const struct frame *order; /* the FRAME_RUN */
    const json_t *request;     /* as given, without defaults */
    json_t *result;
    int64_t device_memory; /* that all jobs share */

    struct output *outputs;
    /* Adds rows to an output that lives on the disk, and is part of every checkpoint and of the end. */
    enum status (*append)(struct task *task, const char *name, struct array rows);

    /* Tells clients how far the job is, at most a few times a second. Takes the reference. */
    void (*report)(struct task *task, json_t *progress);
    /* Once this is true, set the outputs so far and call `checkpoint`, which saves and clears them.
     * A later attempt can read them back. */
    bool (*checkpoint_is_due)(struct task *task);
    void (*checkpoint)(struct task *task);

    /* Finds what is known by `key`, whose reference it takes, waiting if another job is building it. If there
     * is no such thing, gives an entry with no value. The entry is good until
     * the job ends. */
    enum status (*cache_open)(struct task *task, json_t *key, struct cached **cached);
    /* Shares an entry that this job has built. From now on it is only read. One with no value stays the
     * job's own, and others stop waiting for it. Open entries in one order (the operator first), or jobs
     * could wait for each other. */
    enum status (*cache_publish)(struct task *task, struct cached *cached);
    /* For a struct kernel_finder. */
    enum status (*kernel_find)(struct task *task, const char *source, void **kernel);
};

/* Adds or replaces an output. The memory must last as long as the run's host arena. */
MUST_USE enum status task_output(struct task *task, const char *name, struct array array);
/* Adds an empty one if there is none. */
MUST_USE enum status task_output_find(struct task *task, const char *name, struct output **output);

/* A kind that translates its request gets the params of the translation. */
struct runner {
    size_t state_size; /* zeroed, and passed to both calls */
    /* Reads the inputs on the host, and says how much device memory `run` will take at most. */
    enum status (*plan)(struct task *task, const void *params, void *state, double *device_bytes);
    /* Outputs that are set when it fails are kept as partial. */
    enum status (*run)(struct task *task, const void *params, void *state);
};
