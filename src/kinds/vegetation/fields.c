/* The `vegetation` kind: published models of plants and water, as requests for `reaction_diffusion`. */
#include "src/kinds/kind.h"

#include <string.h>

#include "src/base/embed.h"
#include "src/base/json.h"
#include "src/base/names.h"
#include "src/kinds/array_spec.h"
#include "src/kinds/reaction_diffusion/reaction_diffusion.h"
#include "src/stepping/steppers.h"

EMBED(models_text, "src/kinds/vegetation/models.json");

/* Patterns depend on the random start far more than on an error of this size. */
#define VEGETATION_TOLERANCE 1e-4

static const char *const model_names[] = {"competition", "rietkerk", "klausmeier", NULL};

struct vegetation_params {
    choice model;
    int64_t species;
    struct any_json shape, spacing, boundary, snapshots, snapshot_fields;
    struct named_arrays parameters, initial, noise;
    double t_start, t_end, dt, tolerance, steady_tolerance;
    int64_t seed;
    choice stepper, precision;
    bool blocking;
};

static const struct field fields[] = {
    {FIELD(vegetation_params, model), .choices = model_names, .preset = "competition",
     .doc = "competition has soil water, surface water and a nutrient; rietkerk has no nutrient; klausmeier "
            "has one kind of water."},
    {FIELD(vegetation_params, species), .min = 1, .max = 256, .preset = "1",
     .doc = "How many species of plant."},
    {FIELD(vegetation_params, parameters),
     .doc = "Values by name, such as rainfall: a number, a list with one for each species, an array over the "
            "grid, or text in x, y and t. A dry run shows the names."},

    {FIELD(vegetation_params, initial), .doc = "Starts to use in place of the model's, by field."},
    {FIELD(vegetation_params, shape), .doc = "Cells along y and x. Default: the model's."},
    {FIELD(vegetation_params, spacing), .doc = "The size of a cell. Default: the model's."},
    {FIELD(vegetation_params, t_end), .min = -1e300, .max = 1e300,
     .doc = "The time to run to. Default: the model's."},
    GRID_RUN_FIELDS(vegetation_params),
    {0}};
enum { FIRST_PASSED = 4 }; /* from `shape` on, fields pass to reaction_diffusion as they are */

/* Replaces the values of a model's keys, which may have subscripts that the user's lack. */
static enum status section_override(json_t *section, json_t *given, const char *name, const char *what,
                                    struct error *err) {
    const char *key, *own;
    json_t *value, *unused;
    json_object_foreach (given, key, value) {
        char path[PATH_TEXT_MAX], bases[FIELDS_MAX][PATH_TEXT_MAX];
        const char *known[FIELDS_MAX + 1] = {NULL}, *found = NULL;
        int count = 0;
        json_object_foreach (section, own, unused) {
            snprintf(bases[count], sizeof bases[count], "%.*s", (int)strcspn(own, "["), own);
            known[count] = bases[count];
            if (strcmp(key, own) == 0 || strcmp(key, bases[count++]) == 0) found = own;
        }
        if (!found) return fail_unknown(err, path_join(name, key, path), what, key, known);
        if (json_number_value(value) < 0 && strcmp(key, "downhill_flow") != 0 &&
            strcmp(key, "supply_contrast") != 0)
            return fail_field(err, path_join(name, key, path), "cannot be negative");
        if (json_object_set(section, found, value)) return fail_memory(err);
    }
    return OK;
}

static enum status translate(const void *untyped, const json_t *request, json_t **translated,
                             struct error *err) {
    const struct vegetation_params *params = untyped;
    json_auto_t *models = json_loads(models_text, 0, NULL);
    json_t *model = json_object_get(models, model_names[params->model]);
    const char *included = json_member_text(model, "includes");
    *translated =
        json_pack("{ss s{sI}}", "kind", "reaction_diffusion", "indices", "i", (json_int_t)params->species);
    if (json_object_update(*translated, model) ||
        (included && json_object_update_recursive(*translated, json_object_get(models, included))))
        return fail_memory(err);
    json_object_del(*translated, "includes");
    json_t *parameters = json_object_get(*translated, "parameters");
    TRY(section_override(parameters, params->parameters.json, "parameters", "parameter", err));
    TRY(section_override(json_object_get(*translated, "initial"), params->initial.json, "initial", "field",
                         err));
    int failed = json_object_set_new(parameters, "species", json_integer(params->species));
    for (const struct field *field = fields + FIRST_PASSED; field->name; field++) {
        json_t *given = json_object_get(request, field->name);
        if (given && !json_is_null(given)) failed |= json_object_set(*translated, field->name, given);
    }
    /* Said outright, so that the translation gives the same run when it is sent by itself. */
    bool is_fixed = params->stepper < STEPPER_RK45 && params->dt > 0;
    if (!is_fixed && params->tolerance == 0)
        failed |= json_object_set_new(*translated, "tolerance", json_real(VEGETATION_TOLERANCE));
    return failed ? fail_memory(err) : OK;
}

EMBED(vegetation_example, "examples/dryland.json");
EMBED(vegetation_views, "src/kinds/vegetation/views.json");

const struct kind vegetation_kind = {
    .name = "vegetation",
    .doc = "Plants of any number of species that compete for water and a nutrient.",
    .fields = fields,
    .params_size = sizeof(struct vegetation_params),
    .outputs = (const char *const[]){"total_biomass", "biomass", "soil_water", "surface_water", "nutrient",
                                     "water", "commonest_species", "picture", "FIELD-snapshots",
                                     "FIELD-means", "snapshot-times", NULL},
    .example = vegetation_example,
    .views = vegetation_views,
    .translate = translate};
