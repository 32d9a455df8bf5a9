/* Both directions scale by a power of ten that is good to 64 bits. That decides the rounding to 53 bits in
 * all but about 1 case of 300, which go to strtod. */
#include "src/base/number.h"

#include <endian.h>
#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

_Static_assert(LDBL_MANT_DIG >= 64, "long double must be wider than double");

enum { POWER_MAX = 350, DIGITS_MAX = 19, TOKEN_MAX = 800 };

static long double powers[2 * POWER_MAX + 1];
static struct {
    uint64_t mantissa; /* with its top bit set */
    int exponent;
} binary_powers[2 * POWER_MAX + 1];

__attribute__((constructor)) static void powers_fill(void) {
    for (int exponent = -POWER_MAX; exponent <= POWER_MAX; exponent++) {
        char text[16];
        snprintf(text, sizeof text, "1e%d", exponent);
        int k = exponent + POWER_MAX;
        powers[k] = strtold(text, NULL);
        binary_powers[k].mantissa =
            (uint64_t)roundl(ldexpl(frexpl(powers[k], &binary_powers[k].exponent), 64));
    }
}

static inline bool is_digit(const char *at, const char *end) {
    return at < end && (unsigned)(*at - '0') < 10;
}

static inline bool is_sign(const char *at, const char *end) {
    return at < end && (*at == '-' || *at == '+');
}

/* Appends a run of digits to *digits, which wraps if they are too many. */
static inline const char *digits_append(const char *at, const char *end, uint64_t *digits) {
    uint64_t sum = *digits;
    for (; is_digit(at, end); at++) sum = sum * 10 + (uint64_t)(*at - '0');
    *digits = sum;
    return at;
}

/* The same, eight at a time while they last: a fraction usually has sixteen. */
static inline const char *digits_append_long(const char *at, const char *end, uint64_t *digits) {
    const uint64_t each_byte = 0x0101010101010101;
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word) ^ '0' * each_byte;
        if ((word | (word + 6 * each_byte)) & 0xf0 * each_byte) break;
        word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
        word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
        *digits = *digits * 100000000 + (uint32_t)(word * 10000 + (word >> 32));
    }
    return digits_append(at, end, digits);
}

const char *number_parse_digits(const char *text, const char *end, int64_t *value) {
    uint64_t digits = 0;
    const char *at = digits_append(text, end, &digits);
    *value = (int64_t)digits;
    return at > text && at - text < DIGITS_MAX ? at : NULL;
}

/* digits × 10^exponent, if its rounding is beyond doubt. */
static inline bool scale_exactly(uint64_t digits, int64_t exponent, double *value) {
    if (exponent < -POWER_MAX || exponent > POWER_MAX) return false;
    *value = 0;
    if (digits == 0) return true;
    int zeros = __builtin_clzll(digits);
    uint64_t product =
        (uint64_t)((unsigned __int128)(digits << zeros) * binary_powers[exponent + POWER_MAX].mantissa >> 64);
    int extra = 10 + (int)(product >> 63); /* bits beyond the 53 */
    int64_t past_half = (int64_t)(product & ((1U << extra) - 1)) - (1 << (extra - 1));
    int64_t biased =
        binary_powers[exponent + POWER_MAX].exponent + extra - zeros + (DBL_MANT_DIG - 1) + (DBL_MAX_EXP - 1);
    if (llabs(past_half) <= 2 || biased < 1 || biased >= 2 * DBL_MAX_EXP - 2) return false;
    uint64_t bits = ((uint64_t)(biased - 1) << (DBL_MANT_DIG - 1)) + (product >> extra) + (past_half > 0);
    memcpy(value, &bits, sizeof bits);
    return true;
}

static bool scale_slowly(const char *mantissa, const char *end, char point, int64_t exponent, double *value) {
    char copy[TOKEN_MAX + NUMBER_TEXT_MAX];
    if (end - mantissa > TOKEN_MAX) return false;
    snprintf(copy, sizeof copy, "%.*se%lld", (int)(end - mantissa), mantissa, (long long)exponent);
    char *mark = strchr(copy, point);
    if (mark) *mark = '.';
    *value = strtod(copy, NULL);
    return true;
}

static const char *special_parse(const char *at, const char *end, double sign, double *value) {
    static const char *const names[] = {"nan", "infinity", "inf"};
    for (size_t k = 0; k < sizeof names / sizeof *names; k++) {
        size_t length = strlen(names[k]);
        if ((size_t)(end - at) < length || strncasecmp(at, names[k], length) != 0) continue;
        *value = k == 0 ? (double)NAN : sign * (double)INFINITY;
        return at + length;
    }
    return NULL;
}

/* Fortran drops the letter when an exponent needs three digits, which it does only after a decimal mark. */
static inline const char *exponent_parse(const char *text, const char *end, bool after_fraction,
                                         int64_t *exponent) {
    if (text == end) return text;
    bool lettered = (*text | 0x20) == 'e' || (*text | 0x20) == 'd';
    const char *at = text + lettered;
    if (!lettered && !(after_fraction && is_sign(at, end))) return text;
    bool negative = at < end && *at == '-';
    at += is_sign(at, end);
    int64_t magnitude;
    const char *after = number_parse_digits(at, end, &magnitude);
    if (!after || (!lettered && (after - at != 3 || magnitude < 100))) return text;
    *exponent = negative ? -magnitude : magnitude;
    return after;
}

const char *number_parse(const char *text, const char *end, char point, double *value) {
    double sign = text < end && *text == '-' ? -1 : 1;
    const char *mantissa = text + is_sign(text, end);
    uint64_t digits = 0;
    const char *at = digits_append(mantissa, end, &digits);
    int64_t count = at - mantissa, decimals = 0;
    if (at < end && *at == point) {
        const char *fraction = at + 1;
        at = digits_append_long(fraction, end, &digits);
        decimals = at - fraction;
        count += decimals;
    }
    if (count == 0) return special_parse(mantissa, end, sign, value);
    for (const char *c = mantissa; count > DIGITS_MAX && (*c == '0' || *c == point); c++) count -= *c == '0';

    int64_t exponent = 0;
    const char *after = exponent_parse(at, end, decimals > 0, &exponent);
    bool known = count <= DIGITS_MAX && scale_exactly(digits, exponent - decimals, value);
    if (!known && !scale_slowly(mantissa, at, point, exponent, value)) return NULL;
    *value *= sign;
    return after;
}

const char *number_special_name(double value) {
    if (isnan(value)) return "NaN";
    return value > 0 ? "Infinity" : "-Infinity";
}

/* The digits of a positive value, such that it is digits × 10^exponent: 15 if they read back, else 17 or 18.
 */
static uint64_t digits_of(double value, int *exponent) {
    int leading = (int)floor(ilogb(value) * 0.30102999566398120); /* the decimal exponent, or one less */
    leading += (long double)value >= powers[leading + 1 + POWER_MAX];
    *exponent = leading - 16;
    uint64_t digits = (uint64_t)llrintl((long double)value * powers[POWER_MAX - *exponent]);
    uint64_t fewer = (digits + 50) / 100;
    double read_back;
    if (!scale_exactly(fewer, *exponent + 2, &read_back) || read_back != value) return digits;
    *exponent += 2;
    return fewer;
}

/* Writes backwards, ending before `end`. Returns the first digit. */
static char *digits_write(uint64_t digits, char *end) {
    do {
        *--end = (char)('0' + digits % 10);
        digits /= 10;
    } while (digits);
    return end;
}

char *number_format(double value, char *text) {
    if (!isfinite(value)) return stpcpy(text, number_special_name(value));
    if (signbit(value)) *text++ = '-';
    if (value == 0) return stpcpy(text, "0.0");
    int exponent;
    uint64_t digits = digits_of(fabs(value), &exponent);
    for (; digits % 10 == 0; digits /= 10) exponent++;
    char buffer[NUMBER_TEXT_MAX], *end = buffer + sizeof buffer;
    const char *first = digits_write(digits, end);
    int count = (int)(end - first), leading = exponent + count - 1;

    bool plain = leading >= -4 && leading < 16;
    int whole = plain ? leading + 1 : 1; /* digits before the point */
    if (whole <= 0) *text++ = '0';
    for (int k = 0; k < whole; k++) *text++ = (char)(k < count ? first[k] : '0');
    *text++ = '.';
    for (int k = whole; k < count || k == whole; k++) *text++ = (char)(k >= 0 && k < count ? first[k] : '0');
    if (plain) return text;
    *text++ = 'e';
    if (leading < 0) *text++ = '-';
    first = digits_write((uint64_t)abs(leading), end);
    return mempcpy(text, first, (size_t)(end - first));
}
