#include "db/usage.h"

#include "src/base/json.h"

#define TOTALS(narrowed)                                                                                     \
    "SELECT coalesce(sum(jobs), 0) AS jobs, coalesce(sum(unfinished_jobs), 0) AS unfinished_jobs, "          \
    "coalesce(sum(datasets), 0) AS datasets, coalesce(sum(stored_bytes), 0) AS stored_bytes FROM owners "    \
    "WHERE " narrowed

static enum status totals_get(struct sql *sql, const char *owner, json_t **usage) {
    return sql_row(sql, usage, owner ? TOTALS("owner = ?") : TOTALS("? IS NULL"), "t", owner);
}

enum status usage_get(struct db *db, const char *owner, json_t **usage, struct error *err) {
    READING(sql, db, err);
    return totals_get(sql, owner, usage);
}

enum status usage_list(struct db *db, json_t **rows, struct error *err) {
    READING(sql, db, err);
    return sql_rows(sql, rows, "SELECT * FROM owners WHERE jobs OR stored_bytes ORDER BY owner", "");
}

enum status storage_check(const struct quotas *quotas, int64_t bytes, struct error *err) {
    if (bytes <= quotas->stored_bytes) return OK;
    return fail(err, ERR_QUOTA,
                "you would have %lld bytes stored, and your quota is %lld; delete jobs or datasets",
                (long long)bytes, (long long)quotas->stored_bytes);
}

/* Waiting helps, unless the request alone is too much. */
static enum status queue_check(int64_t count, int64_t added, int64_t limit, const char *whose,
                               struct error *err) {
    if (count <= limit) return OK;
    if (added > limit)
        return fail(err, ERR_QUOTA, "the sweep has %lld jobs, and %s may have %lld unfinished; split it",
                    (long long)added, whose, (long long)limit);
    return fail(err, ERR_BUSY,
                "%s would have %lld unfinished jobs, and the limit is %lld; try again when some have ended",
                whose, (long long)count, (long long)limit);
}

enum status quotas_check(struct sql *sql, const struct quotas *quotas, const char *owner, int64_t jobs,
                         int64_t bytes) {
    json_auto_t *usage = NULL;
    TRY(totals_get(sql, owner, &usage));
    TRY(storage_check(quotas, json_member_integer(usage, "stored_bytes") + bytes, sql->err));
    if (jobs == 0) return OK;
    TRY(queue_check(json_member_integer(usage, "unfinished_jobs") + jobs, jobs, quotas->unfinished_jobs,
                    "you", sql->err));
    json_auto_t *all = NULL;
    TRY(totals_get(sql, NULL, &all));
    return queue_check(json_member_integer(all, "unfinished_jobs") + jobs, jobs, quotas->queue_length,
                       "the server", sql->err);
}
