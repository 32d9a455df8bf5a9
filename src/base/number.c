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
#include <sys/param.h>

_Static_assert(LDBL_MANT_DIG >= 64, "long double must be wider than double");

enum { POWER_MAX = 350, DIGITS_MAX = 19, PRINTED_DIGITS = 17, TOKEN_MAX = 800 };
#define EACH_BYTE UINT64_C(0x0101010101010101)

/* mantissa × 2^(exponent - 64), with the mantissa's top bit set. */
struct binary {
    uint64_t mantissa;
    int exponent;
};

static struct binary powers[2 * POWER_MAX + 1];

__attribute__((constructor)) static void powers_fill(void) {
    for (int exponent = -POWER_MAX; exponent <= POWER_MAX; exponent++) {
        char text[16];
        snprintf(text, sizeof text, "1e%d", exponent);
        struct binary *power = &powers[exponent + POWER_MAX];
        power->mantissa = (uint64_t)roundl(ldexpl(frexpl(strtold(text, NULL), &power->exponent), 64));
    }
}

static inline uint64_t product_high(uint64_t a, uint64_t b) {
    return (uint64_t)((unsigned __int128)a * b >> 64);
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
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word) ^ '0' * EACH_BYTE;
        if ((word | (word + 6 * EACH_BYTE)) & 0xf0 * EACH_BYTE) break;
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
    uint64_t product = product_high(digits << zeros, powers[exponent + POWER_MAX].mantissa);
    int extra = 10 + (int)(product >> 63); /* bits beyond the 53 */
    int64_t past_half = (int64_t)(product & ((1U << extra) - 1)) - (1 << (extra - 1));
    int64_t biased =
        powers[exponent + POWER_MAX].exponent + extra - zeros + (DBL_MANT_DIG - 1) + (DBL_MAX_EXP - 1);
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

/* Of a finite value that is not zero. */
static struct binary binary_of(double value) {
    enum { FRACTION_BITS = DBL_MANT_DIG - 1 };
    uint64_t bits;
    memcpy(&bits, &(double){fabs(value)}, sizeof bits);
    int biased = MAX(1, (int)(bits >> FRACTION_BITS));
    uint64_t whole = bits - ((uint64_t)(biased - 1) << FRACTION_BITS);
    int zeros = __builtin_clzll(whole);
    return (struct binary){whole << zeros, biased - (DBL_MAX_EXP - 1) - FRACTION_BITS + 64 - zeros};
}

/* PRINTED_DIGITS digits, of which the last two are zero if the rest read back. `leading` is the first one's
 * power of ten. */
static uint64_t digits_of(double value, int *leading) {
    struct binary binary = binary_of(value);
    *leading = (binary.exponent - 1) * 78913 >> 18; /* times log10(2): the answer, or one less */
    struct binary next = powers[*leading + 1 + POWER_MAX];
    *leading += (binary.exponent == next.exponent) & (binary.mantissa >= next.mantissa);
    *leading += binary.exponent > next.exponent;
    int last = *leading - (PRINTED_DIGITS - 1);
    struct binary scale = powers[POWER_MAX - last];
    uint64_t doubled =
        product_high(binary.mantissa, scale.mantissa) >> (63 - binary.exponent - scale.exponent);
    uint64_t digits = (doubled + 1) / 2, fewer = (digits + 50) / 100;
    double read_back;
    if (scale_exactly(fewer, last + 2, &read_back) && read_back == fabs(value)) digits = 100 * fewer;
    bool has_carried = digits == UINT64_C(100000000000000000);
    *leading += has_carried;
    return has_carried ? digits / 10 : digits;
}

/* The halves, quarters and eighths are split side by side, in one word. */
static void eight_digits_write(uint64_t digits, char *text) {
    uint64_t word = digits / 10000 | digits % 10000 << 32;
    uint64_t high = word * 10486 >> 20 & 0x0000007f0000007f;
    word = high | (word - 100 * high) << 16;
    high = word * 103 >> 10 & 0x000f000f000f000f;
    word = htole64((high | (word - 10 * high) << 8) + '0' * EACH_BYTE);
    memcpy(text, &word, sizeof word);
}

static char *exponent_write(int exponent, char *text) {
    char digits[8];
    int length = 1 + (abs(exponent) >= 10) + (abs(exponent) >= 100);
    eight_digits_write((uint64_t)abs(exponent), digits);
    *text++ = 'e';
    if (exponent < 0) *text++ = '-';
    for (int k = length; k > 0; k--) *text++ = digits[sizeof digits - (size_t)k];
    return text;
}

char *number_format(double value, char *text) {
    if (!isfinite(value)) return stpcpy(text, number_special_name(value));
    *text = '-';
    text += signbit(value) != 0;
    if (value == 0) return stpcpy(text, "0.0");
    int leading;
    uint64_t digits = digits_of(value, &leading);
    bool is_plain = leading >= -4 && leading < PRINTED_DIGITS - 1;
    int whole = is_plain ? leading + 1 : 1; /* digits before the point */

    /* The digits go where the fraction belongs, and those before the point then move up. */
    stpcpy(text, "0.000");
    char *first = text + (whole > 0 ? 1 : 2 - whole), *end = first + PRINTED_DIGITS;
    *first = (char)('0' + digits / 100000000 / 100000000);
    eight_digits_write(digits / 100000000 % 100000000, first + 1);
    eight_digits_write(digits % 100000000, first + 9);
    memmove(text, first, (size_t)MAX(0, whole));
    text[MAX(1, whole)] = '.';
    while (end[-1] == '0' && end[-2] != '.') end--;
    return is_plain ? end : exponent_write(leading, end);
}
