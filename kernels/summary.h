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
    {                                                                                                        \
        const type *at = (const type *)k->values + first;                                                    \
        UNROLL                                                                                               \
        for (int j = 0; j < SUMMARY_BATCH; j++, at += j < count ? stride : 0) {                              \
            type stored = *at;                                                                               \
            words[j] = word;                                                                                 \
        }                                                                                                    \
        return;                                                                                              \
    }

/* A word is a 64-bit integer as it is, and the bits of the float64 for any other type. A short batch repeats
 * its last. */
SHARED void batch_load(const struct summary_args *k, int64_t first, int64_t stride, int count,
                       int64_t *words) {
    switch (k->dtype) {
    case DTYPE_FLOAT32: BATCH_LOAD(float, bits_of((double)stored))
    case DTYPE_FLOAT16: BATCH_LOAD(uint16_t, bits_of(float16_value(stored)))
    case DTYPE_INT32: BATCH_LOAD(int32_t, bits_of(stored))
    case DTYPE_INT16: BATCH_LOAD(int16_t, bits_of(stored))
    case DTYPE_INT8: BATCH_LOAD(int8_t, bits_of(stored))
    case DTYPE_UINT32: BATCH_LOAD(uint32_t, bits_of(stored))
    case DTYPE_UINT16: BATCH_LOAD(uint16_t, bits_of(stored))
    case DTYPE_UINT8: BATCH_LOAD(uint8_t, bits_of(stored))
    case DTYPE_BOOL: BATCH_LOAD(uint8_t, bits_of(stored != 0))
    default: BATCH_LOAD(int64_t, stored)
    }
}

/* A summary under way. Its extremes are words, and its `offset` and `squares` plain sums about its first
 * value. */
struct strand {
    struct summary s;
    int32_t low_at, high_at, nan_at, count;
};

SHARED bool is_wide_integer(enum dtype dtype) {
    return dtype == DTYPE_INT64 || dtype == DTYPE_UINT64;
}

/* Both zeros give 0. */
SHARED int64_t key_of(enum dtype dtype, int64_t word) {
    return dtype == DTYPE_UINT64              ? word ^ INT64_MIN
           : dtype != DTYPE_INT64 && word < 0 ? INT64_MIN - word
                                              : word;
}

SHARED double value_of(enum dtype dtype, int64_t word) {
    return dtype == DTYPE_UINT64  ? (double)(uint64_t)word
           : dtype == DTYPE_INT64 ? (double)word
                                  : double_of(word);
}

/* Of a value that is not NaN. */
SHARED void extremes_add(enum dtype dtype, int64_t word, int32_t place, struct strand *t) {
    bool is_exact = is_wide_integer(dtype);
    if (is_exact ? key_of(dtype, word) < key_of(dtype, t->s.low) : double_of(word) < double_of(t->s.low))
        t->s.low = word, t->low_at = place;
    if (is_exact ? key_of(dtype, word) > key_of(dtype, t->s.high) : double_of(word) > double_of(t->s.high))
        t->s.high = word, t->high_at = place;
}

SHARED void deviation_add(double value, struct summary *s) {
    double deviation = value * s->scale - s->shift;
    s->offset += deviation, s->squares += deviation * deviation;
}

/* `dtype` is float64 for all that converts to it, which the compiler then knows. Gives the batch's sum of
 * magnitudes, and adds each to its place in `across`, if there is one. */
SHARED double batch_add(enum dtype dtype, bool wants_squares, const int64_t *words, int count, int32_t done,
                        struct strand *t, double *across) {
    double sum = 0, magnitudes = 0;
    UNROLL
    for (int j = 0; j < SUMMARY_BATCH; j++)
        sum += value_of(dtype, words[j]), magnitudes += fabs(value_of(dtype, words[j]));
    /* Masks would take a GPU longer than the arithmetic does, so a batch with a gap or a NaN goes one by one.
     */
    bool is_whole = count >= SUMMARY_BATCH && magnitudes == magnitudes;
    if (!is_whole) {
        sum = magnitudes = 0;
        UNROLL
        for (int j = 0; j < SUMMARY_BATCH; j++) {
            double value = value_of(dtype, words[j]);
            if (j < count && value == value) sum += value, magnitudes += fabs(value);
            if (value != value && t->nan_at < 0) t->nan_at = done + j;
        }
    }
    t->s.sum += sum, t->s.magnitudes += magnitudes;
    if (wants_squares)
        summary_rescale(&t->s, magnitudes > SUMMARY_MIDDLE_RANGE       ? 1 / SUMMARY_SCALE_STEP
                               : magnitudes > 1 / SUMMARY_MIDDLE_RANGE ? 1
                                                                       : SUMMARY_SCALE_STEP);
    if (is_whole && t->count > 0) {
        UNROLL
        for (int j = 0; j < SUMMARY_BATCH; j++) extremes_add(dtype, words[j], done + j, t);
        UNROLL
        for (int j = 0; j < SUMMARY_BATCH; j++)
            if (wants_squares) deviation_add(value_of(dtype, words[j]), &t->s);
        UNROLL
        for (int j = 0; j < SUMMARY_BATCH; j++)
            if (across) across[j] += fabs(value_of(dtype, words[j]));
        t->count += SUMMARY_BATCH;
        return magnitudes;
    }
    UNROLL
    for (int j = 0; j < SUMMARY_BATCH; j++) {
        double value = value_of(dtype, words[j]);
        if (j >= count || value != value) continue;
        if (t->count++ == 0)
            t->s.low = t->s.high = words[j], t->low_at = t->high_at = done + j,
            t->s.shift = value * t->s.scale;
        extremes_add(dtype, words[j], done + j, t);
        if (wants_squares) deviation_add(value, &t->s);
        if (across) across[j] += fabs(value);
    }
    return magnitudes;
}

/* Batches start `batch_step` positions apart from `first` on, and their elements are `step` apart. */
SHARED int64_t place_position(int32_t place, int64_t first, int64_t batch_step, int64_t step) {
    return first + place / SUMMARY_BATCH * batch_step + place % SUMMARY_BATCH * step;
}

SHARED struct summary strand_summary(const struct strand *t, enum dtype dtype, int64_t first,
                                     int64_t batch_step, int64_t step) {
    struct summary s = t->s;
    if (t->nan_at >= 0) s.nan_at = place_position(t->nan_at, first, batch_step, step);
    if (t->count == 0) return s;
    s.low = key_of(dtype, s.low), s.high = key_of(dtype, s.high);
    s.low_at = place_position(t->low_at, first, batch_step, step);
    s.high_at = place_position(t->high_at, first, batch_step, step);
    s.count = t->count;
    s.offset = t->s.offset / s.count;
    s.squares -= t->s.offset * s.offset;
    return s;
}

SHARED struct strand strand_walk(const struct summary_args *k, enum dtype dtype, int64_t at, int64_t stride,
                                 int32_t count) {
    struct strand t = {summary_empty(), -1, -1, -1, 0};
    int64_t words[SUMMARY_BATCH];
    for (int32_t done = 0; done < count; done += SUMMARY_BATCH, at += SUMMARY_BATCH * stride) {
        if (count - done >= SUMMARY_BATCH)
            batch_load(k, at, stride, SUMMARY_BATCH, words);
        else
            batch_load(k, at, stride, count - done, words);
        batch_add(dtype, k->wants_squares, words, count - done, done, &t, NULL);
    }
    return t;
}

/* Of `count` positions of a line, `step` apart from `first` on. */
SHARED struct summary summary_of_strand(const struct summary_args *k, int64_t line, int64_t first,
                                        int64_t step, int32_t count) {
    int64_t at = k->inner == 1 ? line * k->length + first
                               : (line / k->inner * k->length + first) * k->inner + line % k->inner;
    struct strand t = is_wide_integer(k->dtype) ? strand_walk(k, k->dtype, at, step * k->inner, count)
                                                : strand_walk(k, DTYPE_FLOAT64, at, step * k->inner, count);
    return strand_summary(&t, k->dtype, first + k->first_position, SUMMARY_BATCH * step, step);
}
