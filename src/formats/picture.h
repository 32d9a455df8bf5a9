#pragma once

#include "src/base/array.h"

/* A PNG with a pixel for each element of a row-major array, and its first row on top. Bytes with a last axis
 * of 3 are red, green and blue. Numbers are put on a colour scale from `low` to `high`, each of which is NaN
 * to take it from the array; one that is not finite is grey. The caller frees `png`. */
MUST_USE enum status picture_write(struct array array, double low, double high, void **png, size_t *size,
                                   struct error *err);
