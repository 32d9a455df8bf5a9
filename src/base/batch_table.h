/* A batch, as clients see it, as a table: a row for each job, with what the sweep set and what came out. */
#pragma once

#include <jansson.h>

/* {"columns": {NAME: anything, in order}, "swept": the same for those that the sweep set, "rows": [{NAME:
 * value}]}. Lists among the results are left out. NULL if out of memory. */
json_t *batch_table(const json_t *batch);

/* For a table that is too large to hold: its first columns, and one job's row, which may add others. `swept`
 * has a member for each name that the sweep set in any job. */
json_t *batch_columns(json_t *swept);
json_t *batch_row(const json_t *job, const json_t *swept);
