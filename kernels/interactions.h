/* The tables that the Eliashberg equations read: the phonons' coupling, and a Coulomb matrix from a formula.
 */
#pragma once

#include "kernels/eliashberg.h"
#include "kernels/grid/program.h"

/* Past SERIES_RATIO times the highest phonon, this many moments give the coupling to the last bit. */
enum { PHONON_MOMENTS = 14, SERIES_RATIO = 4 };

/* The coupling at v is the sum of strength / (square + v²) over the modes. */
struct phonons {
    const double *square, *strength;
    int32_t modes;
    double highest;
    double moments[PHONON_MOMENTS]; /* the sums of strength × (-square / highest²)^n */
};

struct coupling_table_args {
    int members;
    int64_t first_group, line_length;
    struct phonons phonons;
    const struct equations *each;
    int32_t row_length;
    double *g;
};

BODY void coupling_table_at(const struct coupling_table_args *k, int member, int64_t group,
                            struct crew crew) {
    const struct phonons *phonons = &k->phonons;
    int32_t first = (int32_t)group * GROUP_LINES, count = 2 * k->each[member].frequencies;
    double step = 2 * M_PI * k->each[member].temperature, sums[GROUP_LINES] = {0}, squares[GROUP_LINES];
    if (first >= count) return;
    bool is_far = first * step > SERIES_RATIO * phonons->highest;
    EACH_LINE (r) squares[r] = ((first + r) * step) * ((first + r) * step);
    for (int32_t i = crew.lane; !is_far && i < phonons->modes; i += crew.lanes) {
        EACH_LINE (r) sums[r] += phonons->strength[i] * quick_reciprocal(phonons->square[i] + squares[r]);
    }
    if (!is_far) crew_gather(crew, sums, GROUP_LINES);
    for (int r = crew.lane; r < GROUP_LINES && first + r < count; r += crew.lanes) {
        double v = (first + r) * step, ratio = phonons->highest / v, series = 0;
        for (int n = PHONON_MOMENTS - 1; is_far && n >= 0; n--)
            series = series * ratio * ratio + phonons->moments[n];
        k->g[(int64_t)member * k->row_length + first + r] =
            is_far ? series / (v * v) : crew_total(crew, sums, r);
    }
}

enum { FORMULA_SLOTS = 24 };

/* An instruction of a formula in one variable. An operand is a slot, or if negative is `known`. */
struct formula_step {
    enum operation op;
    int8_t to, from[3];
    double known[3];
};

/* Rows of mu(|x_i - x_j|) - mu(x_i + x_j). Finds the first entry that is not finite. */
struct folded_formula_args {
    const struct formula_step *steps;
    const double *x;
    int32_t points;
    int64_t first;
    double *matrix;
};

BODY void folded_formula_at(const struct folded_formula_args *k, int64_t i, struct tally *t) {
    int64_t entry = k->first + i;
    double own = k->x[entry / k->points], other = k->x[entry % k->points], slots[FORMULA_SLOTS][2];
    for (const struct formula_step *step = k->steps;; step++) {
        double values[2] = {fabs(own - other), own + other};
        UNROLL
        for (int side = 0; side < 2; side++) {
            double in[3];
            UNROLL
            for (int j = 0; j < 3; j++)
                in[j] = step->from[j] < 0 ? step->known[j] : slots[step->from[j]][side];
            if (step->op != OP_MAP) values[side] = operation_apply(step->op, in[0], in[1], in[2]);
        }
        slots[step->to][0] = values[0], slots[step->to][1] = values[1];
        if (step->op != OP_OUTPUT) continue;
        k->matrix[entry] = values[0] - values[1];
        if (!isfinite(values[0] - values[1])) tally_first(t, 0, entry);
        return;
    }
}

#define INTERACTION_KERNELS(MAP, FOLD) FOLD(folded_formula)
#define INTERACTION_CREWS(X) X(coupling_table)
