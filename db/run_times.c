#include "db/run_times.h"

struct notes {
    const struct run_time *times;
    int count;
    bool have_ended;
};

static enum status notes_apply(struct sql *sql, void *context) {
    const struct notes *notes = context;
    for (const struct run_time *time = notes->times; time < notes->times + notes->count; time++) {
        TRY(sql_run(sql,
                    "INSERT INTO run_times SELECT seq, ?, ? FROM jobs WHERE seq = ? AND status = 'queued'"
                    " ON CONFLICT (job, started_at) DO UPDATE SET ran_us = max(ran_us, excluded.ran_us)",
                    "iii", time->started_at, (int64_t)(1e6 * time->seconds), time->seq));
        if (notes->have_ended)
            TRY(sql_run(sql, "UPDATE jobs SET ran_us = " JOB_RAN_US " WHERE seq = ? AND status = 'queued'",
                        "i", time->seq));
    }
    return OK;
}

enum status queue_note_run_times(struct db *db, const struct run_time *times, int count, bool have_ended,
                                 struct error *err) {
    struct notes notes = {.times = times, .count = count, .have_ended = have_ended};
    return count > 0 ? db_write(db, notes_apply, &notes, err) : OK;
}

enum status run_times_end_all(struct sql *sql) {
    return sql_run(sql,
                   "UPDATE jobs SET ran_us = " JOB_RAN_US
                   " WHERE seq IN (SELECT job FROM run_times) AND ran_us <> " JOB_RAN_US,
                   "");
}
