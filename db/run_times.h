/* How long unfinished jobs have run, so that a timeout counts all their attempts, also across restarts. */
#pragma once

#include "db/db.h"

/* SQL: the microseconds that the job of this row has run in all. */
#define JOB_RAN_US "(SELECT coalesce(sum(r.ran_us), 0) FROM run_times r WHERE r.job = seq)"

/* Of one attempt, which is known by its start. */
struct run_time {
    int64_t seq, started_at;
    double seconds; /* since then, so notes may be repeated, and may come in any order */
};

/* In one commit. Attempts that `have_ended` no longer count towards the time that their jobs were queued. */
MUST_USE enum status queue_note_run_times(struct db *db, const struct run_time *times, int count,
                                          bool have_ended, struct error *err);

/* At start-up, within a change: all attempts have ended. */
MUST_USE enum status run_times_end_all(struct sql *sql);
