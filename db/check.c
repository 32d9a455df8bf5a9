#include "db/check.h"

#include <fcntl.h>
#include <gnutls/crypto.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "db/files.h"
#include "db/schema.h"
#include "db/tokens.h"
#include "src/base/file.h"
#include "src/base/json.h"

enum status damage_report(struct sql *sql, struct findings *findings, const json_t *file,
                          const char *damage) {
    const char *path = json_member_text(file, "path"), *sha256 = json_member_text(file, "sha256");
    json_auto_t *output = NULL;
    TRY(sql_row(sql, &output,
                "SELECT id, name, status FROM job_outputs JOIN jobs ON seq = job WHERE file = ?", "i",
                json_member_integer(file, "id")));
    bool is_checkpoint = output && strcmp(json_member_text(output, "status"), "queued") == 0;
    FILE *report = findings->report;
    fprintf(report, "%s: ", path ? path : DATABASE_FILE);
    if (sha256) fprintf(report, "the dataset %s ", sha256);
    if (output)
        fprintf(report, "the %s %s of job %s ", is_checkpoint ? "checkpoint" : "output",
                json_member_text(output, "name"), json_member_text(output, "id"));
    if (!sha256 && !output) fputs("a deleted output ", report);
    fprintf(report, "(user %s) %s; %s\n", json_member_text(file, "owner"), damage,
            sha256          ? "upload it again"
            : is_checkpoint ? "the job will start over"
                            : "delete the job, and run it again");
    findings->damaged++;
    return OK;
}

/* Leaves the cause in errno. */
static bool file_hash(const char *path, gnutls_hash_hd_t hash) {
    SCOPED(file_close) int file = open(path, O_RDONLY | O_CLOEXEC);
    char piece[128 << 10];
    ssize_t size = -1;
    while (file >= 0 && (size = read(file, piece, sizeof piece)) > 0)
        if (hash) gnutls_hash(hash, piece, (size_t)size);
    return size == 0;
}

/* Leaves `damage` empty if there is none. An output has no hash, but reading it still finds bad sectors. */
static enum status bytes_check(const json_t *file, char damage[DAMAGE_TEXT_MAX], struct error *err) {
    if (file_is_damaged(file, damage)) return OK;
    const char *path = json_member_text(file, "path"), *expected = json_member_text(file, "sha256");
    const json_t *content = json_object_get(file, "content");
    gnutls_hash_hd_t hash = NULL;
    if (expected && gnutls_hash_init(&hash, GNUTLS_DIG_SHA256)) return fail_memory(err);
    if (path && !file_hash(path, hash)) snprintf(damage, DAMAGE_TEXT_MAX, "cannot be read: %m");
    if (!expected) return OK;
    if (content) gnutls_hash(hash, json_string_value(content), json_string_length(content));
    unsigned char digest[SHA256_LENGTH / 2];
    char found[SHA256_LENGTH + 1];
    gnutls_hash_deinit(hash, digest);
    hex_encode(digest, sizeof digest, found);
    if (!damage[0] && strcmp(found, expected) != 0)
        snprintf(damage, DAMAGE_TEXT_MAX, "does not match its hash");
    return OK;
}

/* Each row is read apart, since a long snapshot would let a running daemon's log grow. */
static enum status files_check(struct sql *sql, struct findings *findings) {
    for (int64_t last = 0;; findings->files++) {
        json_auto_t *file = NULL;
        TRY(sql_row(sql, &file,
                    "SELECT id, owner, sha256, " FILE_COLUMNS " FROM files f WHERE id > ?"
                    " AND (name IS NOT NULL OR sha256 IS NOT NULL) ORDER BY id",
                    "i", last));
        if (!file) return OK;
        last = json_member_integer(file, "id");
        char damage[DAMAGE_TEXT_MAX] = "";
        TRY(bytes_check(file, damage, sql->err));
        if (damage[0]) TRY(damage_report(sql, findings, file, damage));
    }
}

static enum status database_check(const char *name, struct sql *sql, struct findings *findings) {
    json_auto_t *fault = NULL;
    TRY(sql_row(sql, &fault,
                "SELECT replace(integrity_check, char(10), ' ') AS text FROM pragma_integrity_check"
                " WHERE integrity_check <> 'ok' UNION ALL SELECT 'a row of ' || \"table\" ||"
                " ' refers to one of ' || parent || ' that is gone' FROM pragma_foreign_key_check",
                ""));
    if (!fault) return OK;
    fprintf(findings->report, "%s: %.200s; restore a backup\n", name, json_member_text(fault, "text"));
    findings->damaged++;
    return OK;
}

static enum status jobs_check(struct findings *findings, struct error *err) {
    SCOPED(sql_release) struct sql *sql = NULL;
    int64_t version;
    TRY(sql_open(DATABASE_FILE, false, &sql, err));
    TRY(schema_version(sql, &version));
    TRY(database_check(DATABASE_FILE, sql, findings));
    return version ? files_check(sql, findings) : OK;
}

static enum status tokens_check(struct findings *findings, struct error *err) {
    SCOPED(sql_release) struct sql *sql = NULL;
    TRY(sql_open(TOKENS_FILE, false, &sql, err));
    return database_check(TOKENS_FILE, sql, findings);
}

enum status check_run(struct findings *findings, struct error *err) {
    /* If there is no directory to lock, its files are reported as missing. */
    SCOPED(file_close) __attribute__((unused)) int hold = files_lock(LOCK_SH);
    TRY(jobs_check(findings, err));
    return access(TOKENS_FILE, F_OK) == 0 ? tokens_check(findings, err) : OK;
}
