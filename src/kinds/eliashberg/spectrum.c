#include "src/kinds/eliashberg/spectrum.h"

#include <stdio.h>
#include <string.h>

#include "src/kinds/array_spec.h"
#include "src/kinds/input.h"

#define EPW_FOOTER "Integrated el-ph coupling"
#define ABINIT_A2FW "ABINIT package *: *a2F\\(w\\) file"
#define LAMBDA_MISMATCH_MAX 0.1
#define ORIGIN_RATIO 1e-3
#define PHONON_MIN_MEV 1e-30
#define PHONON_MAX_MEV 1e9

/* ---- Which column. */

/* A row that is at 0 but for rounding would have a weight without bound. */
static void origin_round(struct columns *c) {
    int64_t row = 0;
    while (row < c->rows && column_value(c, row, 0) <= 0) row++;
    if (row + 1 < c->rows && column_value(c, row, 0) < ORIGIN_RATIO * column_value(c, row + 1, 0))
        c->values[row * c->count] = 0;
}

/* Abinit's _A2FW holds twice the usual a2F. Its columns are pairs of that and the running lambda. */
static void abinit_halve(struct columns *c) {
    if (!notes_find(c->notes, ABINIT_A2FW)) return;
    for (int64_t k = 0; k < c->rows * c->count; k++)
        if (k % c->count % 2) c->values[k] /= 2;
}

/* What a row adds to lambda, by the trapezoid rule over the rows with a frequency above 0. */
static double row_coupling(const struct columns *c, int64_t row, int64_t column) {
    double own = column_value(c, row, 0),
           before = row > 0 && column_value(c, row - 1, 0) > 0 ? column_value(c, row - 1, 0) : own;
    return own > 0 ? (column_value(c, row + 1 < c->rows ? row + 1 : row, 0) - before) *
                         column_value(c, row, column) / own
                   : 0;
}

static double column_lambda(const struct columns *c, int64_t column) {
    double lambda = 0;
    for (int64_t row = 0; row < c->rows; row++) lambda += row_coupling(c, row, column);
    return lambda;
}

/* Whether one column is the running lambda of another, to within the differences between rules of
 * integration. */
static bool is_running(const struct columns *c, int64_t column, int64_t of) {
    double sum = 0, last = column_value(c, c->rows - 1, column);
    for (int64_t row = 0; row < c->rows; row++) {
        double share = row_coupling(c, row, of);
        if (fabs((sum += share) - column_value(c, row, column)) > 0.03 * last + fabs(share)) return false;
    }
    return last > 0;
}

/* How many columns hold a2F; any after them are those columns' running lambdas, or are known to be something
 * else. */
static int64_t candidates_count(const struct columns *c) {
    if (notes_find(c->notes, "a2F_total|Partial DOS|ABINIT")) return 1;
    int64_t half = c->count / 2;
    bool has_running = c->count % 2 == 1;
    for (int64_t column = 1; has_running && column <= half; column++)
        has_running = is_running(c, half + column, column);
    return has_running ? half : c->count - 1;
}

static enum status choices_list(const struct columns *c, int64_t count, struct error *err) {
    const char *smearings = notes_find(c->notes, "Phonon smearing \\(meV\\)|# *E *\\(THz\\)");
    bool has_smearings = !isnan(notes_number(smearings, count - 1));
    char list[sizeof err->detail - 170];
    size_t used = 0;
    for (int64_t k = 0; k < count && used < sizeof list; k++) {
        char *end = list + used;
        used += (size_t)(used + 32 > sizeof list
                             ? snprintf(end, sizeof list - used, "and more. ") + (int)sizeof list
                         : has_smearings
                             ? snprintf(end, sizeof list - used, "%lld (%g: %.3f), ", (long long)k + 2,
                                        notes_number(smearings, k), column_lambda(c, k + 1))
                             : snprintf(end, sizeof list - used, "%lld (%.4g), ", (long long)k + 2,
                                        column_lambda(c, k + 1)));
    }
    list[strlen(list) - 2] = 0;
    return fail_field(err, "a2f_column",
                      "is required, since a2f has %lld %s, in columns 2 to %lld. Column (%slambda): %s",
                      (long long)count, has_smearings ? "smearings" : "curves", (long long)count + 1,
                      has_smearings ? "smearing: " : "", list);
}

static enum status column_choose(const struct columns *c, int64_t given, struct spectrum *s,
                                 struct error *err) {
    int64_t count = candidates_count(c);
    if (given > c->count)
        return fail_field(err, "a2f_column", "is %lld, and a2f has %lld columns", (long long)given,
                          (long long)c->count);
    if (!given && count > 1) return choices_list(c, count, err);
    int64_t column = (s->column = given ? given : 2) - 1;
    for (int64_t of = 1; of < column; of++)
        if (is_running(c, column, of))
            return fail_field(err, "a2f_column", "is %lld, which holds the running lambda of column %lld",
                              (long long)given, (long long)of + 1);
    if (column > 1 && notes_find(c->notes, "Partial DOS"))
        return fail_field(err, "a2f_column", "is %lld, which holds a density of phonons; a2F is column 2",
                          (long long)given);
    s->stated_lambda = notes_number(notes_find(c->notes, EPW_FOOTER), column - 1);
    if (column == 1 && notes_find(c->notes, "a2F_total"))
        s->stated_lambda = notes_number(notes_find(c->notes, "\n *lambda *="), 0);
    if (column + 1 < c->count && notes_find(c->notes, "ABINIT"))
        s->stated_lambda = column_value(c, c->rows - 1, column + 1);
    return OK;
}

/* ---- Modes. */

/* Gives the energies of the modes, and their shares of lambda. */
static enum status table_take(struct task *task, const struct eliashberg_params *params, struct spectrum *s,
                              double **energy, double **share) {
    struct run *run = &task->run;
    struct columns c;
    TRY(columns_read(task, params->a2f.json, "a2f", &c));
    origin_round(&c);
    abinit_halve(&c);
    unsigned stated = units_stated(c.notes);
    if (!stated && notes_find(c.notes, EPW_FOOTER)) stated = 1U << UNIT_MEV;
    TRY(unit_settle(stated, (enum energy_unit)params->a2f_unit, "a2f_unit", run->err, &s->unit));
    TRY(column_choose(&c, params->a2f_column, s, run->err));
    double(*table)[3], lambda = 0, peak = 0;
    TRY(ALLOC(run->host, table, c.rows));
    TRY(ALLOC(run->host, *energy, c.rows));
    TRY(ALLOC(run->host, *share, c.rows));
    for (int64_t row = 0; row < c.rows; row++) {
        double omega = column_value(&c, row, 0) * unit_mev[s->unit],
               value = column_value(&c, row, s->column - 1), own = row_coupling(&c, row, s->column - 1);
        table[row][0] = omega, table[row][1] = value, table[row][2] = lambda += own;
        if (own == 0) continue;
        if (s->phonons.modes == 0) s->first_lambda = own;
        peak = fmax(peak, value);
        if (value >= peak / 100) s->top = omega;
        (*energy)[s->phonons.modes] = omega, (*share)[s->phonons.modes++] = own;
    }
    s->table = (struct array){DTYPE_FLOAT64, 2, {c.rows, 3}, table};
    return OK;
}

static enum status einstein_take(struct task *task, const struct eliashberg_params *params,
                                 struct spectrum *s, double **energy, double **share) {
    struct run *run = &task->run;
    struct array energies, lambdas;
    TRY(input_dense(task, json_object_get(params->a2f.json, "einstein"), "a2f.einstein", -1, &energies));
    TRY(input_dense(task, json_object_get(params->a2f.json, "lambda"), "a2f.lambda", -1, &lambdas));
    int64_t count = array_count(&energies);
    if (count < 1 || count > ENERGIES_MAX || array_count(&lambdas) != count)
        return fail_field(run->err, "a2f.lambda",
                          "must have one value for each energy of a2f.einstein, from 1 to %d of them",
                          ENERGIES_MAX);
    TRY(numbers_take(run, &energies, "a2f.einstein", count, energy));
    TRY(numbers_take(run, &lambdas, "a2f.lambda", count, share));
    s->unit = params->a2f_unit ? (enum energy_unit)params->a2f_unit : UNIT_MEV;
    s->phonons.modes = (int32_t)count;
    for (int64_t i = 0; i < count; i++) {
        if (!((*energy)[i] > 0))
            return fail_field(run->err, "a2f.einstein", "must be above 0, not %g", (*energy)[i]);
        if ((*share)[i] < 0)
            return fail_field(run->err, "a2f.lambda", "must be at least 0, not %g", (*share)[i]);
        s->top = fmax(s->top, (*energy)[i] *= unit_mev[s->unit]);
    }
    return OK;
}

/* Turns the energies into squares, and the shares of lambda into strengths. */
static enum status moments_find(struct spectrum *s, double *energy, double *share, struct error *err) {
    struct phonons *p = &s->phonons;
    double logs = 0;
    for (int32_t i = 0; i < p->modes; i++) {
        if (energy[i] < PHONON_MIN_MEV || energy[i] > PHONON_MAX_MEV)
            return fail_field(err, "a2f",
                              "has weight at %g meV, outside the limits of %g and %g; check its unit",
                              energy[i], PHONON_MIN_MEV, PHONON_MAX_MEV);
        p->highest = fmax(p->highest, energy[i]);
    }
    for (int32_t i = 0; i < p->modes; i++) {
        s->lambda += share[i], s->negative_lambda += fmin(0, share[i]), logs += share[i] * log(energy[i]);
        energy[i] *= energy[i], share[i] *= energy[i];
        double term = share[i];
        for (int n = 0; n < PHONON_MOMENTS; n++)
            p->moments[n] += term, term *= -energy[i] / (p->highest * p->highest);
    }
    p->square = energy, p->strength = share;
    if (s->lambda == 0 && s->top > 0 && s->negative_lambda == 0) {
        s->omega_log = s->omega_2 = s->top;
        return OK;
    }
    if (!(s->lambda > 0 && p->moments[0] > 0 && s->lambda <= 1e12))
        return fail_field(err, "a2f",
                          "gives lambda = %g over its frequencies above 0, and needs a positive weight "
                          "there, of at most 1e12",
                          s->lambda);
    s->omega_log = exp(logs / s->lambda), s->omega_2 = sqrt(p->moments[0] / s->lambda);
    return OK;
}

enum status spectrum_read(struct task *task, const struct eliashberg_params *params, struct spectrum *s) {
    double *energy, *share;
    *s = (struct spectrum){.stated_lambda = NAN};
    TRY((named_arrays_are_one(params->a2f.json) ? table_take : einstein_take)(task, params, s, &energy,
                                                                              &share));
    TRY(moments_find(s, energy, share, task->run.err));
    /* Files give lambda to six decimals or more. */
    if (!(fabs(s->lambda - s->stated_lambda) > LAMBDA_MISMATCH_MAX * fabs(s->stated_lambda) + 1e-6))
        return OK;
    return fail_field(
        task->run.err, "a2f",
        "states lambda = %.6g, and its column %lld gives %.6g, so rows are missing or it has another "
        "normalisation; send the program's own file, or if you changed it on purpose, only the "
        "columns of frequency and a2F, with a2f_unit",
        s->stated_lambda, (long long)s->column, s->lambda);
}

double thermal_scattering(const struct spectrum *s, double temperature) {
    double rate = 0;
    for (int32_t i = 0; i < s->phonons.modes; i++) {
        double energy = sqrt(s->phonons.square[i]);
        rate += M_PI * s->phonons.strength[i] / (energy * sinh(energy / temperature));
    }
    return fmax(0, rate);
}

double tc_mcmillan(const struct spectrum *s, double mu_star) {
    double attraction = s->lambda - mu_star * (1 + 0.62 * s->lambda);
    return attraction > 0 ? s->omega_log / 1.2 * exp(-1.04 * (1 + s->lambda) / attraction) : 0;
}

double tc_allen_dynes(const struct spectrum *s, double mu_star) {
    double ratio = s->omega_2 / s->omega_log, square = s->lambda * s->lambda,
           shape = 1.82 * (1 + 6.3 * mu_star) * ratio;
    return cbrt(1 + pow(s->lambda / (2.46 * (1 + 3.8 * mu_star)), 1.5)) *
           (1 + (ratio - 1) * square / (square + shape * shape)) * tc_mcmillan(s, mu_star);
}
