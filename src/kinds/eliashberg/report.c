/* The result and outputs of the modes gap and tc. What a list of inputs changes comes as a list. */
#include "src/kinds/eliashberg/modes.h"

#include <sys/param.h>

#include "src/base/json.h"
#include "src/base/parallel.h"

enum { CURVE_OMEGA, CURVE_Z, CURVE_DELTA, CURVE_PHI, CURVE_CHI, CURVES };

/* The trials whose states become outputs. */
struct shown {
    const struct material *material;
    const struct trial *trials;
    int count;
    bool is_list;
    int32_t frequencies; /* the most */
    double *curves[CURVES];
    struct real_axis *axes;
};

/* A number that there is none of is null. */
static json_t *number_of(double value) {
    return isnan(value) ? json_null() : json_from_double(value);
}

static void entry_add(json_t *result, const char *key, bool is_list, json_t *value) {
    if (is_list && !json_is_array(json_object_get(result, key)))
        json_object_set_new(result, key, json_array());
    if (is_list)
        json_array_append_new(json_object_get(result, key), value);
    else
        json_object_set_new(result, key, value);
}

static double gap_at(const struct trial *trial, int32_t n) {
    return pairing_at(&trial->solution, trial->solution.state, trial->at, n) / trial->solution.state[n];
}

static double critical_kelvin(const struct trial *trial) {
    return trial->is_superconducting ? trial->temperature / KELVIN_MEV : 0;
}

/* ---- Outputs. */

static enum status rows_output(const struct shown *s, const char *name, int64_t length, double **values) {
    TRY(ALLOC(s->material->task->run.host, *values, s->count * length));
    return task_output(s->material->task, name,
                       s->is_list ? (struct array){DTYPE_FLOAT64, 2, {s->count, length}, *values}
                                  : array_vector(DTYPE_FLOAT64, *values, length));
}

static void curves_fill(void *context, int64_t member, int64_t end) {
    (void)end;
    const struct shown *s = context;
    const struct trial *trial = &s->trials[member];
    const double *state = trial->solution.state;
    /* An eigenvector has no size of its own, and is given with Delta = 1 at the first frequency. */
    double scale = s->axes ? 1 : state[0];
    for (int32_t n = 0; n < s->frequencies; n++) {
        double values[CURVES] = {NAN, NAN, NAN, NAN, NAN};
        if (n < trial->solution.eq.frequencies) {
            values[CURVE_OMEGA] = matsubara(trial->temperature, n), values[CURVE_Z] = state[n];
            values[CURVE_DELTA] = scale * gap_at(trial, n),
            values[CURVE_PHI] = scale * state[trial->at.phi + n];
            values[CURVE_CHI] = s->material->band.points ? state[trial->at.chi + n] : 0;
        }
        for (int k = 0; k < CURVES; k++) s->curves[k][member * s->frequencies + n] = values[k];
    }
    if (!s->axes) return;
    s->axes[member].blur = thermal_scattering(&s->material->spectrum, trial->temperature) / state[0];
    gap_continue(s->curves[CURVE_DELTA] + member * s->frequencies, trial->solution.eq.frequencies,
                 trial->temperature, 2 * (s->material->spectrum.top + gap_at(trial, 0)), &s->axes[member]);
}

static enum status axes_make(struct shown *s) {
    struct real_axis first;
    TRY(ALLOC(s->material->task->run.host, s->axes, s->count));
    TRY(rows_output(s, "real_omega", REAL_AXIS_POINTS, &first.omega));
    TRY(rows_output(s, "delta_real", REAL_AXIS_POINTS, &first.real));
    TRY(rows_output(s, "delta_imaginary", REAL_AXIS_POINTS, &first.imaginary));
    for (int64_t k = 0, at = 0; k < s->count; k++, at += REAL_AXIS_POINTS)
        s->axes[k] = (struct real_axis){
            .omega = first.omega + at, .real = first.real + at, .imaginary = first.imaginary + at};
    return OK;
}

static enum status field_output(const struct shown *s) {
    const struct band *band = &s->material->band;
    double *field;
    TRY(rows_output(s, "phi_coulomb", band->coulomb_points, &field));
    for (const struct trial *trial = s->trials; trial < s->trials + s->count; trial++)
        for (int32_t i = trial->at.field; i < trial->at.end; i++)
            *field++ = (s->axes ? 1 : trial->solution.state[0]) * trial->solution.state[i];
    return task_output(s->material->task, "coulomb_energy",
                       array_vector(DTYPE_FLOAT64, band->coulomb_energy, band->coulomb_points));
}

static enum status states_output(struct shown *s) {
    static const char *const names[CURVES] = {"omega", "z", "delta", "phi", "chi"};
    const struct material *m = s->material;
    for (int k = 0; k < s->count; k++)
        s->frequencies = MAX(s->frequencies, s->trials[k].solution.eq.frequencies);
    for (int k = 0; k < CURVES; k++) TRY(rows_output(s, names[k], s->frequencies, &s->curves[k]));
    if (m->params->mode == MODE_GAP) TRY(axes_make(s));
    parallel_for(s->count, 1, curves_fill, s);
    if (m->band.coulomb) TRY(field_output(s));
    return m->spectrum.table.data ? task_output(m->task, "a2f", m->spectrum.table) : OK;
}

/* ---- The result. */

#define ENTRY(key, value) entry_add(result, key, is_list, value)

static void state_entries(json_t *result, const struct shown *s, int member) {
    const struct trial *trial = &s->trials[member];
    const struct solution *solution = &trial->solution;
    bool is_list = s->is_list;
    ENTRY("superconducting", json_boolean(trial->is_superconducting));
    if (s->axes) {
        ENTRY("delta0_mev", number_of(gap_at(trial, 0)));
        ENTRY("gap_edge_mev", number_of(s->axes[member].edge));
        ENTRY("gap_edge_spread_mev", number_of(s->axes[member].spread));
        ENTRY("phi0_mev", number_of(gap_at(trial, 0) * solution->state[0]));
        ENTRY("change", number_of(solution->change));
    }
    ENTRY("z0", number_of(solution->state[0]));
    ENTRY("frequencies", json_integer(solution->eq.frequencies));
    if (!s->material->band.coulomb) ENTRY("mu_star_at_cutoff", number_of(solution->eq.mu_star));
    if (!s->material->band.points) return;
    ENTRY("chi0_mev", number_of(solution->state[trial->at.chi]));
    ENTRY("fermi_energy_mev", number_of(trial->fermi));
    ENTRY("chemical_potential_mev", number_of(trial->fermi + solution->state[trial->at.potential]));
    ENTRY("fermi_dos_per_ev", number_of(1000 * solution->eq.fermi_dos));
    ENTRY("energies", json_integer(solution->eq.energies));
    if (s->material->band.coulomb && s->axes)
        ENTRY("phi_coulomb_mev",
              number_of(gap_at(trial, 0) * solution->state[0] - solution->state[trial->at.phi]));
}

static void formula_entries(json_t *result, const struct material *m, const struct trial *trial,
                            bool is_list) {
    if (!m->band.coulomb) ENTRY("mu_star", number_of(trial->mu_star));
    ENTRY("mu_star_in_formulas", number_of(trial->phonon_mu_star));
    ENTRY("tc_allen_dynes_k", number_of(tc_allen_dynes(&m->spectrum, trial->phonon_mu_star) / KELVIN_MEV));
    ENTRY("tc_mcmillan_k", number_of(tc_mcmillan(&m->spectrum, trial->phonon_mu_star) / KELVIN_MEV));
}

static json_t *warnings_of(const struct shown *shown) {
    const struct spectrum *s = &shown->material->spectrum;
    json_t *warnings = json_array();
    double z = 0;
    for (int k = 0; k < shown->count; k++) z = fmax(z, shown->trials[k].solution.state[0]);
    if (z > 1 + 1.5 * s->lambda)
        json_array_append_new(warnings,
                              json_sprintf("Z reaches %.3g, far above 1 + lambda: a2f is normalised by the "
                                           "dos at the Fermi energy, which is much lower there than nearby",
                                           z));
    if (s->phonons.modes > 20 && s->first_lambda > 0.02 * s->lambda)
        json_array_append_new(
            warnings,
            json_sprintf(
                "the lowest row of a2f gives %.3g of lambda, which spoils omega_log and the formulas for Tc",
                s->first_lambda));
    if (s->negative_lambda < -1e-6 * s->lambda)
        json_array_append_new(warnings,
                              json_sprintf("a2f has negative values, which are kept and add %.3g to lambda",
                                           s->negative_lambda));
    if (fabs(s->stated_lambda - s->lambda) > 0.02 * s->lambda)
        json_array_append_new(warnings, json_sprintf("the file states lambda = %.6g, and its a2F gives %.6g",
                                                     s->stated_lambda, s->lambda));
    return warnings;
}

static json_t *conventions_of(const struct shown *shown) {
    const struct material *m = shown->material;
    const struct eliashberg_params *p = m->params;
    const struct spectrum *s = &m->spectrum;
    json_t *result = json_pack(
        "{sf so sf sf ss so* so so ss ss so}", "lambda", s->lambda, "lambda_in_file",
        number_of(s->stated_lambda), "omega_log_mev", s->omega_log, "omega_2_mev", s->omega_2, "a2f_unit",
        unit_names[s->unit], "a2f_column", s->column ? json_integer(s->column) : NULL, "cutoff_mev",
        number_of(m->cutoff), "mu_star_convention",
        m->band.coulomb ? json_string("none: W(e, e') is given")
        : p->mu_star_frequency_mev > 0
            ? json_sprintf("given at %.9g meV, and rescaled to the cutoff", p->mu_star_frequency_mev)
            : json_string("given at the cutoff"),
        "z_sum", z_sum_names[p->z_sum], "units", "energies in meV, temperatures in K", "warnings",
        warnings_of(shown));
    const struct band *band = &m->band;
    if (band->points)
        json_object_update_new(result, json_pack("{ss si s[ff] ss ss}", "dos_unit", unit_names[band->unit],
                                                 "dos_spins", band->spins, "dos_window_mev",
                                                 band->energy[0] - band->fermi,
                                                 band->energy[band->points - 1] - band->fermi,
                                                 "chemical_potential", potential_names[p->chemical_potential],
                                                 "filling_tail", tail_names[p->filling_tail]));
    return result;
}

/* A row for each case, of the result's entries that `curve_columns` names. */
static enum status curve_output(const struct material *m, const struct findings *f, json_t *result) {
    static const char *const by_mode[][6] = {{"delta0_mev", "gap_edge_mev", "z0", "eigenvalue"},
                                             {"eigenvalue"},
                                             {"tc_k", "tc_allen_dynes_k", "tc_mcmillan_k"}};
    const char *const *rest = by_mode[!f->critical_count ? 0 : f->temperature_is_list ? 1 : 2];
    json_t *names =
        json_pack("[s]", f->temperature_is_list || (!f->mu_is_list && !f->critical_count) ? "temperature_k"
                         : m->band.coulomb ? "mu_star_in_formulas"
                                           : "mu_star");
    for (; *rest; rest++) json_array_append_new(names, json_string(*rest));
    json_object_set_new(result, "curve_columns", names);
    int64_t rows = MAX(f->case_count, f->critical_count), columns = (int64_t)json_array_size(names);
    double *table;
    TRY(ALLOC(m->task->run.host, table, rows * columns));
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++) {
            const json_t *entry =
                json_object_get(result, json_string_value(json_array_get(names, (size_t)column)));
            if (!json_to_double(json_is_array(entry) ? json_array_get(entry, (size_t)row) : entry,
                                &table[row * columns + column]))
                table[row * columns + column] = NAN;
        }
    }
    return task_output(m->task, "curve", (struct array){DTYPE_FLOAT64, 2, {rows, columns}, table});
}

enum status findings_report(const struct material *m, const struct findings *f) {
    bool is_list = f->mu_is_list || f->temperature_is_list;
    struct shown s = f->critical_count ? (struct shown){m, f->critical, f->critical_count, f->mu_is_list}
                                       : (struct shown){m, f->cases, f->case_count, is_list};
    TRY(states_output(&s));
    run_enter(&m->task->run, STAGE_STORE);
    json_t *result = m->task->result = json_object();
    int64_t iterations = 0;
    for (int k = 0; k < f->critical_count; k++) {
        entry_add(result, "tc_k", f->mu_is_list, number_of(critical_kelvin(&f->critical[k])));
        iterations = MAX(iterations, f->critical[k].iterations);
    }
    for (int k = 0; k < f->case_count; k++) {
        entry_add(result, "temperature_k", f->temperature_is_list,
                  number_of(f->kelvins[f->temperature_is_list ? k : 0]));
        ENTRY("eigenvalue", number_of(f->cases[k].solution.eigenvalue));
        iterations = MAX(iterations, f->cases[k].iterations);
    }
    for (int k = 0; k < s.count; k++) state_entries(result, &s, k);
    for (int k = 0; k < (f->mu_is_list ? s.count : 1); k++)
        formula_entries(result, m, &s.trials[k], f->mu_is_list);
    json_object_set_new(result, "iterations", json_integer(iterations));
    if (f->critical_count)
        json_object_set_new(result, "lowest_temperature_k", json_real(f->lowest / KELVIN_MEV));
    json_object_update_new(result, conventions_of(&s));
    /* With a set number of frequencies, the cutoff follows the temperature. */
    for (int k = 0; k < s.count && m->cutoff == 0; k++)
        entry_add(result, "cutoff_mev", s.is_list,
                  number_of(2 * M_PI * s.trials[k].temperature * s.trials[k].solution.eq.frequencies));
    return curve_output(m, f, result);
}
