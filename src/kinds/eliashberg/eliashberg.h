/* The eliashberg kind's request. Outside the Z-chi problem, energies are in meV. */
#pragma once

#include "src/kinds/fields.h"

enum { MODE_Z_CHI, MODE_GAP, MODE_TC };
/* In each of these choices, 0 stands for one that was not given. */
enum energy_unit {
    UNIT_STATED,
    UNIT_MEV,
    UNIT_EV,
    UNIT_THZ,
    UNIT_WAVENUMBER,
    UNIT_RY,
    UNIT_HA,
    UNIT_KELVIN,
    UNITS
};
enum { Z_SUM_CUT, Z_SUM_CLOSED };
enum { POTENTIAL_FIXED_FILLING, POTENTIAL_FIXED };
enum { TAIL_ARCTAN, TAIL_EXACT };

extern const char *const unit_names[], *const z_sum_names[], *const potential_names[], *const tail_names[];
extern const char *const mu_variables[];

#define KELVIN_MEV 0.08617333262
#define TEMPERATURE_MIN_K 1e-6
#define TEMPERATURE_MAX_K 1e9
#define MU_STAR_MAX 100
enum { FREQUENCIES_MAX = 1 << 20, ENERGIES_MAX = 1 << 20, CASES_MAX = 10000 };

struct eliashberg_params {
    choice mode;
    int64_t frequencies, max_iterations;
    double tolerance;

    double temperature;
    json_t *g, *x, *mu1, *mu2, *initial_z, *initial_chi;
    struct any_json mu;
    bool tail;
    int64_t steps;

    struct named_arrays a2f;
    choice a2f_unit;
    int64_t a2f_column;
    json_t *mu_star, *temperature_k;
    double mu_star_frequency_mev, cutoff_mev, lowest_temperature_k;
    choice z_sum;

    json_t *dos, *coulomb;
    choice dos_unit, coulomb_unit, chemical_potential, filling_tail;
    int64_t dos_spins;
    struct any_json fermi_energy_mev, coulomb_fermi_energy_mev;
    double electrons, dos_window_mev;
};

/* For one value of temperature_k or mu_star. */
MUST_USE enum status case_value_check(const char *field, double value, struct error *err);
