#include "db/schema.h"

#include <stdio.h>

#include "src/base/json.h"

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

/* Entry k leads from format version k to k + 1. A released entry never changes. Times are microseconds since
 * 1970. */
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
    "  defaults JSON_TEXT NOT NULL, request JSON_TEXT NOT NULL);"
    "CREATE INDEX queue ON jobs (priority DESC, seq) WHERE status = 'queued' AND blockers = 0;"
    "CREATE INDEX jobs_by_batch ON jobs (batch, status) WHERE batch IS NOT NULL;"
    "CREATE INDEX jobs_by_key ON jobs (owner, idempotency_key) WHERE idempotency_key IS NOT NULL;"
    "CREATE INDEX jobs_by_expiry ON jobs (expires_at) WHERE expires_at IS NOT NULL;"
    "CREATE INDEX jobs_by_owner ON jobs (owner);"
    "CREATE INDEX jobs_by_status ON jobs (owner, status);"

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

    /* A batch is kept whole until its last job ends. The least of a second lets a waiting client read a job
       whose keep_s is 0. */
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
    "CREATE TRIGGER dataset_dropped AFTER UPDATE OF is_dataset ON files BEGIN " DROP_IF_UNUSED("old.id") " END;",

    /* Each owner has a queue, and counts that cost the same however much is stored. */
    "CREATE TABLE owners (owner TEXT PRIMARY KEY, jobs INTEGER NOT NULL, unfinished_jobs INTEGER NOT NULL,"
    "  datasets INTEGER NOT NULL, stored_bytes INTEGER NOT NULL) WITHOUT ROWID;"
    COUNT("SELECT owner, 1, status = 'queued', 0, " JOB_BYTES("jobs") " FROM jobs WHERE true")
    COUNT("SELECT owner, 0, 0, is_dataset, bytes FROM files WHERE true")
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
    "DROP INDEX queue;"
    "CREATE INDEX queue ON jobs (owner, priority DESC, seq) WHERE status = 'queued' AND blockers = 0;"
    "CREATE INDEX jobs_by_kind ON jobs (owner, kind);"
    "CREATE INDEX jobs_by_end ON jobs (finished_at) WHERE finished_at IS NOT NULL;"
    "CREATE INDEX batches_by_end ON jobs (batch, finished_at) WHERE batch IS NOT NULL;"
    /* Of the attempts that gave way to other jobs. */
    "ALTER TABLE jobs ADD COLUMN ran_us INTEGER NOT NULL DEFAULT 0;",

    /* A job's number in its sweep, which it keeps when others are deleted. */
    "ALTER TABLE jobs ADD COLUMN position INTEGER;"
    "UPDATE jobs SET position = numbered.position FROM (SELECT seq,"
    "  seq - min(seq) OVER (PARTITION BY batch) AS position FROM jobs WHERE batch IS NOT NULL) AS numbered"
    "  WHERE jobs.seq = numbered.seq;",
};
// clang-format on

enum status schema_apply(struct sql *sql) {
    json_auto_t *stored = NULL;
    TRY(sql_row(sql, &stored,
                "SELECT user_version, application_id <> " APPLICATION_ID
                " AND EXISTS (SELECT 1 FROM sqlite_master) AS is_foreign"
                " FROM pragma_user_version, pragma_application_id",
                ""));
    int64_t version = json_member_integer(stored, "user_version");
    if (json_member_integer(stored, "is_foreign") || version < 0)
        return fail(sql->err, ERR_CONFLICT, "the database was not written by gpusolve");
    if (version > COUNT_OF(migrations))
        return fail(
            sql->err, ERR_CONFLICT,
            "the data directory has format version %lld, from a newer gpusolve; this one reads up to %d",
            (long long)version, COUNT_OF(migrations));
    TRY(sql_script(sql, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
                        "PRAGMA secure_delete = OFF;  PRAGMA journal_size_limit = 67108864"));
    for (; version < COUNT_OF(migrations); version++) {
        char finish[64];
        snprintf(finish, sizeof finish, "PRAGMA user_version = %lld; COMMIT", (long long)version + 1);
        TRY(sql_script(sql, "BEGIN IMMEDIATE"));
        TRY(sql_script(sql, migrations[version]));
        TRY(sql_script(sql, finish));
    }
    return OK;
}
