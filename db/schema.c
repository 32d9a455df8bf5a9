#include "db/schema.h"

#include <systemd/sd-daemon.h>

#include "db/directory.h"
#include "src/base/json.h"
#include "src/base/log.h"

#define APPLICATION_ID "1735423347" /* "gpus" */

/* A file lives while it is a dataset, an input that a job pins, or an output. */
#define DROP_IF_UNUSED(id)                                                                                   \
    "DELETE FROM files WHERE id = " id " AND NOT is_dataset"                                                 \
    " AND NOT EXISTS (SELECT 1 FROM job_inputs WHERE file = " id ")"                                         \
    " AND NOT EXISTS (SELECT 1 FROM job_outputs WHERE file = " id ");"

/* Adds rows to the counts of their owners. A job counts as its request, and a kilobyte for the rest of its
 * row. */
#define COUNT(rows)                                                                                          \
    "INSERT INTO owners " rows                                                                               \
    " ON CONFLICT (owner) DO UPDATE SET jobs = jobs + excluded.jobs, unfinished_jobs = unfinished_jobs + "   \
    "excluded.unfinished_jobs, datasets = datasets + excluded.datasets, stored_bytes = stored_bytes + "      \
    "excluded.stored_bytes;"
#define JOB_BYTES(job) "(1024 + length(" job ".request) + coalesce(length(" job ".swept), 0))"

/* That the batch of a job which has just left the queue has no other there, and has some with a keep_s. */
#define KEEPING_IS_DUE(job)                                                                                  \
    job ".batch IS NOT NULL AND EXISTS (SELECT 1 FROM jobs WHERE batch = " job ".batch AND " AWAITS_EXPIRY   \
        ")"                                                                                                  \
        " AND NOT EXISTS (SELECT 1 FROM jobs WHERE batch = " job ".batch AND status = 'queued')"
#define KEEPING_ORDER(job)                                                                                   \
    "INSERT OR IGNORE INTO batch_changes VALUES (" job ".batch, 'keep', " job ".owner);"

enum { OLDEST_FORMAT = 3 };

/* The first entry makes the oldest format, and each other one leads to the next. A released entry never
 * changes. Times are microseconds since 1970. */
// clang-format off
static const char *const migrations[] = {
    "PRAGMA application_id = " APPLICATION_ID ";"

    /* The bytes are `content`, or else the file files/`name`. Outputs have no hash. */
    "CREATE TABLE files (id INTEGER PRIMARY KEY, owner TEXT NOT NULL, sha256 TEXT, is_dataset INTEGER NOT NULL,"
    "  bytes INTEGER NOT NULL, created_at INTEGER NOT NULL, name TEXT, content BLOB);"
    "CREATE UNIQUE INDEX files_by_content ON files (owner, sha256) WHERE sha256 IS NOT NULL;"
    "CREATE UNIQUE INDEX files_by_name ON files (name) WHERE name IS NOT NULL;"
    "CREATE INDEX datasets ON files (owner, id) WHERE is_dataset;"
    "CREATE TABLE deleted_files (name TEXT PRIMARY KEY) WITHOUT ROWID;"
    "CREATE TRIGGER file_deleted AFTER DELETE ON files WHEN old.name IS NOT NULL"
    "  BEGIN INSERT INTO deleted_files VALUES (old.name); END;"

    /* A running job is 'queued' here: that it runs is only true while the daemon lives, and would cost an
       fsync. */
    "CREATE TABLE jobs (seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL,"
    "  kind TEXT NOT NULL, priority INTEGER NOT NULL, status TEXT NOT NULL DEFAULT 'queued',"
    "  needs_bytes INTEGER NOT NULL DEFAULT 0, deaths INTEGER NOT NULL DEFAULT 0,"
    " strikes INTEGER NOT NULL DEFAULT 0,"
    "  blockers INTEGER NOT NULL DEFAULT 0, keep_us INTEGER, expires_at INTEGER, batch TEXT,"
    " swept JSON_TEXT, idempotency_key TEXT, fingerprint TEXT,"
    "  created_at INTEGER NOT NULL, started_at INTEGER, finished_at INTEGER, device TEXT,"
    "  progress JSON_TEXT, result JSON_TEXT, error JSON_TEXT, timing JSON_TEXT,"
    "  defaults JSON_TEXT NOT NULL, request JSON_TEXT NOT NULL,"
    "  ran_us INTEGER NOT NULL DEFAULT 0," /* of the attempts before the last */
    "  position INTEGER);" /* in its sweep, which it keeps when others are deleted */
    "CREATE INDEX queue ON jobs (owner, priority DESC, seq) WHERE status = 'queued' AND blockers = 0;"
    "CREATE INDEX jobs_by_batch ON jobs (batch, status) WHERE batch IS NOT NULL;"
    "CREATE INDEX jobs_by_key ON jobs (owner, idempotency_key) WHERE idempotency_key IS NOT NULL;"
    "CREATE INDEX jobs_by_expiry ON jobs (expires_at) WHERE expires_at IS NOT NULL;"
    "CREATE INDEX jobs_by_owner ON jobs (owner);"
    "CREATE INDEX jobs_by_status ON jobs (owner, status);"
    "CREATE INDEX jobs_by_kind ON jobs (owner, kind);"
    "CREATE INDEX jobs_by_end ON jobs (finished_at) WHERE finished_at IS NOT NULL;"
    "CREATE INDEX batches_by_end ON jobs (batch, finished_at) WHERE batch IS NOT NULL;"

    /* A job pins a dataset until it ends, and a file that came with it, or with another job, until it is
       deleted. */
    "CREATE TABLE job_inputs (job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,"
    " file INTEGER NOT NULL REFERENCES files,"
    "  came_with_job INTEGER NOT NULL, PRIMARY KEY (job, file)) WITHOUT ROWID;"
    "CREATE INDEX job_inputs_by_file ON job_inputs (file);"

    /* The jobs whose outputs an unfinished job takes. Its `blockers` are those of them that have yet to
       succeed. */
    "CREATE TABLE job_sources (job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE, source INTEGER NOT NULL,"
    "  output TEXT NOT NULL, PRIMARY KEY (job, source, output)) WITHOUT ROWID;"
    "CREATE INDEX job_sources_by_source ON job_sources (source);"
    "CREATE TRIGGER job_ended AFTER UPDATE OF status ON jobs BEGIN"
    "  DELETE FROM job_inputs WHERE job = new.seq AND NOT came_with_job;"
    "  DELETE FROM job_sources WHERE job = new.seq; END;"

    "CREATE TRIGGER keeping_starts AFTER UPDATE OF status ON jobs"
    "  WHEN NOT EXISTS (SELECT 1 FROM jobs WHERE batch = new.batch AND status = 'queued') BEGIN"
    "  UPDATE jobs SET expires_at = new.finished_at + max(keep_us, 1000000)"
    "  WHERE (seq = new.seq OR batch = new.batch) AND keep_us IS NOT NULL; END;"

    /* Those of an unfinished job are its last checkpoint. */
    "CREATE TABLE job_outputs (job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE, name TEXT NOT NULL,"
    "  dtype TEXT NOT NULL, shape JSON_TEXT NOT NULL, file INTEGER NOT NULL REFERENCES files,"
    " PRIMARY KEY (job, name)) WITHOUT ROWID;"
    "CREATE INDEX job_outputs_by_file ON job_outputs (file);"

    "CREATE TRIGGER input_dropped AFTER DELETE ON job_inputs BEGIN " DROP_IF_UNUSED("old.file") " END;"
    "CREATE TRIGGER output_dropped AFTER DELETE ON job_outputs BEGIN " DROP_IF_UNUSED("old.file") " END;"
    "CREATE TRIGGER dataset_dropped AFTER UPDATE OF is_dataset ON files BEGIN " DROP_IF_UNUSED("old.id") " END;"

    /* Each owner's counts, which cost the same however much is stored. */
    "CREATE TABLE owners (owner TEXT PRIMARY KEY, jobs INTEGER NOT NULL, unfinished_jobs INTEGER NOT NULL,"
    "  datasets INTEGER NOT NULL, stored_bytes INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TRIGGER job_counted AFTER INSERT ON jobs BEGIN "
    COUNT("VALUES (new.owner, 1, new.status = 'queued', 0, " JOB_BYTES("new") ")") "END;"
    "CREATE TRIGGER job_recounted AFTER UPDATE OF status ON jobs BEGIN "
    COUNT("VALUES (new.owner, 0, (new.status = 'queued') - (old.status = 'queued'), 0, 0)") "END;"
    "CREATE TRIGGER job_uncounted AFTER DELETE ON jobs BEGIN "
    COUNT("VALUES (old.owner, -1, -(old.status = 'queued'), 0, -" JOB_BYTES("old") ")") "END;"
    "CREATE TRIGGER file_counted AFTER INSERT ON files BEGIN "
    COUNT("VALUES (new.owner, 0, 0, new.is_dataset, new.bytes)") "END;"
    "CREATE TRIGGER file_recounted BEFORE UPDATE OF is_dataset ON files BEGIN "
    COUNT("VALUES (new.owner, 0, 0, new.is_dataset - old.is_dataset, 0)") "END;"
    "CREATE TRIGGER file_uncounted AFTER DELETE ON files BEGIN "
    COUNT("VALUES (old.owner, 0, 0, -old.is_dataset, -old.bytes)") "END;"
    "PRAGMA user_version = 3",

    /* Changes of whole batches that are under way; see batches.h. */
    "CREATE TABLE batch_changes (batch TEXT NOT NULL, action TEXT NOT NULL, owner TEXT NOT NULL,"
    "  PRIMARY KEY (batch, action)) WITHOUT ROWID;"

    /* Jobs that have ended, and whose dependents beyond the seq `settled` have yet to be freed, or to fail with
       `error`. */
    "CREATE TABLE ended_sources (id INTEGER PRIMARY KEY, source INTEGER NOT NULL,"
    "  settled INTEGER NOT NULL DEFAULT 0, error JSON_TEXT);"

    /* How long each attempt at an unfinished job is known to have run. */
    "CREATE TABLE run_times (job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE, started_at INTEGER NOT NULL,"
    "  ran_us INTEGER NOT NULL, PRIMARY KEY (job, started_at)) WITHOUT ROWID;"
    "INSERT INTO run_times SELECT seq, 0, ran_us FROM jobs WHERE status = 'queued' AND ran_us > 0;"

    /* Looking costs much less than a deletion that finds nothing. */
    "DROP TRIGGER job_ended;"
    "CREATE TRIGGER job_ended AFTER UPDATE OF status ON jobs"
    "  WHEN EXISTS (SELECT 1 FROM job_inputs WHERE job = new.seq AND NOT came_with_job)"
    "  OR EXISTS (SELECT 1 FROM job_sources WHERE job = new.seq)"
    "  OR EXISTS (SELECT 1 FROM run_times WHERE job = new.seq) BEGIN"
    "  DELETE FROM job_inputs WHERE job = new.seq AND NOT came_with_job;"
    "  DELETE FROM job_sources WHERE job = new.seq;"
    "  DELETE FROM run_times WHERE job = new.seq; END;"

    /* A batch is kept whole until its last job ends. */
    "DROP TRIGGER keeping_starts;"
    "CREATE INDEX jobs_awaiting_expiry ON jobs (batch) WHERE batch IS NOT NULL AND " AWAITS_EXPIRY ";"
    "CREATE TRIGGER job_kept AFTER UPDATE OF status ON jobs WHEN new.batch IS NULL AND new.keep_us IS NOT NULL"
    "  BEGIN UPDATE jobs SET expires_at = new.finished_at + " KEPT_US " WHERE seq = new.seq; END;"
    "CREATE TRIGGER batch_kept AFTER UPDATE OF status ON jobs WHEN " KEEPING_IS_DUE("new")
    "  BEGIN " KEEPING_ORDER("new") " END;"
    "CREATE TRIGGER rest_of_batch_kept AFTER DELETE ON jobs WHEN old.status = 'queued' AND " KEEPING_IS_DUE("old")
    "  BEGIN " KEEPING_ORDER("old") " END;"
    "DROP INDEX jobs_by_end;"

    /* The RAM that a deferred job waits for, beside needs_bytes on its device. */
    "ALTER TABLE jobs ADD COLUMN host_needs_bytes INTEGER NOT NULL DEFAULT 0;"

    /* A cancel stores no error, so that a large batch hardly grows, and can be cancelled on a full disk. */
    "ALTER TABLE jobs RENAME COLUMN error TO failure;"
    "ALTER TABLE jobs ADD COLUMN error JSON_TEXT AS (CASE status WHEN 'cancelled'"
    "  THEN '{\"code\":\"cancelled\",\"detail\":\"the job was cancelled\"}' ELSE failure END);"
    "PRAGMA user_version = 4",
};
// clang-format on

enum { NEWEST_FORMAT = OLDEST_FORMAT + COUNT_OF(migrations) - 1 };

enum status schema_version(struct sql *sql, int64_t *version) {
    json_auto_t *stored = NULL;
    TRY(sql_row(sql, &stored,
                "SELECT user_version, application_id <> " APPLICATION_ID
                " AND EXISTS (SELECT 1 FROM sqlite_master) AS is_foreign"
                " FROM pragma_user_version, pragma_application_id",
                ""));
    *version = json_member_integer(stored, "user_version");
    if (json_member_integer(stored, "is_foreign") || (*version != 0 && *version < OLDEST_FORMAT))
        return fail(sql->err, ERR_CONFLICT, "the database was not written by a release of gpusolve");
    if (*version > NEWEST_FORMAT)
        return fail(
            sql->err, ERR_CONFLICT,
            "the data directory has format version %lld, from a newer gpusolve; this one reads up to %d",
            (long long)*version, NEWEST_FORMAT);
    return *version ? OK : directory_check_unused(sql->err);
}

/* A database can shrink only if it has a map of its pages, which format 3 lacks. Adding that rewrites it all.
 * Where there is no room to, it still works, and the next start tries again. */
static enum status shrinking_enable(struct sql *sql) {
    json_auto_t *setting = NULL;
    TRY(sql_row(sql, &setting, "PRAGMA auto_vacuum", ""));
    if (json_member_integer(setting, "auto_vacuum")) return OK;
    log_news("rewriting the database once, so that it can shrink");
    sd_notify(false, "EXTEND_TIMEOUT_USEC=86400000000");
    if (sql_script(sql, "PRAGMA auto_vacuum = INCREMENTAL; VACUUM") != OK)
        log_problem("the database will not shrink until a start finds room for two copies of it: %s",
                    sql->err->detail);
    sql_log_empty(sql, true, 0);
    return OK;
}

enum status schema_apply(struct sql *sql) {
    int64_t version;
    TRY(schema_version(sql, &version));
    if (version == 0) TRY(sql_script(sql, "PRAGMA page_size = 4096; PRAGMA auto_vacuum = INCREMENTAL"));
    TRY(sql_script(sql, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
                        "PRAGMA secure_delete = OFF;  PRAGMA journal_size_limit = 67108864"));
    TRY(sql_script(sql, "BEGIN IMMEDIATE"));
    for (int64_t next = version ? version + 1 : OLDEST_FORMAT; next <= NEWEST_FORMAT; next++)
        TRY(sql_script(sql, migrations[next - OLDEST_FORMAT]));
    TRY(sql_script(sql, "COMMIT"));
    TRY(shrinking_enable(sql));
    /* Undoing one change of a group needs a journal, for which a full disk has no room. */
    return sql_script(sql, "PRAGMA temp_store = MEMORY");
}
