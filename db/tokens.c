#include "db/tokens.h"

#include <gnutls/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/clock.h"
#include "src/base/json.h"
#include "src/base/lock.h"

#define TOKEN_ID "substr(sha256, 1, 12)"
#define USER_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._@-"

struct tokens {
    pthread_mutex_t mutex;
    struct sql *sql;
};

enum status tokens_open(struct tokens **opened, struct error *err) {
    struct tokens *tokens = *opened = malloc(sizeof *tokens);
    if (!tokens) return fail_memory(err);
    *tokens = (struct tokens){PTHREAD_MUTEX_INITIALIZER};
    TRY(sql_open(TOKENS_FILE, true, &tokens->sql, err));
    /* EXTRA, so that a revocation survives a power cut. */
    return sql_script(tokens->sql, "PRAGMA synchronous = EXTRA; CREATE TABLE IF NOT EXISTS tokens (sha256 "
                                   "TEXT PRIMARY KEY, user TEXT NOT NULL,"
                                   " is_admin INTEGER NOT NULL, created_at INTEGER NOT NULL) WITHOUT ROWID");
}

void tokens_close(struct tokens **tokens) {
    if (*tokens) sql_close((*tokens)->sql);
    free(*tokens);
    *tokens = NULL;
}

/* A token has 256 random bits, so a quick hash with no salt is enough. */
static enum status token_hash(const char *token, char sha256[SHA256_LENGTH + 1], struct error *err) {
    unsigned char digest[SHA256_LENGTH / 2];
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, token, strlen(token), digest)) return fail_memory(err);
    hex_encode(digest, sizeof digest, sha256);
    return OK;
}

enum status tokens_identify(struct tokens *tokens, const char *token, struct identity *identity,
                            struct error *err) {
    char sha256[SHA256_LENGTH + 1];
    TRY(token_hash(token, sha256, err));
    LOCKED(&tokens->mutex);
    json_auto_t *row = NULL;
    tokens->sql->err = err;
    TRY(sql_row(tokens->sql, &row, "SELECT user, is_admin FROM tokens WHERE sha256 = ?", "t", sha256));
    *identity = (struct identity){.is_admin = json_member_integer(row, "is_admin")};
    if (row) snprintf(identity->user, sizeof identity->user, "%s", json_member_text(row, "user"));
    return OK;
}

enum status tokens_add(struct tokens *tokens, const char *user, bool is_admin, char token[TOKEN_TEXT_MAX],
                       struct error *err) {
    if (!*user || *user == '-' || strlen(user) > OWNER_MAX || user[strspn(user, USER_LETTERS)])
        return fail(err, ERR_INVALID,
                    "a user's name has 1 to %d letters, digits, dots, underscores, hyphens or @", OWNER_MAX);
    unsigned char secret[SHA256_LENGTH / 2];
    char sha256[SHA256_LENGTH + 1];
    if (gnutls_rnd(GNUTLS_RND_KEY, secret, sizeof secret))
        return fail(err, ERR_INTERNAL, "there are no random numbers");
    hex_encode(secret, sizeof secret, stpcpy(token, TOKEN_PREFIX));
    TRY(token_hash(token, sha256, err));
    tokens->sql->err = err;
    return sql_run(tokens->sql, "INSERT INTO tokens VALUES (?, ?, ?, ?)", "ttii", sha256, user,
                   (int64_t)is_admin, clock_wall_us());
}

enum status tokens_list(struct tokens *tokens, json_t **rows, struct error *err) {
    tokens->sql->err = err;
    return sql_rows(
        tokens->sql, rows,
        "SELECT " TOKEN_ID " AS id, user, is_admin, created_at FROM tokens ORDER BY user, created_at", "");
}

enum status tokens_revoke(struct tokens *tokens, const char *which, int64_t *count, struct error *err) {
    char sha256[SHA256_LENGTH + 1];
    TRY(token_hash(which, sha256, err));
    tokens->sql->err = err;
    TRY(sql_run(tokens->sql, "DELETE FROM tokens WHERE ?1 IN (" TOKEN_ID ", user) OR sha256 = ?2", "tt",
                which, sha256));
    *count = sql_changes(tokens->sql);
    return *count ? OK
                  : fail(err, ERR_NOT_FOUND,
                         "there is no such token, id or user; gpusolved token list shows them");
}
