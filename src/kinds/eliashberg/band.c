/* Reads a density of states, and a Coulomb interaction. */
#include "src/kinds/eliashberg/band.h"

#include <string.h>

#include "src/kinds/input.h"

/* The headers of programs that count both spins. The last is that of Abinit's _EDOS. */
#define BOTH_SPINS "Int dos|dosup|pdos\\(E\\)|ABINIT|DOS_TOT"
/* Headers that count energies from the Fermi energy. They may also say where that was. */
#define FROM_FERMI "\\<e(nergy)? *- *e_?f|zero of energies corresponds to the Fermi"

int32_t interval_find(const double *list, int32_t count, double x, double *fraction) {
    int32_t low = 0;
    for (int32_t high = count - 1; high - low > 1;) {
        int32_t middle = (low + high) / 2;
        *(list[middle] <= x ? &low : &high) = middle;
    }
    *fraction = x <= list[low] ? 0 : x >= list[low + 1] ? 1 : (x - list[low]) / (list[low + 1] - list[low]);
    return low;
}

double band_density(const struct band *band, double energy) {
    double fraction;
    const double *near = band->density + interval_find(band->energy, band->points, energy, &fraction);
    return near[0] + fraction * (near[1] - near[0]);
}

/* The electrons below an energy at T = 0. */
static double electrons_below(const struct band *band, double limit) {
    double sum = 0;
    for (int32_t j = 1; j < band->points && band->energy[j - 1] < limit; j++)
        sum += (fmin(band->energy[j], limit) - band->energy[j - 1]) *
               (band->density[j - 1] +
                (band->energy[j] <= limit ? band->density[j] : band_density(band, limit)));
    return sum;
}

static enum status fermi_settle(const struct eliashberg_params *params, const char *notes, struct band *band,
                                struct error *err) {
    double low = band->energy[0], high = band->energy[band->points - 1],
           stated = fermi_energy_stated(notes, band->unit);
    if (notes_find(notes, FROM_FERMI) && !notes_find(notes, "Fermi.level[a-z_]*: *None")) stated = 0;
    if (isnan(stated) && !params->fermi_energy_mev.json && params->electrons == 0 &&
        notes_find(notes, BOTH_SPINS "|fermi"))
        return fail_field(err, "fermi_energy_mev",
                          "or electrons is required, since the header of dos does not say where on its scale "
                          "the Fermi energy is");
    if (isnan(stated)) stated = 0;
    band->fermi = params->fermi_energy_mev.json ? json_number_value(params->fermi_energy_mev.json) : stated;
    band->electrons = params->electrons;
    if (band->electrons >= electrons_below(band, high) && band->electrons > 0)
        return fail_field(err, "electrons", "is %g, and the states of dos hold %g, counting both spins",
                          band->electrons, electrons_below(band, high));
    for (int k = 0; k < 60 && band->electrons > 0; k++) {
        band->fermi = (low + high) / 2;
        *(electrons_below(band, band->fermi) < band->electrons ? &low : &high) = band->fermi;
    }
    if (band->fermi > band->energy[0] && band->fermi < band->energy[band->points - 1] &&
        band_density(band, band->fermi) > 0)
        return OK;
    return fail_field(err, band->electrons > 0 ? "electrons" : "fermi_energy_mev",
                      "dos runs from %g to %g meV, and has no states at the Fermi energy of %g meV; give "
                      "fermi_energy_mev or electrons for a metal",
                      band->energy[0], band->energy[band->points - 1], band->fermi);
}

static void window_cut(struct band *band, double low, double high) {
    low = fmax(low, band->energy[0]), high = fmin(high, band->energy[band->points - 1]);
    double fraction, low_density = band_density(band, low), high_density = band_density(band, high);
    if (band->electrons > 0) band->electrons -= electrons_below(band, low);
    int32_t first = interval_find(band->energy, band->points, low, &fraction),
            last = interval_find(band->energy, band->points, high, &fraction);
    band->points = last + (fraction > 0) - first + 1;
    band->energy += first, band->density += first;
    band->energy[0] = low, band->density[0] = low_density;
    band->energy[band->points - 1] = high, band->density[band->points - 1] = high_density;
}

/* ---- The interaction. */

/* Moves energies of the interaction's own onto the band's scale. */
static enum status coulomb_align(const struct eliashberg_params *params, double stated, struct band *band,
                                 struct error *err) {
    double *energy = band->coulomb_energy, low = energy[0], high = energy[band->coulomb_points - 1];
    double fermi = params->coulomb_fermi_energy_mev.json
                       ? json_number_value(params->coulomb_fermi_energy_mev.json)
                   : isnan(stated) && band->fermi == 0 ? 0
                                                       : stated;
    if (isnan(fermi))
        return fail_field(
            err, "coulomb_fermi_energy_mev",
            "is required, since coulomb does not state where its Fermi energy is; that of dos is at %g meV",
            band->fermi);
    if (!(fermi > low && fermi < high))
        return fail_field(err, "coulomb",
                          "runs from %g to %g meV, which leaves out its Fermi energy of %g meV", low, high,
                          fermi);
    for (int32_t j = 0; j < band->coulomb_points; j++) energy[j] += band->fermi - fermi;
    return OK;
}

/* Rows of e, e' and W, in which either energy runs fastest. */
static enum status triples_take(struct run *run, const double (*rows)[3], int32_t points, double unit,
                                struct band *band) {
    int fast = rows[0][0] == rows[1][0];
    for (int32_t j = 0; j < points; j++) band->coulomb_energy[j] = rows[j][fast] * unit;
    for (int64_t row = 0; row < (int64_t)points * points; row++) {
        int64_t near = row % points, far = row / points;
        if (rows[row][fast] != rows[near][fast] || rows[row][!fast] != rows[far][fast] ||
            (near > 0 && !(rows[near][fast] > rows[near - 1][fast])))
            return fail_field(run->err, "coulomb",
                              "row %lld of its numbers has the energies %g and %g; the rows must run in "
                              "order over all pairs of one rising grid",
                              (long long)row + 1, rows[row][0], rows[row][1]);
        band->coulomb[fast ? row : near * points + far] = rows[row][2] * unit;
    }
    return OK;
}

static enum status coulomb_read(struct task *task, const struct eliashberg_params *params,
                                struct band *band) {
    struct run *run = &task->run;
    struct array array;
    const char *notes;
    char shape[SHAPE_TEXT_MAX];
    TRY(input_curves(task, params->coulomb, "coulomb", &array, &notes));
    bool is_matrix = array.rank == 2 && array.shape[0] == band->points && array.shape[1] == band->points;
    int32_t points = array.rank == 0 ? 2
                     : is_matrix     ? band->points
                                     : (int32_t)lround(sqrt((double)array.shape[0]));
    bool has_triples = !is_matrix && array.rank == 2 && array.shape[1] == 3 && points > 1 &&
                       (int64_t)points * points == array.shape[0];
    if (array.rank > 0 && !is_matrix && !has_triples)
        return fail_field(run->err, "coulomb",
                          "has shape %s, and must be one number, a %d x %d matrix on the energies of dos, or "
                          "a row of e, e', W for each pair of energies",
                          array_shape_text(&array, shape), band->points, band->points);
    unsigned stated = units_stated(notes);
    enum energy_unit unit = UNIT_MEV;
    if (has_triples || stated || params->coulomb_unit)
        TRY(unit_settle(stated, (enum energy_unit)params->coulomb_unit, "coulomb_unit", run->err, &unit));
    int64_t entries = (int64_t)points * points;
    double *values;
    TRY(numbers_take(run, &array, "coulomb", has_triples ? 3 * entries : entries, &values));
    TRY(ALLOC(run->host, band->coulomb_energy, points));
    band->coulomb_points = points;
    if (has_triples) {
        TRY(ALLOC(run->host, band->coulomb, entries));
        TRY(triples_take(run, (const double(*)[3])values, points, unit_mev[unit], band));
        return coulomb_align(params, fermi_energy_stated(notes, unit), band, run->err);
    }
    band->coulomb = values;
    for (int64_t i = 0; i < entries; i++) values[i] *= unit_mev[unit];
    for (int32_t j = 0; j < points; j++)
        band->coulomb_energy[j] = band->energy[j + 1 < points ? j : band->points - 1];
    return OK;
}

/* ---- Both. */

/* How many spins the file's values count. */
static int spins_stated(const struct columns *c) {
    if (notes_find(c->notes, ABINIT_SPIN_BLOCKS)) return c->has_both_spin_blocks ? 2 : 1;
    return notes_find(c->notes, BOTH_SPINS) ? 2 : 1;
}

enum status band_read(struct task *task, const struct eliashberg_params *params, struct band *band) {
    struct run *run = &task->run;
    struct columns c;
    TRY(columns_read(task, params->dos, "dos", &c));
    TRY(unit_settle(units_stated(c.notes), (enum energy_unit)params->dos_unit, "dos_unit", run->err,
                    &band->unit));
    bool has_spin_columns = c.count > 2 && notes_find(c.notes, "dosup");
    band->spins = params->dos_spins ? (int)params->dos_spins : spins_stated(&c);
    band->points = (int32_t)c.rows;
    TRY(ALLOC(run->host, band->energy, c.rows));
    TRY(ALLOC(run->host, band->density, c.rows));
    for (int64_t j = 0; j < c.rows; j++) {
        band->energy[j] = column_value(&c, j, 0) * unit_mev[band->unit];
        /* Some smearings leave small negative values. */
        band->density[j] = fmax(0, column_value(&c, j, 1) + (has_spin_columns ? column_value(&c, j, 2) : 0)) /
                           (band->spins * unit_mev[band->unit]);
        if (!(fabs(band->energy[j]) <= 1e12))
            return fail_field(run->err, "dos", "has the energy %g meV, past the limit of 1e12",
                              band->energy[j]);
    }
    TRY(fermi_settle(params, c.notes, band, run->err));
    if (params->coulomb) TRY(coulomb_read(task, params, band));
    if (band->coulomb)
        window_cut(band, band->coulomb_energy[0], band->coulomb_energy[band->coulomb_points - 1]);
    if (params->dos_window_mev > 0)
        window_cut(band, band->fermi - params->dos_window_mev, band->fermi + params->dos_window_mev);
    return OK;
}
