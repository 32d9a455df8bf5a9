/* The searches that the host steers while the device iterates a batch: for a fixed point, and for the top
 * eigenvalue of the linearised gap equation. */
#pragma once

#include "src/kinds/eliashberg/batch.h"
#include "src/kinds/task.h"

/* One member's answer. */
struct solution {
    struct equations eq;
    double *state;
    /* The Fermi energy lies this far from this point of the field to the next. */
    int32_t fermi_point;
    double fermi_fraction;
    double widest_shift, potential_gain; /* with a DOS: how far the chemical potential can move, and how much
                                            of its step is wise */
    double eigenvalue, change;
    int64_t iterations;
};

struct search {
    struct task *task;
    struct batch *batch;
    struct solution **solutions; /* one for each member */
    double tolerance;
    int64_t max_iterations;
    double phonon_energy; /* a typical one */
    bool reports;
};

/* P at the Fermi energy and frequency n. */
double pairing_at(const struct solution *solution, const double *state, struct state_layout at, int32_t n);

/* From the given states: Z and Chi of the Z-chi problem, or else the normal state. */
MUST_USE enum status normal_states_find(const struct search *search);

/* From normal states. Leaves the eigenvector in phi and the field, with P = 1 at the first frequency. */
MUST_USE enum status eigenvalues_find(const struct search *search);

/* From those. Where the eigenvalue is at most 1, the gap is 0. */
MUST_USE enum status gaps_find(const struct search *search);

/* The largest change from one state to the next, in each part relative to that part's largest magnitude. */
double state_change(const struct search *search, const struct equations *eq, bool has_gap, const double *in,
                    const double *out);
