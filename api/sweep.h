/* A sweep is an object of lists, whose product is taken with the last key running fastest, or a list of
 * objects. Either way the keys are field names, with dots to reach members. */
#pragma once

#include <stdint.h>

#include "src/base/error.h"

enum { SWEEP_JOBS_MAX = 100000 };

MUST_USE enum status sweep_count(json_t *sweep, int64_t *count, struct error *err);

/* Job `index` of a counted sweep. It shares with `base` and the sweep all that it does not change. */
MUST_USE enum status sweep_request(json_t *base, json_t *sweep, int64_t index, json_t **request,
                                   struct error *err);

/* The keys that the sweep set for that job, with the values that they have in `request`. */
json_t *sweep_values(json_t *sweep, int64_t index, json_t *request);
