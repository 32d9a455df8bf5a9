#include "src/kinds/eliashberg/eliashberg.h"

#include <string.h>

#include "src/base/embed.h"
#include "src/base/names.h"
#include "src/expr/parse.h"
#include "src/kinds/array_spec.h"
#include "src/kinds/kind.h"

static const char *const mode_names[] = {"z_chi", "gap", "tc", NULL};
const char *const unit_names[] = {"stated", "meV", "eV", "THz", "cm-1", "Ry", "Ha", "K", NULL};
const char *const z_sum_names[] = {"cut", "closed", NULL};
const char *const potential_names[] = {"fixed_filling", "fixed", NULL};
const char *const tail_names[] = {"arctan", "exact", NULL};
const char *const mu_variables[] = {"y", NULL};

/* In the order of the struct, whose parts are for different modes. Those with a preset are for all. */
static const struct field fields[] = {
    {FIELD(eliashberg_params, mode), .required = true, .choices = mode_names,
     .doc = "tc finds the critical temperature, gap the gap at given temperatures, and z_chi iterates Z and "
            "Chi."},
    {FIELD(eliashberg_params, frequencies), .min = 1, .max = FREQUENCIES_MAX,
     .doc =
         "N, the number of Matsubara frequencies. Default: half the length of g, or those below cutoff_mev."},
    {FIELD(eliashberg_params, max_iterations), .min = 1, .max = 1e9, .preset = "2000",
     .doc = "At one temperature."},
    {FIELD(eliashberg_params, tolerance), .min = 1e-15, .max = 0.1, .preset = "1e-10",
     .doc = "The largest relative change of one plain iteration."},

    {FIELD(eliashberg_params, temperature), .min = 1e-60, .max = 1e60, .doc = "z_chi: T, in the unit of x."},
    {FIELD(eliashberg_params, g),
     .doc = "z_chi: the coupling at 0, 2 pi T, 4 pi T and so on; at least 2 N values."},
    {FIELD(eliashberg_params, x), .doc = "z_chi: M rising energies, from 0."},
    {FIELD(eliashberg_params, mu1), .doc = "z_chi: the M x M matrix mu(x_i - x_j)."},
    {FIELD(eliashberg_params, mu2), .doc = "z_chi: the M x M matrix mu(x_i + x_j)."},
    {FIELD(eliashberg_params, initial_z), .doc = "z_chi: Z at the start. Default: 1."},
    {FIELD(eliashberg_params, initial_chi), .doc = "z_chi: Chi at the start. Default: 0."},
    {FIELD(eliashberg_params, mu),
     .doc = "z_chi: in place of mu1 and mu2, text in y, which is taken at |y|. Default: 0."},
    {FIELD(eliashberg_params, tail),
     .doc = "z_chi: whether Chi takes in the frequencies from N on. Default: false."},
    {FIELD(eliashberg_params, steps), .min = 1, .max = 1e12,
     .doc = "z_chi: exactly this many plain iterations. Without it, the converged solution is found."},

    {FIELD(eliashberg_params, a2f), .may_be_one = true,
     .doc = "The spectrum: a file, columns of frequency and a2F, or {\"einstein\", \"lambda\"}."},
    {FIELD(eliashberg_params, a2f_unit), .choices = unit_names,
     .doc =
         "Of the frequencies. It is required unless the file states it; an Einstein mode's default is meV."},
    {FIELD(eliashberg_params, a2f_column), .min = 2, .max = 1e6,
     .doc = "The column of a2F, the frequency being 1. It is required where a file has several."},
    {FIELD(eliashberg_params, mu_star),
     .doc = "The Coulomb pseudopotential, or a list of them. Default: 0.1."},
    {FIELD(eliashberg_params, temperature_k),
     .doc = "The temperature of the gap or eigenvalue, or a list of them."},
    {FIELD(eliashberg_params, mu_star_frequency_mev), .min = 1e-6, .max = 1e9,
     .doc = "The frequency at which mu_star holds. Default: the cutoff."},
    {FIELD(eliashberg_params, cutoff_mev), .min = 1e-6, .max = 1e12,
     .doc = "Where the sums over frequency end. Default: ten times the top of the spectrum."},
    {FIELD(eliashberg_params, lowest_temperature_k), .min = TEMPERATURE_MIN_K, .max = TEMPERATURE_MAX_K,
     .doc = "Where the search for Tc gives up. Default: 0.01, or where N reaches 131072."},
    {FIELD(eliashberg_params, z_sum), .choices = z_sum_names,
     .doc = "Whether Z's sum ends at the cutoff, or is closed, with no end. Default: cut."},

    {FIELD(eliashberg_params, dos),
     .doc = "A file, or columns, of energy and density of states. Default: a constant one."},
    {FIELD(eliashberg_params, coulomb),
     .doc = "In place of mu_star, W(e, e'): a number, a matrix on the energies of dos, or rows of e, e', W."},
    {FIELD(eliashberg_params, dos_unit), .choices = unit_names,
     .doc = "Of its energies. It is required unless the file states it."},
    {FIELD(eliashberg_params, coulomb_unit), .choices = unit_names,
     .doc = "Default: what the file states, or for a number or matrix, meV."},
    {FIELD(eliashberg_params, chemical_potential), .choices = potential_names,
     .doc = "Whether it moves to keep the filling. Default: fixed_filling."},
    {FIELD(eliashberg_params, filling_tail), .choices = tail_names,
     .doc = "How the filling takes in the frequencies past the cutoff. Default: arctan."},
    {FIELD(eliashberg_params, dos_spins), .min = 1, .max = 2,
     .doc = "How many spins dos counts. Default: 2 for a file of Quantum ESPRESSO or Abinit, else 1."},
    {FIELD(eliashberg_params, fermi_energy_mev),
     .doc = "On the scale of dos. Default: what the file states, or 0."},
    {FIELD(eliashberg_params, coulomb_fermi_energy_mev),
     .doc = "On the scale of the rows of coulomb. Default: what the file states."},
    {FIELD(eliashberg_params, electrons), .min = 1e-12, .max = 1e12,
     .doc = "In place of the Fermi energy, the electrons in all of dos, of both spins."},
    {FIELD(eliashberg_params, dos_window_mev), .min = 1e-3, .max = 1e12,
     .doc = "States further than this from the Fermi energy are left out. Default: none are."},
    {0}};

#define AT(member) offsetof(struct eliashberg_params, member)

/* Refuses any field that is set from offset `first` up to `end`. */
static enum status part_refuse(const struct eliashberg_params *p, size_t first, size_t end, const char *why,
                               struct error *err) {
    for (const struct field *field = fields; field->name; field++) {
        size_t next = field[1].name ? field[1].offset : sizeof *p;
        for (size_t at = field->offset; at >= first && at < end && at < next; at++)
            if (((const char *)p)[at]) return fail_field(err, field->name, "%s", why);
    }
    return OK;
}

static enum status z_chi_check(const struct eliashberg_params *p, struct error *err) {
    TRY(part_refuse(p, AT(a2f), sizeof *p, "belongs to the modes gap and tc", err));
    const char *missing = p->temperature == 0 ? "temperature" : !p->g ? "g" : !p->x ? "x" : NULL;
    if (missing) return fail_field(err, missing, "is required in the mode z_chi");
    if (!p->mu1 != !p->mu2)
        return fail_field(err, p->mu1 ? "mu2" : "mu1", "is required, since %s is given",
                          p->mu1 ? "mu1" : "mu2");
    if (p->mu.json && p->mu1) return fail_field(err, "mu", "stands for mu1 and mu2; give it or them");
    if (!p->mu.json || json_is_number(p->mu.json)) return OK;
    if (!json_is_string(p->mu.json))
        return fail_field(err, "mu",
                          "must be text in y, such as \"0.5/(1 + (y/10)^2)\"; matrices go in mu1 and mu2");
    return formula_check((struct formula){"mu", json_string_value(p->mu.json)}, mu_variables, err);
}

enum status case_value_check(const char *field, double value, struct error *err) {
    bool is_mu = strcmp(field, "mu_star") == 0;
    double least = is_mu ? 0 : TEMPERATURE_MIN_K, most = is_mu ? MU_STAR_MAX : TEMPERATURE_MAX_K;
    return value >= least && value <= most
               ? OK
               : fail_field(err, field, "must be from %g to %g, not %.15g", least, most, value);
}

static enum status list_check(const json_t *list, const char *field, struct error *err) {
    if (json_is_number(list)) return case_value_check(field, json_number_value(list), err);
    for (size_t k = 0; k < json_array_size(list); k++) TRY(list_check(json_array_get(list, k), field, err));
    return OK;
}

static enum status a2f_check(json_t *a2f, struct error *err) {
    static const char *const members[] = {"einstein", "lambda", NULL};
    if (!a2f || json_is_string(a2f) || json_is_number(a2f))
        return fail_field(
            err, "a2f",
            "is required, as a file (curl -F a2f=@FILE), two columns, or {\"einstein\", \"lambda\"}");
    return named_arrays_are_one(a2f) ? OK : members_check(a2f, "a2f", members, err);
}

static enum status dos_check(const struct eliashberg_params *p, struct error *err) {
    if (!p->dos) return part_refuse(p, AT(coulomb), sizeof *p, "needs a dos", err);
    if (p->z_sum == Z_SUM_CLOSED)
        return fail_field(err, "z_sum", "can be closed only with a constant density of states");
    if (p->coulomb && (p->mu_star || p->mu_star_frequency_mev > 0))
        return fail_field(err, p->mu_star ? "mu_star" : "mu_star_frequency_mev",
                          "has no part where coulomb is given");
    if (p->fermi_energy_mev.json && p->electrons > 0)
        return fail_field(err, "electrons", "sets the Fermi energy, so leave fermi_energy_mev out");
    if (p->fermi_energy_mev.json && !json_is_number(p->fermi_energy_mev.json))
        return fail_field(err, "fermi_energy_mev", "must be a number");
    if (p->coulomb_fermi_energy_mev.json && !json_is_number(p->coulomb_fermi_energy_mev.json))
        return fail_field(err, "coulomb_fermi_energy_mev", "must be a number");
    return OK;
}

static enum status check(const void *untyped, struct error *err) {
    const struct eliashberg_params *p = untyped;
    if (p->mode == MODE_Z_CHI) return z_chi_check(p, err);
    if (p->temperature > 0)
        return fail_field(err, "temperature", "belongs to the mode z_chi; give temperature_k");
    TRY(part_refuse(p, AT(temperature), AT(a2f), "belongs to the mode z_chi", err));
    TRY(a2f_check(p->a2f.json, err));
    if (p->mode == MODE_GAP && !p->temperature_k)
        return fail_field(err, "temperature_k", "is required in the mode gap");
    if (p->frequencies && p->cutoff_mev > 0)
        return fail_field(err, "frequencies", "sets the cutoff, so leave cutoff_mev out");
    TRY(list_check(p->mu_star, "mu_star", err));
    TRY(list_check(p->temperature_k, "temperature_k", err));
    return dos_check(p, err);
}

EMBED(eliashberg_example, "examples/gap.json");
EMBED(eliashberg_views, "src/kinds/eliashberg/views.json");

const struct kind eliashberg_kind = {
    .name = "eliashberg",
    .doc =
        "The critical temperature and gap of a superconductor from its a2F spectrum, and the Z-chi problem.",
    .fields = fields,
    .params_size = sizeof(struct eliashberg_params),
    .outputs =
        (const char *const[]){"curve", "omega", "z", "chi", "delta", "phi", "phi_coulomb", "coulomb_energy",
                              "real_omega", "delta_real", "delta_imaginary", "a2f", NULL},
    .example = eliashberg_example,
    .views = eliashberg_views,
    .check = check};
