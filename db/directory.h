/* Whether a directory is fit to hold the data. */
#pragma once

#include <stdbool.h>

#include "src/base/error.h"

/* Makes it if need be, enters it and makes it private. `lock` keeps other daemons out until it is closed. */
MUST_USE enum status directory_claim(const char *directory, int *lock, struct error *err);

/* For a working directory whose database is missing or has no tables: fails if it once had one, since a new
 * database would disown all that is stored. */
MUST_USE enum status directory_check_unused(struct error *err);

/* The same, if the database's file is missing or empty. Call it first: SQLite would delete the log. */
MUST_USE enum status directory_check_database(struct error *err);
