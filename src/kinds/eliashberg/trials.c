/* Solves the superconducting equations for a list of trials, in batches of about the same size. */
#include "src/kinds/eliashberg/modes.h"

#include <stdlib.h>
#include <sys/param.h>

#include "src/base/json.h"

enum { GRID_ATTEMPTS = 6, SMALL_FREQUENCIES = 128, COUPLING_TERMS = 1 << 28 };

struct group {
    const struct material *material;
    struct trial **trials;
    int count;
    struct batch batch;
    struct equations *each;
    struct solution **solutions;
    struct energy_grid *grids;
};

double frequencies_at(const struct material *material, double temperature) {
    return material->cutoff > 0 ? fmax(1, floor(material->cutoff / (2 * M_PI * temperature) + 0.5))
                                : (double)material->params->frequencies;
}

/* ---- Each trial's equations. */

/* NaN where the interaction would be infinite. With no `from`, mu is the bare one. */
static double mu_moved(const struct energy_grid *grid, double mu, double from, double to) {
    if (mu == 0 || from == to) return mu;
    double inverse =
        1 / mu +
        (grid ? grid_retardation(grid, to) - (from > 0 ? grid_retardation(grid, from) : 0) : log(from / to));
    return inverse > 0 ? 1 / inverse : (double)NAN;
}

static double coulomb_at_fermi(const struct band *band, const struct solution *s) {
    const double *low = band->coulomb + (int64_t)s->fermi_point * (band->coulomb_points + 1),
                 *high = low + band->coulomb_points;
    double f = s->fermi_fraction;
    return (1 - f) * ((1 - f) * low[0] + f * low[1]) + f * ((1 - f) * high[0] + f * high[1]);
}

static enum status mu_star_settle(const struct material *m, struct trial *trial,
                                  const struct energy_grid *grid) {
    struct equations *eq = &trial->solution.eq;
    double given_at = m->params->mu_star_frequency_mev, cutoff = matsubara(eq->temperature, eq->frequencies);
    eq->mu_star = trial->phonon_mu_star = trial->mu_star;
    if (m->band.coulomb)
        trial->phonon_mu_star =
            mu_moved(grid, eq->fermi_dos * coulomb_at_fermi(&m->band, &trial->solution), 0, m->spectrum.top);
    if (given_at == 0) return OK;
    trial->phonon_mu_star = mu_moved(grid, trial->mu_star, given_at, fmin(given_at, m->spectrum.top));
    if (!isnan(eq->mu_star = mu_moved(grid, trial->mu_star, given_at, cutoff))) return OK;
    return fail_field(m->task->run.err, "mu_star",
                      "%g at %g meV would be infinite before the cutoff of %g meV; lower it, or cutoff_mev",
                      trial->mu_star, given_at, cutoff);
}

static enum status equations_make(struct group *g, int member) {
    const struct material *m = g->material;
    struct trial *trial = g->trials[member];
    struct solution *s = g->solutions[member] = &trial->solution;
    struct energy_grid *grid = m->band.points ? &g->grids[member] : NULL;
    s->eq = (struct equations){trial->temperature, .fermi_dos = 1,
                               .frequencies = (int32_t)frequencies_at(m, trial->temperature)};
    if (grid) {
        TRY(grid_make(&g->batch.host, &m->band, trial->temperature, trial->peak,
                      matsubara(trial->temperature, 0) * (1 + m->spectrum.lambda), grid));
        s->eq.fermi_dos = grid->fermi_dos, s->eq.filling = grid->filling,
        s->eq.energies = trial->energies = grid->points;
        trial->fermi = grid->fermi;
        s->widest_shift = grid->energy[grid->points - 1] - grid->energy[0] +
                          100 * (1 + m->spectrum.lambda) * (m->spectrum.top + trial->temperature);
        s->potential_gain =
            fmin(1, grid->fermi_dos / grid_mean_density(grid, m->spectrum.top + trial->temperature));
    }
    if (m->band.coulomb)
        s->fermi_point =
            interval_find(m->band.coulomb_energy, m->band.coulomb_points, trial->fermi, &s->fermi_fraction);
    TRY(mu_star_settle(m, trial, grid));
    struct equations *largest = &g->batch.args.largest;
    largest->frequencies = MAX(largest->frequencies, s->eq.frequencies),
    largest->energies = MAX(largest->energies, s->eq.energies);
    g->each[member] = s->eq;

    struct arena *host = m->task->run.host;
    trial->at = state_layout_of(&g->batch.args, s->eq.frequencies);
    arena_free(host, s->state);
    TRY(ALLOC(host, s->state, trial->at.end));
    for (int32_t i = 0; i < trial->at.end; i++) s->state[i] = i < trial->at.chi;
    s->iterations = 0;
    return OK;
}

/* ---- The batch's tables. */

static enum status grids_load(struct group *g) {
    const struct band *band = &g->material->band;
    struct batch *batch = &g->batch;
    struct eliashberg_args *k = &batch->args;
    int64_t total = (int64_t)g->count * k->largest.energies;
    double *energy;
    int32_t *cell;
    TRY(ALLOC(&batch->host, energy, 3 * total));
    TRY(ALLOC(&batch->host, cell, total));
    double *weight = energy + total, *fraction = weight + total;
    for (int64_t i = 0; i < total; i++) {
        const struct energy_grid *grid = &g->grids[i / k->largest.energies];
        int32_t j = (int32_t)MIN(i % k->largest.energies, grid->points - 1);
        energy[i] = grid->energy[j], weight[i] = grid->weight[j], fraction[i] = 0;
        if (band->coulomb)
            cell[i] = interval_find(band->coulomb_energy, band->coulomb_points, energy[i] + grid->fermi,
                                    &fraction[i]);
    }
    k->energy = energy, k->cell = cell;
    TRY(UPLOAD_NEW(batch->run, &batch->device, k->energy, 3 * total));
    k->weight = k->energy + total, k->fraction = k->weight + total;
    return band->coulomb ? UPLOAD_NEW(batch->run, &batch->device, k->cell, total) : OK;
}

/* What the frequencies past the cutoff add to Z in the normal state: g summed from N - n to N + n. */
static enum status z_close(struct group *g) {
    struct batch *batch = &g->batch;
    int64_t row = batch->args.largest.frequencies;
    double *table, *base;
    TRY(ALLOC(&batch->host, table, 2 * row * g->count));
    TRY(ALLOC(&batch->host, base, row * g->count));
    TRY(DOWNLOAD(batch->run, table, batch->args.g, 2 * row * g->count));
    for (int member = 0; member < g->count; member++) {
        int32_t count = g->each[member].frequencies;
        const double *middle = table + 2 * row * member + count;
        double sum = -middle[0];
        for (int32_t n = 0; n < row; n++)
            base[member * row + n] = n < count ? 1 + (sum += middle[n] + middle[-n]) / (2 * n + 1) : 1;
    }
    batch->args.z_base = base;
    return UPLOAD_NEW(batch->run, &batch->device, batch->args.z_base, row * g->count);
}

static enum status couplings_make(struct group *g) {
    struct run *run = g->batch.run;
    const struct eliashberg_args *k = &g->batch.args;
    struct coupling_table_args table = {g->count,
                                        0,
                                        g->material->phonons.modes,
                                        g->material->phonons,
                                        k->each,
                                        2 * k->largest.frequencies,
                                        (double *)k->g};
    int64_t groups = groups_of(table.row_length), piece = 1 + COUPLING_TERMS / (table.line_length * g->count);
    for (; table.first_group < groups; table.first_group += piece) {
        TRY(run_poll(run));
        run->backend->crews->coupling_table(run->stream, &table, MIN(piece, groups - table.first_group));
    }
    if (g->material->params->z_sum == Z_SUM_CLOSED) TRY(z_close(g));
    return batch_couple(&g->batch);
}

static enum status group_open(struct group *g) {
    const struct material *m = g->material;
    struct run *run = &m->task->run;
    run_enter(run, STAGE_SETUP);
    batch_close(&g->batch);
    g->batch = batch_of(run, (struct eliashberg_args){
                                 g->count, .model = m->band.points ? MODEL_DOS : MODEL_FLAT,
                                 .holds_filling = m->params->chemical_potential == POTENTIAL_FIXED_FILLING,
                                 .has_exact_tail = m->params->filling_tail == TAIL_EXACT,
                                 .matrix = m->coulomb, .field_points = m->band.coulomb_points});
    TRY(ALLOC(&g->batch.host, g->each, g->count));
    TRY(ALLOC(&g->batch.host, g->grids, g->count));
    TRY(arena_alloc(&g->batch.host, g->count, sizeof(struct solution *), (void **)&g->solutions));
    for (int member = 0; member < g->count; member++) TRY(equations_make(g, member));
    if (m->band.points) TRY(grids_load(g));
    TRY(batch_open(&g->batch, g->each));
    TRY(couplings_make(g));
    run_enter(run, STAGE_SOLVE);
    return OK;
}

/* ---- Solving. */

/* The self-energy moves the peak of G, and a grid that then misses it must be made again. */
static bool grids_serve(const struct group *g) {
    bool all = true;
    for (int member = 0; member < g->count && g->material->band.points; member++) {
        struct trial *trial = g->trials[member];
        trial->peak = trial->solution.state[trial->at.potential] - trial->solution.state[trial->at.chi];
        all &= grid_serves(&g->grids[member], trial->peak);
    }
    return all;
}

static enum status group_solve(struct group *g, bool wants_gap) {
    const struct material *m = g->material;
    struct search search = {
        m->task, &g->batch, NULL, m->params->tolerance, m->params->max_iterations, m->spectrum.omega_log};
    for (int attempt = 0; attempt == 0 || !grids_serve(g); attempt++) {
        if (attempt == GRID_ATTEMPTS)
            return fail(m->task->run.err, ERR_NOT_CONVERGED,
                        "the shift of the band at %.6g K does not settle; try a narrower dos_window_mev",
                        g->trials[0]->temperature / KELVIN_MEV);
        TRY(group_open(g));
        search.solutions = g->solutions;
        TRY(normal_states_find(&search));
    }
    TRY(eigenvalues_find(&search));
    if (wants_gap) TRY(gaps_find(&search));
    for (int member = 0; member < g->count; member++) {
        g->trials[member]->iterations += g->solutions[member]->iterations;
        g->trials[member]->is_superconducting = g->solutions[member]->eigenvalue > 1;
    }
    return OK;
}

static int hotter_first(const void *a, const void *b) {
    const struct trial *first = *(struct trial *const *)a, *second = *(struct trial *const *)b;
    return first->temperature != second->temperature ? (first->temperature < second->temperature ? 1 : -1)
                                                     : (first > second) - (first < second);
}

/* Every member pays for the largest, so a group's sizes are within a factor of 2. */
static int group_size(const struct material *m, struct trial **trials, int count) {
    double most = fmax(SMALL_FREQUENCIES, 2 * frequencies_at(m, trials[0]->temperature)),
           values = most + (m->band.points ? m->band.points + GRID_EXTRA_POINTS : 0);
    int size = 1;
    while (size < count && frequencies_at(m, trials[size]->temperature) <= most &&
           (size + 1) * values <= GROUP_VALUES)
        size++;
    return size;
}

enum status trials_solve(const struct material *m, struct trial **trials, int count, bool wants_gap) {
    qsort((void *)trials, (size_t)count, sizeof(struct trial *), hotter_first);
    for (int done = 0; done < count;) {
        struct group g = {m, trials + done, group_size(m, trials + done, count - done),
                          batch_of(&m->task->run, (struct eliashberg_args){0})};
        enum status status = group_solve(&g, wants_gap);
        batch_close(&g.batch);
        TRY(status);
        done += g.count;
        if (wants_gap) m->task->report(m->task, json_pack("{sf}", "fraction", (double)done / count));
    }
    return OK;
}
