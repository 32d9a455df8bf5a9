/* The energies at which a band is summed. G has a peak as narrow as πTZ, which few files resolve. */
#include "src/kinds/eliashberg/band.h"

#include <string.h>

/* The band's own grid serves if its steps are within half the peak's width, or COARSEST of the distance from
 * it. Otherwise they are divided until they are within a third and FINEST. The trapezoid rule's error is then
 * about FINEST² / 6. */
#define COARSEST 0.125
#define FINEST 0.02
/* Within this many widths of the centre, refined steps are even. */
#define EVEN_WIDTHS (1 / (3 * FINEST))

static bool resolves(const double *energy, int32_t points, double centre, double width) {
    for (int32_t j = 1; j < points; j++)
        if (energy[j] - energy[j - 1] >
            fmax(width / 2, COARSEST * fmax(energy[j - 1] - centre, centre - energy[j])))
            return false;
    return true;
}

/* A scale on which refined steps have length 1, and its inverse. */
static double stretched(double distance, double width) {
    return asinh(distance / (EVEN_WIDTHS * width)) / FINEST;
}

static double unstretched(double steps, double width) {
    return sinh(steps * FINEST) * EVEN_WIDTHS * width;
}

/* Where the band's steps are the longer, points follow the stretched scale and pass over the band's own,
 * since the rule is far more exact on smooth steps. Elsewhere the band's points stay. */
static int32_t points_refine(const struct band *band, double centre, double width, double *energy) {
    int32_t count = 0, j = 1;
    for (energy[count++] = band->energy[0]; j < band->points && count < band->points + GRID_EXTRA_POINTS;
         count++) {
        double last = energy[count - 1],
               next = centre + unstretched(floor(stretched(last - centre, width) + 1.25), width);
        bool is_near = fabs(band->energy[j] - centre) < 2 * EVEN_WIDTHS * width && j + 1 < band->points &&
                       band->energy[j + 1] - band->energy[j - 1] > width / 2;
        energy[count] = band->energy[j] <= next && !is_near ? band->energy[j]
                                                            : fmin(next, band->energy[band->points - 1]);
        while (j < band->points && band->energy[j] <= energy[count]) j++;
    }
    return count;
}

/* Gives the filling at a Fermi energy. */
static double grid_fill(const struct energy_grid *grid, double fermi, double temperature) {
    double filling = 0;
    for (int32_t j = 0; j < grid->points; j++) {
        double y = (grid->energy[j] - fermi) / (2 * temperature);
        filling += grid->weight[j] * (y > 20 ? 0 : y < -20 ? 2 : 1 - tanh(y));
    }
    return filling;
}

static double fermi_find(const struct band *band, const struct energy_grid *grid, double temperature) {
    double low = band->energy[0] - 40 * temperature, high = band->energy[band->points - 1] + 40 * temperature;
    for (int k = 0; k < 60; k++)
        *(grid_fill(grid, (low + high) / 2, temperature) < band->electrons ? &low : &high) = (low + high) / 2;
    return (low + high) / 2;
}

enum status grid_make(struct arena *arena, const struct band *band, double temperature, double centre,
                      double width, struct energy_grid *grid) {
    bool is_refined = !resolves(band->energy, band->points, band->fermi + centre, width);
    /* Rounding these keeps the grid the same over nearby temperatures, and so the eigenvalue smooth. */
    double fine = exp2(floor(log2(width))), middle = band->fermi + 4 * fine * round(centre / (4 * fine));
    *grid = (struct energy_grid){band->points, .fermi = band->fermi, .centre = middle, .width = width,
                                 .is_refined = is_refined};
    TRY(ALLOC(arena, grid->energy, band->points + (is_refined ? GRID_EXTRA_POINTS : 0)));
    memcpy(grid->energy, band->energy, sizeof *grid->energy * (size_t)band->points);
    if (is_refined) grid->points = points_refine(band, middle, fine, grid->energy);
    TRY(ALLOC(arena, grid->weight, grid->points));
    for (int32_t j = 0; j < grid->points; j++)
        grid->weight[j] = trapezoid_weight(grid->energy, grid->points, j) *
                          (is_refined ? band_density(band, grid->energy[j]) : band->density[j]);
    if (band->electrons > 0) grid->fermi = fermi_find(band, grid, temperature);
    grid->filling = grid_fill(grid, grid->fermi, temperature);
    double fraction;
    int32_t below = interval_find(band->energy, band->points, grid->fermi, &fraction);
    grid->fermi_dos = is_refined ? band_density(band, grid->fermi) : band->density[below + (fraction > 0.5)];
    if (!(grid->fermi_dos > 0)) grid->fermi_dos = band_density(band, band->fermi);
    for (int32_t j = 0; j < grid->points; j++) grid->energy[j] -= grid->fermi;
    grid->centre -= grid->fermi;
    return OK;
}

bool grid_serves(const struct energy_grid *grid, double centre) {
    return grid->is_refined ? fabs(centre - grid->centre) <= 6 * grid->width
                            : resolves(grid->energy, grid->points, centre, grid->width);
}

double grid_retardation(const struct energy_grid *grid, double frequency) {
    double sum = 0;
    for (int32_t j = 0; j < grid->points; j++) {
        double y = grid->energy[j];
        sum += grid->weight[j] * (y != 0 ? atan(y / frequency) / y : 1 / frequency);
    }
    return sum / (M_PI * grid->fermi_dos);
}

double grid_mean_density(const struct energy_grid *grid, double width) {
    double sum = 0;
    for (int32_t j = 0; j < grid->points; j++)
        sum += grid->weight[j] / (grid->energy[j] * grid->energy[j] + width * width);
    return sum * width / M_PI;
}
