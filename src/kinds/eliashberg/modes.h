/* The parts of the eliashberg kind in the worker. */
#pragma once

#include "src/kinds/eliashberg/band.h"
#include "src/kinds/eliashberg/converge.h"
#include "src/kinds/eliashberg/spectrum.h"

struct z_chi {
    int32_t frequencies;
    struct array x, g, initial_z, initial_chi; /* float64; the last two may have no data */
    struct array mu[2];
};

MUST_USE enum status z_chi_plan(struct task *task, const struct eliashberg_params *params, struct z_chi *z,
                                double *device_bytes);
MUST_USE enum status z_chi_run(struct task *task, const struct eliashberg_params *params,
                               const struct z_chi *z);

struct material {
    struct task *task;
    const struct eliashberg_params *params;
    struct spectrum spectrum;
    struct band band;
    double cutoff;          /* 0 if the number of frequencies is given */
    struct phonons phonons; /* these two are on the device */
    const double *coulomb;
};

/* One mu* at one temperature. */
struct trial {
    double temperature, mu_star;
    struct solution solution; /* its state lasts until the trial is solved again */
    struct state_layout at;
    double fermi; /* the bare chemical potential */
    double peak;  /* where G was last found to peak, from there */
    double phonon_mu_star;
    int32_t energies;
    int64_t iterations; /* at all the temperatures that it has had */
    bool is_superconducting;
};

/* Groups have at most about this many values in their states, or one member. */
enum { GROUP_VALUES = 1 << 20 };

double frequencies_at(const struct material *material, double temperature);

/* Finds each trial's normal state and eigenvalue, and if asked its gap. Reorders the list. */
MUST_USE enum status trials_solve(const struct material *material, struct trial **trials, int count,
                                  bool wants_gap);

/* Moves each trial to its Tc, or where there is none to `lowest`. */
MUST_USE enum status critical_temperatures_find(const struct material *material, struct trial *trials,
                                                int count, double lowest);

enum { REAL_AXIS_POINTS = 400 };

struct real_axis {
    double blur;         /* for the caller to give: the width of states at the edge, from thermal phonons */
    double edge, spread; /* NaN where there is no edge */
    double *omega, *real, *imaginary; /* REAL_AXIS_POINTS each, for the caller to provide */
};

/* Continues a gap from its values at `count` frequencies to real ones up to `highest`. */
void gap_continue(const double *delta, int32_t count, double temperature, double highest,
                  struct real_axis *axis);

struct findings {
    struct trial *cases;    /* at the given temperatures; may be none */
    struct trial *critical; /* may be none */
    int case_count, critical_count;
    bool mu_is_list, temperature_is_list;
    double *kelvins;
    double lowest;
};

MUST_USE enum status findings_report(const struct material *material, const struct findings *findings);
