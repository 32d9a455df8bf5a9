/* Records how long jobs have run, so that timeout_s counts all of a job's attempts, also across a crash. */
#include "src/daemon/device.h"

#include <math.h>
#include <stdlib.h>

#include "db/run_times.h"
#include "src/base/file.h"
#include "src/base/lock.h"

/* A crash forgets at most this much of a run, or this share of its timeout. */
#define UNRECORDED_SECONDS 1.0
#define UNRECORDED_SHARE 0.01

static struct run_time run_time_of(const struct attempt *attempt) {
    return (struct run_time){
        .seq = attempt->job.seq, .started_at = attempt->started_at, .seconds = attempt_age(attempt)};
}

enum status run_time_close(const struct attempt *attempt, struct error *err) {
    struct run_time time = run_time_of(attempt);
    return queue_note_run_times(attempt->device->scheduler->db, &time, 1, true, err);
}

static bool is_overdue(const struct attempt *attempt) {
    return attempt_age(attempt) - attempt->recorded_age >=
           fmax(UNRECORDED_SECONDS, UNRECORDED_SHARE * attempt->timeout_s);
}

static bool is_timed(const struct attempt *attempt) {
    return attempt->timeout_s > 0 && !attempt->ended;
}

/* Once one is overdue, all share the commit. */
static struct run_time *run_times_take(struct scheduler *scheduler, bool is_last, int *count) {
    LOCKED(&scheduler->mutex);
    bool is_due = is_last;
    size_t room = 1;
    struct attempt *attempt;
    LIST_FOREACH (attempt, &scheduler->attempts, link) {
        is_due |= is_timed(attempt) && is_overdue(attempt);
        room++;
    }
    struct run_time *times = is_due ? calloc(room, sizeof *times) : NULL;
    LIST_FOREACH (attempt, &scheduler->attempts, link) {
        if (!times || !is_timed(attempt)) continue;
        attempt->recorded_age = attempt_age(attempt);
        times[(*count)++] = run_time_of(attempt);
    }
    return times;
}

enum status run_times_record(struct scheduler *scheduler, bool is_last, struct error *err) {
    int count = 0;
    SCOPED(memory_free) struct run_time *times = run_times_take(scheduler, is_last, &count);
    return count ? queue_note_run_times(scheduler->db, times, count, false, err) : OK;
}
