/* Small additions to jansson. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Like json_string, but text that is not UTF-8 has its non-ASCII bytes replaced by '?'. */
json_t *json_from_text(const char *text);

/* A non-finite number travels as "NaN", "Infinity" or "-Infinity", in both directions. */
json_t *json_from_double(double value);
bool json_to_double(const json_t *json, double *value);

/* Accepts whole numbers however they are written: 1000000, 1e6 or 1000000.0. */
bool json_to_integer(const json_t *json, int64_t *value);

/* "a list", "a string" and so on, for messages. */
const char *json_type_name(const json_t *json);

/* NULL, or 0, where the member is absent or of another type. */
const char *json_member_text(const json_t *object, const char *key);
int64_t json_member_integer(const json_t *object, const char *key);

/* Adds to a count that an object keeps, and drops the member at 0. */
void json_count(json_t *counts, const char *key, int64_t change);
