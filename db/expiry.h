/* Deletes jobs whose keep_s or retention_s has run out, unless an unfinished job needs their outputs. */
#pragma once

#include "db/db.h"

struct expiry {
    double retention_s; /* 0 for none */
    int64_t next_seq;   /* where the search for jobs past their retention goes on */
};

/* Deletes a few thousand at most, and sets *has_more if there were so many that more are likely. */
MUST_USE enum status expiry_advance(struct db *db, struct expiry *expiry, bool *has_more, struct error *err);

/* Between these calls the batch does not expire, so that a long reply can show all of it. Holds add up. */
void expiry_hold(struct db *db, const char *batch);
void expiry_let_go(struct db *db, const char *batch);
