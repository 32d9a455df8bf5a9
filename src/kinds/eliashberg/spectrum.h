/* An a2F spectrum as a sum of Einstein modes, and the formulas that need only its moments. */
#pragma once

#include "kernels/interactions.h"
#include "src/kinds/eliashberg/columns.h"

struct spectrum {
    struct phonons phonons; /* on the host */
    double lambda, omega_log, omega_2;
    double top;         /* the highest energy at which a2F is 1% of its peak */
    struct array table; /* energy, a2F and the running lambda; no data for Einstein modes */
    enum energy_unit unit;
    int64_t column;         /* from 1 */
    double stated_lambda;   /* the file's own, or NaN */
    double negative_lambda; /* what negative values add */
    double first_lambda;    /* what the lowest row of a table does */
};

MUST_USE enum status spectrum_read(struct task *task, const struct eliashberg_params *params,
                                   struct spectrum *spectrum);

/* The rate, in meV, at which thermal phonons scatter an electron at the Fermi energy: 2π ∫ a2F (n + f). */
double thermal_scattering(const struct spectrum *spectrum, double temperature);

/* In meV. McMillan's has the prefactor of Allen and Dynes, and theirs also the factors for strong coupling
 * and shape. */
double tc_mcmillan(const struct spectrum *spectrum, double mu_star);
double tc_allen_dynes(const struct spectrum *spectrum, double mu_star);
