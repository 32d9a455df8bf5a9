/* The Eliashberg sums over frequency through Fourier transforms. One complex signal carries all three
 * sources, extended to negative frequencies: Z's as its odd real part, chi's as its even real part, and phi's
 * as its imaginary part. g is even, so it keeps them apart, and a second forward transform serves as the
 * inverse. */
#pragma once

#include "kernels/eliashberg.h"

#define coupling_spread_args eliashberg_args
BODY void coupling_spread_at(const struct eliashberg_args *k, int64_t i) {
    int64_t number = i / k->transform_length, place = i % k->transform_length;
    int64_t lag = 2 * place < k->transform_length ? place : k->transform_length - place;
    bool is_used = lag < 2 * (int64_t)member_of(k, number).eq.frequencies;
    k->signal[2 * i] = is_used ? k->g[number * 2 * k->largest.frequencies + lag] : 0;
    k->signal[2 * i + 1] = 0;
}

#define gains_take_args eliashberg_args
BODY void gains_take_at(const struct eliashberg_args *k, int64_t i) {
    k->gains[i] = k->spectrum[2 * i] / (double)k->transform_length;
}

#define signal_fill_args eliashberg_args
BODY void signal_fill_at(const struct eliashberg_args *k, int64_t i) {
    struct member m = member_of(k, i / k->transform_length);
    int64_t place = i % k->transform_length, count = m.eq.frequencies,
            n = place < count ? place : k->transform_length - 1 - place;
    k->signal[2 * i] = n < count ? m.sources[SOURCE_CHI * count + n] +
                                       (n == place ? 1 : -1) * m.sources[SOURCE_Z * count + n]
                                 : 0;
    k->signal[2 * i + 1] = n < count ? m.sources[SOURCE_PHI * count + n] : 0;
}

/* mu* is the same at every lag, so it changes only the mean. */
#define spectrum_weigh_args eliashberg_args
BODY void spectrum_weigh_at(const struct eliashberg_args *k, int64_t i) {
    k->spectrum[2 * i] *= k->gains[i];
    k->spectrum[2 * i + 1] *=
        k->gains[i] - (i % k->transform_length ? 0 : member_of(k, i / k->transform_length).eq.mu_star);
}

/* The signal comes back reversed. */
#define signal_update_args eliashberg_args
BODY void signal_update_at(const struct eliashberg_args *k, int64_t i) {
    int64_t number = i / k->largest.frequencies;
    struct member m = member_of(k, number);
    int32_t n = (int32_t)(i % k->largest.frequencies);
    if (n >= m.eq.frequencies) return;
    const double *signal = k->signal + 2 * number * k->transform_length;
    const double *positive = signal + 2 * (n ? k->transform_length - n : 0),
                 *negative = signal + 2 * ((int64_t)n + 1);
    frequency_update(k, &m, number, n, (positive[0] - negative[0]) / 2, (positive[0] + negative[0]) / 2,
                     positive[1]);
}

#define CONVOLUTION_KERNELS(MAP, FOLD)                                                                       \
    MAP(coupling_spread)                                                                                     \
    MAP(gains_take)                                                                                          \
    MAP(signal_fill)                                                                                         \
    MAP(spectrum_weigh)                                                                                      \
    MAP(signal_update)
