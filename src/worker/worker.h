/* The process that serves one device. Its main thread reads the link; each slot is a thread with a stream,
 * and runs one job at a time. */
#pragma once

#include <pthread.h>

#include "kernels/backend.h"
#include "src/kinds/task.h"

struct worker {
    const struct backend *backend;
    char device[32];
    int64_t host_memory; /* per job */
    double checkpoint_s, idle_s;

    int link;
    pthread_mutex_t sending;

    pthread_mutex_t mutex; /* guards what follows, and each slot's `busy` */
    int64_t memory, reserved;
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
    int64_t reserved;
    double reported, checkpointed;
    int saves;
};

/* Runs slot->order to its end, and fills `end` with the answer. */
void attempt_run(struct slot *slot, struct frame *end);

/* Sends and releases a frame. A dead link is left for the main thread to notice. */
void worker_send(struct worker *worker, struct frame *frame);

/* Sets device memory aside for the slot's job. ERR_DEFERRED if it is not free now, or is above `allowance`.
 */
MUST_USE enum status budget_reserve(struct slot *slot, double bytes, int64_t allowance);
void budget_release(struct slot *slot);
int64_t budget_free_bytes(struct worker *worker);

/* Adds the task's outputs to the frame: small ones inside it, large ones as synced files of the attempt. */
MUST_USE enum status outputs_save(struct slot *slot, struct frame *frame);
