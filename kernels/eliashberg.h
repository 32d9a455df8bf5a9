/* One plain iteration of the Eliashberg equations of docs/eliashberg.md, for a batch of independent members.
 *
 * With G = 1 / ((wZ)² + X² + P²), sums over energy give a source for each frequency, and sums over frequency
 * one for each energy. The first are convolved with the coupling g, directly or through a transform, and the
 * second are multiplied by the Coulomb matrix. G is never stored. */
#pragma once

#include "kernels/crew.h"

enum band_model { MODEL_Z_CHI, MODEL_FLAT, MODEL_DOS };
enum { SOURCE_Z, SOURCE_CHI, SOURCE_PHI, SOURCES };

struct equations {
    double temperature, mu_star;
    double fermi_dos; /* 1 for a flat band, and 1/2 for the half band of the Z-chi problem */
    double filling;
    int32_t frequencies, energies;
};

/* Each array has a row for every member, as long as the largest needs. */
struct eliashberg_args {
    int members;
    int64_t first_group, line_length;
    enum band_model model;
    bool is_linear; /* only phi and the field are wanted */
    bool holds_filling, has_exact_tail;
    struct equations largest; /* or the only one */
    const struct equations *each;
    int64_t stride; /* of a state */
    const double *in;
    double *out;

    const double *g;      /* 2 N */
    const double *z_base; /* N; what Z is with no source, if not 1 */
    const double *energy, *weight;
    double *sources, *energy_sources;

    /* All members share it. With a DOS it has a grid of its own: energy j is `fraction` of the way from point
     * `cell` to the next. */
    const double *matrix;
    int32_t field_points;
    const int32_t *cell;
    const double *fraction;
    /* Rows of which a driver has a nearer copy. */
    const double *held;
    int32_t held_first, held_rows;

    int64_t transform_length;  /* at least 4 N; 0 for direct sums */
    double *signal, *spectrum; /* complex */
    double *gains;
};

/* Where the parts of a state start. The field is Chi(x), or the Coulomb part of P. A state holds P times any
 * factor, and at `level` what makes up for that in P², so a level of 0 gives the linearised equations. */
struct state_layout {
    int32_t chi, potential, level, phi, field, end;
};

SHARED struct state_layout state_layout_of(const struct eliashberg_args *k, int32_t frequencies) {
    struct state_layout at;
    at.chi = frequencies;
    at.potential = at.chi + (k->model == MODEL_DOS ? frequencies : 0);
    at.level = at.potential + (k->model == MODEL_DOS);
    at.phi = at.level + (k->model != MODEL_Z_CHI);
    at.field = at.phi + (k->model != MODEL_Z_CHI ? frequencies : 0);
    at.end = at.field + k->field_points;
    return at;
}

SHARED double matsubara(double temperature, int64_t n) {
    return (double)(2 * n + 1) * M_PI * temperature;
}

/* One member's share of the arguments. */
struct member {
    struct equations eq;
    struct state_layout at;
    const double *in;
    double *out, *sources;
    int64_t first_energy;
};

BODY struct member member_of(const struct eliashberg_args *k, int64_t number) {
    struct member m;
    m.eq = k->members == 1 ? k->largest : k->each[number];
    m.at = state_layout_of(k, m.eq.frequencies);
    m.in = k->in + number * k->stride, m.out = k->out + number * k->stride;
    m.sources = k->sources + number * SOURCES * k->largest.frequencies;
    m.first_energy = number * k->largest.energies;
    return m;
}

/* 2T × the sum of 1 / (w² + q²) over the frequencies that are left out. That is the imaginary part of a
 * digamma function, whose asymptotic series is exact in float64 from SERIES_START on. */
BODY double frequency_tail(const struct equations *eq, double energy) {
    enum { SERIES_START = 24 };
    double q = fabs(energy) / (2 * M_PI * eq->temperature), n = larger(eq->frequencies, SERIES_START),
           sum = 0;
    for (int m = eq->frequencies; m < SERIES_START; m++) sum += 1 / ((m + 0.5) * (m + 0.5) + q * q);
    sum += q > 1e-9 * n ? atan(q / n) / q : 1 / n;
    /* Powers of 1 / (n + iq)², with their imaginary parts over q. */
    const double terms[] = {1. / 24, -7. / 960, 31. / 8064, -127. / 30720};
    double size = 1 / (n * n + q * q), square = (n * n - q * q) * size * size,
           square_over_q = -2 * n * size * size;
    double power = square, power_over_q = square_over_q;
    UNROLL
    for (int t = 0; t < 4; t++) {
        sum += terms[t] * power_over_q;
        double next = power * square - power_over_q * square_over_q * q * q;
        power_over_q = power * square_over_q + power_over_q * square, power = next;
    }
    return sum / (2 * M_PI * M_PI * eq->temperature);
}

/* ---- Sources. */

BODY double interpolated(const struct eliashberg_args *k, const double *points, int64_t j) {
    return points[k->cell[j]] + k->fraction[j] * (points[k->cell[j] + 1] - points[k->cell[j]]);
}

/* What a frequency or an energy adds to X and to P, and for a frequency wZ. */
struct pair_side {
    double shift, pairing, width;
};

BODY struct pair_side frequency_side(const struct member *m, bool has_dos, int32_t n) {
    struct pair_side side = {has_dos ? m->in[m->at.chi + n] : 0, has_dos ? m->in[m->at.phi + n] : 0,
                             matsubara(m->eq.temperature, n) * m->in[n]};
    return side;
}

BODY struct pair_side energy_side(const struct eliashberg_args *k, const struct member *m, bool has_dos,
                                  int32_t j) {
    const double *field = m->in + m->at.field;
    double energy = k->energy[m->first_energy + j];
    struct pair_side side = {energy + (has_dos ? -m->in[m->at.potential] : field[j]), 0, 0};
    if (!has_dos && j == 0) side.shift = 0;
    if (has_dos && k->matrix) side.pairing = interpolated(k, field, m->first_energy + j);
    return side;
}

BODY void sources_store(const struct eliashberg_args *k, const struct member *m, int32_t n, double z,
                        double chi, double phi) {
    /* In a transform, what is not wanted would only add its rounding errors to phi. */
    m->sources[SOURCE_Z * m->eq.frequencies + n] = k->is_linear ? 0 : z;
    m->sources[SOURCE_CHI * m->eq.frequencies + n] = k->is_linear ? 0 : chi;
    m->sources[SOURCE_PHI * m->eq.frequencies + n] = phi;
}

/* Sums over energies for a group of frequencies, or the reverse. */
BODY void pairs_sum(const struct eliashberg_args *k, const struct member *m, bool has_dos, bool by_frequency,
                    int32_t first, struct crew crew, double *sums) {
    double shift[GROUP_LINES], pairing[GROUP_LINES], own[GROUP_LINES],
        level = has_dos ? m->in[m->at.level] : 0;
    UNROLL
    for (int r = 0; r < GROUP_LINES; r++) {
        struct pair_side line = by_frequency
                                    ? frequency_side(m, has_dos, line_in(first, r, m->eq.frequencies))
                                    : energy_side(k, m, has_dos, line_in(first, r, m->eq.energies));
        shift[r] = line.shift, pairing[r] = line.pairing;
        own[r] = by_frequency ? line.width * line.width : has_dos ? 0 : line.shift * line.shift;
    }
    int32_t count = by_frequency ? m->eq.energies : m->eq.frequencies;
    EACH_ROUND (done, count, crew) {
        struct pair_side sides[TERMS_AT_ONCE];
        double weights[TERMS_AT_ONCE];
        EACH_TERM (t) {
            int32_t i = term_place_of(crew, done, t, count).at;
            sides[t] = by_frequency ? energy_side(k, m, has_dos, i) : frequency_side(m, has_dos, i);
            weights[t] = by_frequency ? k->weight[m->first_energy + i] : 1;
        }
        loads_finish();
        EACH_TERM (t) {
            struct pair_side other = sides[t];
            double weight = term_place_of(crew, done, t, count).counts ? weights[t] : 0;
            double others = !by_frequency ? other.width * other.width
                            : has_dos     ? 0
                                          : other.shift * other.shift;
            EACH_LINE (r) {
                double x = shift[r] + other.shift, p = pairing[r] + other.pairing;
                double g = weight * quick_reciprocal(has_dos ? own[r] + others + x * x + level * p * p
                                                             : own[r] + others);
                sums[r] += has_dos && !by_frequency ? g * p : g;
                if (has_dos && by_frequency)
                    sums[GROUP_LINES + r] += g * x, sums[2 * GROUP_LINES + r] += g * p;
            }
        }
    }
    crew_gather(crew, sums, has_dos && by_frequency ? CREW_SUMS : GROUP_LINES);
}

BODY void frequency_sources(const struct eliashberg_args *k, const struct member *m, bool has_dos,
                            int32_t first, struct crew crew) {
    double sums[CREW_SUMS] = {0};
    pairs_sum(k, m, has_dos, true, first, crew, sums);
    for (int r = crew.lane; r < GROUP_LINES && first + r < m->eq.frequencies; r += crew.lanes)
        sources_store(k, m, first + r, frequency_side(m, false, first + r).width * crew_total(crew, sums, r),
                      has_dos ? crew_total(crew, sums, GROUP_LINES + r) : 0,
                      has_dos ? crew_total(crew, sums, 2 * GROUP_LINES + r) : 0);
}

BODY void energy_sources(const struct eliashberg_args *k, const struct member *m, bool has_dos, int32_t first,
                         struct crew crew) {
    double sums[CREW_SUMS] = {0};
    pairs_sum(k, m, has_dos, false, first, crew, sums);
    for (int r = crew.lane; r < GROUP_LINES && first + r < m->eq.energies; r += crew.lanes) {
        struct pair_side side = energy_side(k, m, has_dos, first + r);
        double sum = 2 * m->eq.temperature * crew_total(crew, sums, r);
        if (has_dos)
            sum = -sum - side.pairing *
                             frequency_tail(&m->eq, sqrt(side.shift * side.shift +
                                                         m->in[m->at.level] * side.pairing * side.pairing));
        else
            sum = side.shift * (sum + (k->has_exact_tail ? frequency_tail(&m->eq, side.shift) : 0));
        k->energy_sources[m->first_energy + first + r] = k->weight[m->first_energy + first + r] * sum;
    }
}

SHARED int32_t source_groups(const struct eliashberg_args *k) {
    return groups_of(k->largest.frequencies) + (k->matrix ? groups_of(k->largest.energies) : 0);
}

BODY void sources_make(const struct eliashberg_args *k, bool has_dos, int number, int64_t group,
                       struct crew crew) {
    struct member m = member_of(k, number);
    int32_t frequency = (int32_t)group * GROUP_LINES,
            energy = frequency - groups_of(k->largest.frequencies) * GROUP_LINES;
    if (frequency < m.eq.frequencies) frequency_sources(k, &m, has_dos, frequency, crew);
    if (energy >= 0 && energy < m.eq.energies) energy_sources(k, &m, has_dos, energy, crew);
}

#define z_chi_sources_args eliashberg_args
BODY void z_chi_sources_at(const struct eliashberg_args *k, int member, int64_t group, struct crew crew) {
    sources_make(k, false, member, group, crew);
}

#define dos_sources_args eliashberg_args
BODY void dos_sources_at(const struct eliashberg_args *k, int member, int64_t group, struct crew crew) {
    sources_make(k, true, member, group, crew);
}

/* Over a flat band the integral of G is pi / sqrt((wZ)² + P²). */
#define flat_sources_args eliashberg_args
BODY void flat_sources_at(const struct eliashberg_args *k, int64_t i) {
    struct member m = member_of(k, i / k->largest.frequencies);
    int32_t n = (int32_t)(i % k->largest.frequencies);
    if (n >= m.eq.frequencies) return;
    double width = frequency_side(&m, false, n).width, phi = m.in[m.at.phi + n];
    double integral = M_PI / sqrt(width * width + m.in[m.at.level] * phi * phi);
    sources_store(k, &m, n, width * integral, 0, phi * integral);
}

/* ---- The new state. */

/* From the sources' convolutions at frequency n. */
BODY void frequency_update(const struct eliashberg_args *k, const struct member *m, int64_t number, int32_t n,
                           double z, double chi, double phi) {
    double scale = m->eq.temperature / m->eq.fermi_dos;
    m->out[n] = (k->z_base ? k->z_base[number * k->largest.frequencies + n] : 1) +
                scale * z / matsubara(m->eq.temperature, n);
    if (k->model == MODEL_DOS) m->out[m->at.chi + n] = -scale * chi;
    if (k->model != MODEL_Z_CHI) m->out[m->at.phi + n] = scale * phi;
}

BODY void direct_update(const struct eliashberg_args *k, const struct member *m, bool has_gap, int64_t number,
                        int32_t first, struct crew crew) {
    const double *g = k->g + number * 2 * k->largest.frequencies;
    int32_t count = m->eq.frequencies;
    double sums[CREW_SUMS] = {0};
    UNROLL_SOME
    for (int32_t i = crew.lane; i < count; i += crew.lanes) {
        EACH_LINE (r) {
            int32_t n = line_in(first, r, count);
            double near = g[n > i ? n - i : i - n], far = g[n + i + 1];
            sums[r] += (near - far) * m->sources[SOURCE_Z * count + i];
            if (!has_gap) continue;
            sums[GROUP_LINES + r] += (near + far) * m->sources[SOURCE_CHI * count + i];
            sums[2 * GROUP_LINES + r] +=
                (near + far - 2 * m->eq.mu_star) * m->sources[SOURCE_PHI * count + i];
        }
    }
    crew_gather(crew, sums, has_gap ? CREW_SUMS : GROUP_LINES);
    for (int r = crew.lane; r < GROUP_LINES && first + r < count; r += crew.lanes)
        frequency_update(k, m, number, first + r, crew_total(crew, sums, r),
                         has_gap ? crew_total(crew, sums, GROUP_LINES + r) : 0,
                         has_gap ? crew_total(crew, sums, 2 * GROUP_LINES + r) : 0);
}

BODY void field_update(const struct eliashberg_args *k, const struct member *m, bool has_dos, int32_t first,
                       struct crew crew) {
    const double *rows[GROUP_LINES];
    double sums[GROUP_LINES] = {0};
    UNROLL
    for (int r = 0; r < GROUP_LINES; r++) {
        int64_t row = line_in(first, r, k->field_points), near = row - k->held_first;
        rows[r] = near < k->held_rows ? k->held + near * k->field_points : k->matrix + row * k->field_points;
    }
    int32_t count = k->matrix ? m->eq.energies : 0;
    EACH_ROUND (done, count, crew) {
        double sources[TERMS_AT_ONCE], entries[TERMS_AT_ONCE][GROUP_LINES];
        EACH_TERM (t) {
            int32_t j = term_place_of(crew, done, t, count).at;
            sources[t] = k->energy_sources[m->first_energy + j];
            UNROLL
            for (int r = 0; r < GROUP_LINES; r++)
                entries[t][r] = has_dos ? interpolated(k, rows[r], m->first_energy + j) : rows[r][j];
        }
        loads_finish();
        EACH_TERM (t) {
            UNROLL
            for (int r = 0; r < GROUP_LINES; r++)
                sums[r] += (term_place_of(crew, done, t, count).counts ? sources[t] : 0) * entries[t][r];
        }
    }
    crew_gather(crew, sums, GROUP_LINES);
    for (int r = crew.lane; r < GROUP_LINES && first + r < k->field_points; r += crew.lanes)
        m->out[m->at.field + first + r] = crew_total(crew, sums, r);
}

BODY void potential_update(const struct eliashberg_args *k, const struct member *m, struct crew crew) {
    double potential = m->in[m->at.potential], filling[1] = {0},
           cutoff = matsubara(m->eq.temperature, m->eq.frequencies);
    bool moves = k->holds_filling && !k->is_linear;
    for (int32_t j = crew.lane; moves && j < m->eq.energies; j += crew.lanes) {
        double y = k->energy[m->first_energy + j] - potential;
        filling[0] +=
            k->weight[m->first_energy + j] *
            (1 - (k->has_exact_tail ? 2 * y * frequency_tail(&m->eq, y) : M_2_PI * atan(y / cutoff)));
    }
    for (int32_t n = crew.lane; moves && n < m->eq.frequencies; n += crew.lanes)
        filling[0] -= 4 * m->eq.temperature * m->sources[SOURCE_CHI * m->eq.frequencies + n];
    crew_gather(crew, filling, 1);
    if (crew.lane == 0)
        m->out[m->at.potential] =
            potential + (moves ? (m->eq.filling - crew_total(crew, filling, 0)) / (2 * m->eq.fermi_dos) : 0);
}

SHARED int32_t direct_groups(const struct eliashberg_args *k) {
    return k->transform_length ? 0 : groups_of(k->largest.frequencies);
}

SHARED int32_t update_groups(const struct eliashberg_args *k) {
    return groups_of(k->field_points) + direct_groups(k) + (k->model == MODEL_DOS);
}

BODY void state_update(const struct eliashberg_args *k, bool has_gap, int number, int64_t group,
                       struct crew crew) {
    struct member m = member_of(k, number);
    int32_t direct = (int32_t)group - groups_of(k->field_points);
    if (direct < 0)
        field_update(k, &m, has_gap, (int32_t)group * GROUP_LINES, crew);
    else if (has_gap && direct == direct_groups(k))
        potential_update(k, &m, crew);
    else if (direct * GROUP_LINES < m.eq.frequencies)
        direct_update(k, &m, has_gap, number, direct * GROUP_LINES, crew);
}

#define z_chi_update_args eliashberg_args
BODY void z_chi_update_at(const struct eliashberg_args *k, int member, int64_t group, struct crew crew) {
    state_update(k, false, member, group, crew);
}

#define gap_update_args eliashberg_args
BODY void gap_update_at(const struct eliashberg_args *k, int member, int64_t group, struct crew crew) {
    state_update(k, true, member, group, crew);
}

#define ELIASHBERG_KERNELS(MAP, FOLD) MAP(flat_sources)
#define ELIASHBERG_CREWS(X)                                                                                  \
    X(z_chi_sources)                                                                                         \
    X(dos_sources)                                                                                           \
    X(z_chi_update)                                                                                          \
    X(gap_update)
