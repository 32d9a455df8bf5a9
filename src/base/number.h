/* Decimal text to and from float64. Both directions are exact, and several times faster than strtod
 * and printf, which set the speed of every text format. Thread-safe. */
#pragma once

#include <stdint.h>

enum { NUMBER_TEXT_MAX = 32 };

/* Reads the number at the start of [text, end), correctly rounded. `point` is the decimal mark.
 * Takes Fortran's exponents (1.5D+03, 1.5-103), and "nan", "inf" and "infinity" in any case.
 * Returns the position after it, or NULL if no number starts there. */
const char *number_parse(const char *text, const char *end, char point, double *value);

/* Reads up to 18 digits, with no sign. Returns the position after them, or NULL. */
const char *number_parse_digits(const char *text, const char *end, int64_t *value);

/* Writes text that reads back as the same value, without a terminator, in room for NUMBER_TEXT_MAX bytes.
 * Returns the position after it. */
char *number_format(double value, char *text);

/* "NaN", "Infinity" or "-Infinity". */
const char *number_special_name(double value);
