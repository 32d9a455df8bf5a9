/* One attempt at a job: what readers, solvers and kinds need from the worker. One thread per run,
 * except that any thread may set `cancelled` or call run_is_over. */
#pragma once

#include <stdatomic.h>

#include "src/base/arena.h"
#include "src/base/array.h"

enum run_stage { STAGE_LOAD, STAGE_SETUP, STAGE_SOLVE, STAGE_STORE, STAGE_COUNT };

struct run {
    struct error *err;
    struct arena *host, *device; /* released when the run ends */
    const struct backend *backend;
    struct stream *stream;

    atomic_bool cancelled;
    atomic_bool has_polled;    /* for whoever watches for a hang to clear */
    double started, timeout_s; /* a timeout of 0 means none */

    int64_t unpacked_max; /* bytes that a compressed file may hold */

    enum run_stage stage;
    double stage_started, stage_seconds[STAGE_COUNT];
};

/* Whether the run was cancelled or is out of time. Work that takes more than a few ms asks regularly. */
bool run_is_over(const struct run *run);
/* The same as a status: ERR_CANCELLED or ERR_TIMEOUT. */
MUST_USE enum status run_poll(struct run *run);

/* Work is done in chunks of about this long, between which a run polls. */
#define CHUNK_SECONDS 0.01
/* How many items the next chunk should have, after `count` took `seconds`. */
int64_t chunk_after(int64_t count, double seconds);

/* Time from now on counts towards `stage`. */
void run_enter(struct run *run, enum run_stage stage);
extern const char *const stage_names[STAGE_COUNT];
