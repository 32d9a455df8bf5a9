/* A density of states and a Coulomb interaction as they were given, and the grids on which they are summed.
 */
#pragma once

#include "src/kinds/eliashberg/columns.h"

/* Energies are on the scale of the file. */
struct band {
    int32_t points;           /* 0 for a constant density */
    double *energy, *density; /* per spin and meV */
    enum energy_unit unit;
    int spins;
    double fermi;     /* at T = 0 */
    double electrons; /* in the window, if they set the Fermi energy; or 0 */

    int32_t coulomb_points;
    double *coulomb_energy, *coulomb;
};

/* Energies count from `fermi`. */
struct energy_grid {
    int32_t points;
    double *energy, *weight;
    double fermi, fermi_dos, filling;
    double centre, width; /* of the peak that it was made for */
    bool is_refined;
};

MUST_USE enum status band_read(struct task *task, const struct eliashberg_params *params, struct band *band);

/* The interval of a rising list that holds `x`, and how far along it that is; beyond an end, the end itself.
 */
int32_t interval_find(const double *list, int32_t count, double x, double *fraction);
double band_density(const struct band *band, double energy);

/* At most this many points are added to the band's own. */
enum { GRID_EXTRA_POINTS = 8192 };

/* A grid that resolves a peak of G with that half-width, `centre` from the Fermi energy. */
MUST_USE enum status grid_make(struct arena *arena, const struct band *band, double temperature,
                               double centre, double width, struct energy_grid *grid);
/* Whether it also serves for a peak there. */
bool grid_serves(const struct energy_grid *grid, double centre);

/* What 1/mu* gains between a bare interaction and the frequency. */
double grid_retardation(const struct energy_grid *grid, double frequency);
/* Around the Fermi energy, with a Lorentzian of that half-width. */
double grid_mean_density(const struct energy_grid *grid, double width);
