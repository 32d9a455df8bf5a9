/* Jobs as the scheduler sees them. The table of jobs is the queue: a job is in it until its end is committed.
 */
#pragma once

#include "db/ending.h"
#include "db/files.h"
#include "db/run_times.h"
#include "db/usage.h"
#include "src/base/protocol.h"

/* Lends the jobs that can start: "seq", "id", "owner", "kind", "batch", "priority", "needs_bytes",
 * "host_needs_bytes", "deaths", "strikes". Owners come by rising rank, and each one's jobs in the order in
 * which they should start. */
struct queue_order {
    void *context;
    int64_t (*rank)(void *context, const char *owner);
    void (*owner_begin)(void *context);
    bool (*wants_seq)(void *context, int64_t seq);
    bool (*wants_need)(void *context, int64_t bytes), (*wants_host_need)(void *context, int64_t bytes);
};
MUST_USE enum status queue_scan(struct db *db, const struct queue_order *order, row_visitor *visit,
                                void *context, struct error *err);

/* A row with the job's "request", or NULL. */
MUST_USE enum status queue_request(struct db *db, int64_t seq, json_t **row, struct error *err);

/* Fills the body and payload of a FRAME_RUN. ERR_NOT_FOUND if the job has ended or is gone. One whose
 * stored input is damaged fails now, and one whose checkpoint is damaged starts over. */
MUST_USE enum status queue_load(struct db *db, int64_t seq, struct frame *order, struct error *err);

struct attempt_record {
    int64_t seq, started_at;
    const char *device;
    const json_t *progress;
    const struct quotas *quotas;
};

/* Commits a FRAME_CHECKPOINT or a FRAME_END. A job that was cancelled meanwhile stays cancelled, and gets the
 * outputs. Outputs past the owner's quota are dropped, and an end then gains that error. */
MUST_USE enum status queue_commit(struct db *db, const struct attempt_record *attempt,
                                  const struct frame *frame, bool *frees_others, struct error *err);

/* Of a job that has been deferred. */
MUST_USE enum status queue_note_needs(struct db *db, int64_t seq, struct sizes needs, struct error *err);

/* Counts the death of a worker that was running the job. At STRIKES_MAX the job fails with `error`. */
enum { STRIKES_MAX = 10 };
MUST_USE enum status queue_note_crash(struct db *db, int64_t seq, int64_t strikes, const json_t *error,
                                      bool *has_failed, struct error *err);
