/* Bearer tokens, of which only hashes are kept. They have a database of their own in the working directory,
 * so that `gpusolved token` can change them while the daemon stays the only writer of its own. */
#pragma once

#include "db/usage.h"
#include "src/base/names.h"

#define TOKENS_FILE "tokens.db"
#define TOKEN_PREFIX "gpusolve_"
enum { TOKEN_TEXT_MAX = sizeof TOKEN_PREFIX + SHA256_LENGTH };

struct tokens;

struct identity {
    char user[OWNER_MAX + 1]; /* empty for nobody */
    bool is_admin;
};

/* Call tokens_close whatever the result. */
MUST_USE enum status tokens_open(struct tokens **tokens, struct error *err);
void tokens_close(struct tokens **tokens);

/* Thread-safe. */
MUST_USE enum status tokens_identify(struct tokens *tokens, const char *token, struct identity *identity,
                                     struct error *err);

MUST_USE enum status tokens_add(struct tokens *tokens, const char *user, bool is_admin,
                                char token[TOKEN_TEXT_MAX], struct error *err);
/* Rows of "id", "user", "is_admin" and "created_at". */
MUST_USE enum status tokens_list(struct tokens *tokens, json_t **rows, struct error *err);
/* By its id, or the token itself, or all of a user's. */
MUST_USE enum status tokens_revoke(struct tokens *tokens, const char *which, int64_t *count,
                                   struct error *err);
