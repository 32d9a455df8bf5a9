#pragma once

#include "db/sql.h"

/* Sets up the writing connection and migrates the database. One from a newer release is refused untouched. */
MUST_USE enum status schema_apply(struct sql *sql);
