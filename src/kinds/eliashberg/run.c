#include "src/kinds/eliashberg/modes.h"

#include <sys/param.h>

#include "src/kinds/input.h"

#define USUAL_MU_STAR 0.1
#define USUAL_LOWEST_K 0.01
enum { CUTOFF_RATIO = 10, SEARCHED_FREQUENCIES = 1 << 17, OUTPUT_VALUES_MAX = 1 << 27 };

struct eliashberg_state {
    struct z_chi z_chi;
    struct material material;
    struct findings findings;
};

struct list {
    double *values;
    int count;
    bool is_list;
};

static enum status list_read(struct task *task, const json_t *spec, const char *field, struct list *list) {
    struct array array;
    TRY(input_dense(task, spec, field, -1, &array));
    if (!array_is_vector(&array) || array_count(&array) < 1 || array_count(&array) > CASES_MAX)
        return fail_field(task->run.err, field, "must be one number, or a list of 1 to %d", CASES_MAX);
    *list = (struct list){NULL, (int)array_count(&array), array.rank > 0};
    TRY(numbers_take(&task->run, &array, field, list->count, &list->values));
    for (int k = 0; k < list->count; k++) TRY(case_value_check(field, list->values[k], task->run.err));
    return OK;
}

static enum status trials_list(struct run *run, struct list mu, const struct list *kelvins,
                               struct trial **trials, int *count) {
    *count = MAX(mu.count, kelvins ? kelvins->count : 0);
    TRY(ALLOC(run->host, *trials, *count));
    for (int k = 0; k < *count; k++)
        (*trials)[k] = (struct trial){kelvins ? kelvins->values[k % kelvins->count] * KELVIN_MEV : 0,
                                      mu.values[k % mu.count]};
    return OK;
}

static enum status cases_read(const struct material *m, struct findings *f) {
    const struct eliashberg_params *p = m->params;
    struct run *run = &m->task->run;
    struct list mu = {&(double){p->coulomb ? 0 : USUAL_MU_STAR}, 1}, kelvins = {0};
    if (p->mu_star) TRY(list_read(m->task, p->mu_star, "mu_star", &mu));
    if (p->temperature_k) TRY(list_read(m->task, p->temperature_k, "temperature_k", &kelvins));
    if (mu.count > 1 && kelvins.count > 1)
        return fail_field(run->err, "mu_star",
                          "and temperature_k cannot both be lists; put one or both in \"sweep\"");
    f->mu_is_list = mu.is_list && kelvins.count <= 1,
    f->temperature_is_list = kelvins.is_list && !f->mu_is_list;
    f->kelvins = kelvins.values;
    f->lowest = p->lowest_temperature_k > 0
                    ? p->lowest_temperature_k * KELVIN_MEV
                    : fmax(USUAL_LOWEST_K * KELVIN_MEV, m->cutoff / (2 * M_PI * SEARCHED_FREQUENCIES));
    if (kelvins.count) TRY(trials_list(run, mu, &kelvins, &f->cases, &f->case_count));
    return p->mode == MODE_TC ? trials_list(run, mu, NULL, &f->critical, &f->critical_count) : OK;
}

static enum status size_check(const struct material *m, const char *field, double temperature, int count,
                              double *most) {
    double frequencies = frequencies_at(m, temperature);
    *most = fmax(*most, frequencies);
    if (frequencies > FREQUENCIES_MAX)
        return fail_field(m->task->run.err, field,
                          "%g K needs %.0f frequencies below the cutoff of %g meV, and the limit is %d; "
                          "raise it, or lower cutoff_mev",
                          temperature / KELVIN_MEV, frequencies, m->cutoff, FREQUENCIES_MAX);
    if (frequencies * count <= OUTPUT_VALUES_MAX) return OK;
    return fail_field(
        m->task->run.err, field,
        "%g K needs %.0f frequencies, and %d cases of that are past the limit of %d values; split the list",
        temperature / KELVIN_MEV, frequencies, count, OUTPUT_VALUES_MAX);
}

static enum status plan(struct task *task, const void *untyped_params, void *untyped_state,
                        double *device_bytes) {
    const struct eliashberg_params *params = untyped_params;
    struct eliashberg_state *state = untyped_state;
    if (params->mode == MODE_Z_CHI) return z_chi_plan(task, params, &state->z_chi, device_bytes);
    struct material *m = &state->material;
    struct findings *f = &state->findings;
    *m = (struct material){task, params};
    TRY(spectrum_read(task, params, &m->spectrum));
    if (params->dos) TRY(band_read(task, params, &m->band));
    /* At very strong coupling the gap and Tc outgrow the phonons. */
    if (!params->frequencies)
        m->cutoff =
            params->cutoff_mev > 0
                ? params->cutoff_mev
                : CUTOFF_RATIO * fmax(m->spectrum.top, m->spectrum.omega_2 * sqrt(m->spectrum.lambda));
    if (m->cutoff > 0 && m->cutoff < m->spectrum.omega_log)
        return fail_field(task->run.err, "cutoff_mev",
                          "is %g, which is below the phonons (omega_log is %.4g meV); it is in meV, not eV",
                          m->cutoff, m->spectrum.omega_log);
    TRY(cases_read(m, f));
    double frequencies = 1, energies = m->band.points ? m->band.points + GRID_EXTRA_POINTS : 0;
    for (int k = 0; k < f->case_count; k++)
        TRY(size_check(m, "temperature_k", f->cases[k].temperature, f->case_count, &frequencies));
    if (f->critical_count) TRY(size_check(m, "lowest_temperature_k", f->lowest, 1, &frequencies));
    double members =
        fmax(1, fmin(MAX(f->case_count, f->critical_count), GROUP_VALUES / (frequencies + energies)));
    *device_bytes = batch_bytes(members, frequencies, energies) +
                    8.0 * m->band.coulomb_points * (m->band.coulomb_points + 2 * members) +
                    16.0 * m->spectrum.phonons.modes;
    return OK;
}

static enum status cases_solve(const struct material *m, const struct findings *f) {
    struct trial **list;
    TRY(arena_alloc(m->task->run.host, f->case_count, sizeof(struct trial *), (void **)&list));
    for (int k = 0; k < f->case_count; k++) list[k] = &f->cases[k];
    return trials_solve(m, list, f->case_count, m->params->mode == MODE_GAP);
}

static enum status run(struct task *task, const void *untyped_params, void *untyped_state) {
    const struct eliashberg_params *params = untyped_params;
    struct eliashberg_state *state = untyped_state;
    if (params->mode == MODE_Z_CHI) return z_chi_run(task, params, &state->z_chi);
    struct material *m = &state->material;
    struct findings *f = &state->findings;
    m->phonons = m->spectrum.phonons, m->coulomb = m->band.coulomb;
    TRY(UPLOAD_NEW(&task->run, task->run.device, m->phonons.square, m->phonons.modes));
    TRY(UPLOAD_NEW(&task->run, task->run.device, m->phonons.strength, m->phonons.modes));
    if (m->coulomb)
        TRY(UPLOAD_NEW(&task->run, task->run.device, m->coulomb,
                       (int64_t)m->band.coulomb_points * m->band.coulomb_points));
    if (f->case_count) TRY(cases_solve(m, f));
    if (f->critical_count) TRY(critical_temperatures_find(m, f->critical, f->critical_count, f->lowest));
    return findings_report(m, f);
}

const struct runner eliashberg_runner = {sizeof(struct eliashberg_state), plan, run};
