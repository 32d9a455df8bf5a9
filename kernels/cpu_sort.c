/* A stable radix sort from the least significant digit, in which each thread has a stretch of the pairs. */
#include "kernels/cpu.h"

#include <string.h>
#include <sys/param.h>

#include "src/base/parallel.h"

enum { DIGIT_BITS_MAX = 11, STRETCH_MIN = 1 << 15 };

struct pairs {
    uint32_t *keys;
    int32_t *values;
};

struct pass {
    struct pairs from, to;
    int64_t stretch;
    int shift;
    uint32_t digits;
    int64_t *places; /* for each stretch and digit: a count, and then where its next pair goes */
};

static void stretch_count(void *context, int64_t begin, int64_t end) {
    const struct pass pass = *(const struct pass *)context;
    int64_t *counts = pass.places + begin / pass.stretch * pass.digits;
    memset(counts, 0, sizeof *counts * pass.digits);
    for (int64_t i = begin; i < end; i++) counts[pass.from.keys[i] >> pass.shift & (pass.digits - 1)]++;
}

static void places_assign(const struct pass *pass, int64_t stretches) {
    int64_t next = 0;
    for (uint32_t digit = 0; digit < pass->digits; digit++)
        for (int64_t k = 0; k < stretches; k++) {
            int64_t *place = &pass->places[k * pass->digits + digit], count = *place;
            *place = next;
            next += count;
        }
}

static void stretch_move(void *context, int64_t begin, int64_t end) {
    const struct pass pass = *(const struct pass *)context;
    int64_t *places = pass.places + begin / pass.stretch * pass.digits;
    for (int64_t i = begin; i < end; i++) {
        int64_t to = places[pass.from.keys[i] >> pass.shift & (pass.digits - 1)]++;
        pass.to.keys[to] = pass.from.keys[i];
        pass.to.values[to] = pass.from.values[i];
    }
}

enum status cpu_sort(struct stream *stream, struct arena *scratch, uint32_t *keys, int32_t *values,
                     int64_t count, int bits) {
    (void)stream;
    /* After an even number of passes the pairs are back where they began. */
    int passes = 2 * howmany(bits, 2 * DIGIT_BITS_MAX), digit_bits = howmany(bits, MAX(passes, 1)),
        threads = parallel_threads();
    struct pass pass = {.stretch = MAX(STRETCH_MIN, howmany(count, threads)), .digits = 1U << digit_bits};
    pass.from.keys = keys, pass.from.values = values;
    int64_t stretches = howmany(count, pass.stretch);
    TRY(ALLOC(scratch, pass.to.keys, count));
    TRY(ALLOC(scratch, pass.to.values, count));
    TRY(ALLOC(scratch, pass.places, stretches * pass.digits));
    for (; passes > 0; passes--, pass.shift += digit_bits) {
        parallel_for(count, pass.stretch, stretch_count, &pass);
        places_assign(&pass, stretches);
        parallel_for(count, pass.stretch, stretch_move, &pass);
        struct pairs sorted = pass.to;
        pass.to = pass.from, pass.from = sorted;
    }
    return OK;
}
