/* Looks for damage in the working directory, whether or not a daemon is using it, and changes nothing. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "db/sql.h"

struct findings {
    FILE *report; /* gets a line for each piece of damage, with its cure */
    int64_t files, damaged;
};

/* Fails only if it cannot go on. */
MUST_USE enum status check_run(struct findings *findings, struct error *err);

/* Reports a row of "id", "owner", "sha256" and "path" of a stored file. `damage` is as in file_is_damaged. */
MUST_USE enum status damage_report(struct sql *sql, struct findings *findings, const json_t *file,
                                   const char *damage);
