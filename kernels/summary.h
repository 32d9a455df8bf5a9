/* Everything that a reduction can ask of a line of numbers, gathered in one pass. Summaries of parts merge.
 */
#pragma once

#include <string.h>

#include "kernels/body.h"
#include "src/base/array.h"

#define NOWHERE INT64_MAX

/* A NaN counts only in `nan_at`. Positions are along the line, and the first wins a tie. */
struct summary {
    int64_t low, high; /* keys, which order 64-bit integers exactly too */
    int64_t low_at, high_at, nan_at;
    double count, sum, magnitudes;
    /* The mean is shift + offset, so that a large one loses no digits. These three are of the values times
     * `scale`, which keeps `squares`, the sum of squared deviations, from overflowing or vanishing. */
    double shift, offset, squares, scale;
};

/* A row-major array of shape [outer, length, inner], whose lines run along the middle axis. */
struct summary_args {
    const void *values;
    enum dtype dtype; /* any but float128 */
    int64_t outer, length, inner;
    int64_t first_position;
    bool wants_squares;
};

#define SUMMARY_SCALE_STEP 0x1p600
#define SUMMARY_MIDDLE_RANGE 0x1p400

SHARED struct summary summary_empty(void) {
    struct summary empty = {INT64_MAX, INT64_MIN, NOWHERE, NOWHERE, NOWHERE, 0,
                            0,         0,         0,       0,       0,       SUMMARY_SCALE_STEP};
    return empty;
}

SHARED void summary_rescale(struct summary *s, double scale) {
    if (scale >= s->scale) return;
    double ratio = scale / s->scale;
    s->shift *= ratio, s->offset *= ratio, s->squares = s->squares * ratio * ratio, s->scale = scale;
}

/* The squares combine as Chan, Golub and LeVeque have it. */
SHARED void summary_merge(struct summary *s, struct summary other, bool wants_squares) {
    if (other.low < s->low || (other.low == s->low && other.low_at < s->low_at))
        s->low = other.low, s->low_at = other.low_at;
    if (other.high > s->high || (other.high == s->high && other.high_at < s->high_at))
        s->high = other.high, s->high_at = other.high_at;
    if (other.nan_at < s->nan_at) s->nan_at = other.nan_at;
    if (wants_squares && other.count > 0) {
        summary_rescale(s, other.scale);
        summary_rescale(&other, s->scale);
        if (s->count == 0) s->shift = other.shift;
        double gap = (other.shift - s->shift) + (other.offset - s->offset),
               share = other.count / (s->count + other.count);
        s->squares += other.squares + gap * gap * s->count * share;
        s->offset += gap * share;
    }
    s->count += other.count, s->sum += other.sum, s->magnitudes += other.magnitudes;
}

SHARED int64_t bits_of(double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SHARED double double_of(int64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

enum { SUMMARY_BATCH = 8 };

#define BATCH_LOAD(type, word)                                                                               \
    UNROLL                                                                                                   \
    for (int j = 0; j < SUMMARY_BATCH; j++) {                                                                \
        type stored = j < count ? ((const type *)k->values)[first + j * stride] : 0;                         \
        words[j] = word;                                                                                     \
    }                                                                                                        \
    return

/* A word is a 64-bit integer as it is, and the bits of the float64 for any other type. */
SHARED void batch_load(const struct summary_args *k, int64_t first, int64_t stride, int count,
                       int64_t *words) {
    switch (k->dtype) {
    case DTYPE_FLOAT32: BATCH_LOAD(float, bits_of((double)stored));
    case DTYPE_FLOAT16: BATCH_LOAD(uint16_t, bits_of(float16_value(stored)));
    case DTYPE_INT32: BATCH_LOAD(int32_t, bits_of(stored));
    case DTYPE_INT16: BATCH_LOAD(int16_t, bits_of(stored));
    case DTYPE_INT8: BATCH_LOAD(int8_t, bits_of(stored));
    case DTYPE_UINT32: BATCH_LOAD(uint32_t, bits_of(stored));
    case DTYPE_UINT16: BATCH_LOAD(uint16_t, bits_of(stored));
    case DTYPE_UINT8: BATCH_LOAD(uint8_t, bits_of(stored));
    case DTYPE_BOOL: BATCH_LOAD(uint8_t, bits_of(stored != 0));
    default: BATCH_LOAD(int64_t, stored);
    }
}

/* Until the strand ends, `offset` and `squares` are plain sums about the shift, which is its first value. */
SHARED void batch_add(const struct summary_args *k, bool is_integer, const int64_t *words, int count,
                      int32_t done, int32_t places[4], struct summary *s) {
    enum { LOW, HIGH, NAN_PLACE, COUNT };
    double values[SUMMARY_BATCH], magnitudes = 0, sum = 0;
    bool counts[SUMMARY_BATCH];
    UNROLL
    for (int j = 0; j < SUMMARY_BATCH; j++) {
        int64_t word = words[j], key = word < 0 ? INT64_MIN - word : word; /* both zeros give 0 */
        double value = double_of(word);
        if (is_integer && k->dtype == DTYPE_INT64) key = word, value = (double)word;
        if (is_integer && k->dtype == DTYPE_UINT64) key = word ^ INT64_MIN, value = (double)(uint64_t)word;
        counts[j] = j < count && value == value;
        if (value != value && places[NAN_PLACE] < 0) places[NAN_PLACE] = done + j;
        if (counts[j] && (key < s->low || (is_integer && places[LOW] < 0)))
            s->low = key, places[LOW] = done + j;
        if (counts[j] && (key > s->high || (is_integer && places[HIGH] < 0)))
            s->high = key, places[HIGH] = done + j;
        values[j] = counts[j] ? value : 0;
        sum += values[j], magnitudes += fabs(values[j]);
    }
    s->sum += sum, s->magnitudes += magnitudes;
    if (k->wants_squares)
        summary_rescale(s, magnitudes > SUMMARY_MIDDLE_RANGE       ? 1 / SUMMARY_SCALE_STEP
                           : magnitudes > 1 / SUMMARY_MIDDLE_RANGE ? 1
                                                                   : SUMMARY_SCALE_STEP);
    UNROLL
    for (int j = 0; j < SUMMARY_BATCH; j++) {
        if (k->wants_squares && counts[j]) {
            if (places[COUNT] == 0) s->shift = values[j] * s->scale;
            double deviation = values[j] * s->scale - s->shift;
            s->offset += deviation, s->squares += deviation * deviation;
        }
        places[COUNT] += counts[j];
    }
}

/* Of `count` positions of a line, `step` apart from `first` on. */
SHARED struct summary summary_of_strand(const struct summary_args *k, int64_t line, int64_t first,
                                        int64_t step, int32_t count) {
    struct summary s = summary_empty();
    int32_t places[4] = {-1, -1, -1, 0};
    int64_t at = k->inner == 1 ? line * k->length + first
                               : (line / k->inner * k->length + first) * k->inner + line % k->inner;
    for (int32_t done = 0; done < count; done += SUMMARY_BATCH, at += SUMMARY_BATCH * step * k->inner) {
        int64_t words[SUMMARY_BATCH];
        batch_load(k, at, step * k->inner, count - done, words);
        if (k->dtype == DTYPE_INT64 || k->dtype == DTYPE_UINT64)
            batch_add(k, true, words, count - done, done, places, &s);
        else
            batch_add(k, false, words, count - done, done, places, &s);
    }
    first += k->first_position;
    if (places[0] >= 0) s.low_at = first + places[0] * step, s.high_at = first + places[1] * step;
    if (places[2] >= 0) s.nan_at = first + places[2] * step;
    s.count = places[3];
    if (k->wants_squares && s.count > 0) {
        double total = s.offset;
        s.offset = total / s.count;
        s.squares -= total * s.offset;
    }
    return s;
}
