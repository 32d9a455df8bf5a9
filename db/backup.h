/* A copy of the data directory as it stood at one moment, whether or not a daemon is using it. */
#pragma once

#include <sys/types.h>

#include "db/check.h"

struct backup {
    int directory;
    struct sql *jobs, *tokens;
};

/* In two steps, so that root can make the copy's directory, and then read the original as its owner. The
 * directory must be new or empty. Call backup_close whatever the result. */
MUST_USE enum status backup_open(const char *path, uid_t user, gid_t group, struct backup *backup,
                                 struct error *err);
/* Of the working directory. A stored file that is damaged is reported, and does not stop it. */
MUST_USE enum status backup_take(const struct backup *backup, struct findings *findings, struct error *err);
void backup_close(struct backup *backup);
