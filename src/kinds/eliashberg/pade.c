/* The gap at real frequencies, from a continued fraction through its values at imaginary ones (Vidberg and
 * Serene). */
#include "src/kinds/eliashberg/modes.h"

#include <complex.h>
#include <stdlib.h>
#include <sys/param.h>

/* An edge that is less certain than this share of itself is not given. */
#define SPREAD_MAX 0.25
enum { POINTS_MAX = 96, ORDERS = 5, EDGE_SCAN_STEPS = 48 };

typedef long double complex wide;
#define IMAGINARY_UNIT ((wide)I)

/* Passes through the values at i × frequency[k], for k below any order up to its own. */
struct fraction {
    int order;
    long double frequency[POINTS_MAX];
    wide terms[POINTS_MAX];
};

/* Points spread out quadratically where there are many, so that they reach past the phonons at any
 * temperature. */
static void fraction_fit(const double *delta, int32_t count, double temperature, double reach,
                         struct fraction *f) {
    double last = fmin(count - 1, fmax(POINTS_MAX - 1, reach / (2 * M_PI * temperature)));
    f->order = MIN(count, POINTS_MAX);
    for (int k = 0; k < f->order; k++) {
        int64_t n = k + (int64_t)((last - (f->order - 1)) * k * k / MAX(1, (f->order - 1) * (f->order - 1)));
        f->frequency[k] = matsubara(temperature, n), f->terms[k] = delta[n];
    }
    for (int p = 1; p < f->order; p++) {
        for (int k = p; k < f->order; k++) {
            if (f->terms[k] == 0)
                f->order = k;
            else
                f->terms[k] = (f->terms[p - 1] - f->terms[k]) /
                              (IMAGINARY_UNIT * (f->frequency[k] - f->frequency[p - 1]) * f->terms[k]);
        }
    }
}

/* From the inside out, with one division at the end. long double has the range for that. */
static wide fraction_at(const struct fraction *f, int order, double omega) {
    wide above = 1, below = 1;
    for (int k = order - 1; k > 0; k--) {
        wide next = above + f->terms[k] * ((long double)omega - IMAGINARY_UNIT * f->frequency[k - 1]) * below;
        below = above, above = next;
    }
    return f->terms[0] * below / above;
}

static bool is_below_gap(const struct fraction *f, int order, double omega) {
    return creall(fraction_at(f, order, omega)) > (long double)omega;
}

/* The solution of w = Re Delta(w) that is nearest to `start` on the side that it points to. */
static double edge_find(const struct fraction *f, int order, double start) {
    bool rises = is_below_gap(f, order, start);
    double near = start, far = start;
    for (int k = 0; is_below_gap(f, order, far) == rises; k++) {
        if (k == EDGE_SCAN_STEPS) return NAN;
        near = far, far *= rises ? 1.03 : 1 / 1.03;
    }
    for (int k = 0; k < 30; k++)
        *(is_below_gap(f, order, (near + far) / 2) == rises ? &near : &far) = (near + far) / 2;
    return (near + far) / 2;
}

struct estimate {
    double edge;
    int order;
};

static int lower_first(const void *a, const void *b) {
    double first = ((const struct estimate *)a)->edge, second = ((const struct estimate *)b)->edge;
    return (first > second) - (first < second);
}

void gap_continue(const double *delta, int32_t count, double temperature, double highest,
                  struct real_axis *axis) {
    struct fraction f = {0};
    struct estimate found[ORDERS];
    int found_count = 0;
    fraction_fit(delta, count, temperature, 2 * highest, &f);
    for (int k = 0; k < ORDERS && delta[0] > 0; k++) {
        int order = f.order - k * f.order / (2 * ORDERS);
        double edge = edge_find(&f, order, delta[0]);
        if (!isnan(edge)) found[found_count++] = (struct estimate){edge, order};
    }
    /* One order may have a stray pole near the edge, so the median counts. */
    qsort(found, (size_t)found_count, sizeof *found, lower_first);
    bool has_edge = 2 * found_count > ORDERS;
    axis->edge = has_edge ? found[found_count / 2].edge : delta[0] > 0 ? (double)NAN : 0;
    axis->spread = has_edge ? found[found_count - 1].edge - found[0].edge : axis->edge;
    /* Values at imaginary frequencies hardly show what thermal phonons do to the edge, and all orders miss it
     * alike. */
    if (has_edge) axis->spread = fmax(axis->spread, 2 * axis->blur);
    if (axis->spread > SPREAD_MAX * axis->edge) axis->edge = axis->spread = NAN;
    for (int k = 0; k < REAL_AXIS_POINTS; k++) {
        axis->omega[k] = highest * k / (REAL_AXIS_POINTS - 1);
        wide value = delta[0] > 0
                         ? fraction_at(&f, has_edge ? found[found_count / 2].order : f.order, axis->omega[k])
                         : 0;
        axis->real[k] = (double)creall(value), axis->imaginary[k] = (double)cimagl(value);
    }
}
