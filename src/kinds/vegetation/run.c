/* Runs the translated request, and adds what an ecologist looks at: totals, shares, and who grows where. */
#include "src/kinds/reaction_diffusion/simulation.h"

#include "src/base/json.h"
#include "src/base/parallel.h"
#include "src/formats/colour.h"

/* Below this biomass, ground is bare and a species has died out. */
#define TRACE_BIOMASS 1e-3

struct vegetation {
    struct simulation simulation; /* first, so that its callback can find the rest */
    double *total, peak;
    int32_t *commonest;
    struct colour *picture, *ramps; /* SHADES for each species */
};

enum { GRAIN = 8192, SHADES = 64 };

static void cells_survey(void *context, int64_t begin, int64_t end) {
    const struct vegetation *v = context;
    const struct simulation *s = &v->simulation;
    for (int64_t cell = begin; cell < end; cell++) {
        double total = 0, most = 0;
        int32_t commonest = -1;
        for (int32_t k = 0; k < s->model.groups->count; k++) {
            double biomass =
                state_get(s->march.host, s->march.grid.is_narrow, (int64_t)k * s->model.cells + cell);
            total += biomass;
            if (biomass > most) most = biomass, commonest = k;
        }
        v->total[cell] = total;
        v->commonest[cell] = total >= TRACE_BIOMASS ? commonest : -1;
    }
}

static void cells_paint(void *context, int64_t begin, int64_t end) {
    const struct vegetation *v = context;
    for (int64_t cell = begin; cell < end; cell++)
        v->picture[cell] =
            v->ramps[v->commonest[cell] < 0 ? 0
                                            : v->commonest[cell] * SHADES +
                                                  (int)(v->total[cell] / v->peak * (SHADES - 1) + 0.5)];
}

/* From the colour of sand to the species' own. Hues run from green through blue to red, in order of species.
 */
static void ramps_fill(struct colour *ramps, int species) {
    const struct oklab sand = oklab_polar(0.94, 0.03, 85);
    for (int k = 0; k < species; k++) {
        struct oklab own =
            oklab_polar(0.52 + 0.1 * (k % 2), 0.14, 145 + 280.0 * k / (species > 1 ? species - 0.5 : 1));
        for (int shade = 0; shade < SHADES; shade++)
            *ramps++ = colour_between(sand, own, fmin(1, 1.5 * shade / (SHADES - 1)));
    }
}

static void result_extend(const struct vegetation *v, json_t *result) {
    const struct simulation *s = &v->simulation;
    double sum = 0, covered = 0;
    for (int k = 0; k < s->model.groups->count; k++) sum += s->march.measures[k].sum;
    for (int64_t cell = 0; cell < s->model.cells; cell++)
        covered += v->commonest[cell] >= 0 && v->total[cell] > v->peak / 2;
    json_t *survivors = json_array(), *shares = json_array();
    for (int k = 0; k < s->model.groups->count; k++) {
        json_array_append_new(shares, json_from_double(sum > 0 ? s->march.measures[k].sum / sum : 0));
        if (s->march.measures[k].max >= TRACE_BIOMASS) json_array_append_new(survivors, json_integer(k));
    }
    json_object_update_new(
        result, json_pack("{sI so so so sf}", "surviving_count", (json_int_t)json_array_size(survivors),
                          "surviving_species", survivors, "shares", shares, "mean_biomass",
                          json_from_double(sum / s->model.cells), "cover", covered / s->model.cells));
}

/* The first group of fields is the biomass. */
static enum status embellish(struct simulation *s, json_t *result) {
    struct vegetation *v = (struct vegetation *)s;
    struct arena *host = s->task->run.host;
    if (!v->ramps) {
        TRY(ALLOC(host, v->total, s->model.cells));
        TRY(ALLOC(host, v->commonest, s->model.cells));
        TRY(ALLOC(host, v->picture, s->model.cells));
        TRY(ALLOC(host, v->ramps, (int64_t)s->model.groups->count * SHADES));
        ramps_fill(v->ramps, s->model.groups->count);
    }
    parallel_for(s->model.cells, GRAIN, cells_survey, v);
    v->peak = 0;
    for (int64_t cell = 0; cell < s->model.cells; cell++) v->peak = larger(v->peak, v->total[cell]);
    parallel_for(s->model.cells, GRAIN, cells_paint, v);
    if (result) result_extend(v, result);

    struct array array = model_shape_of(&s->model, NULL);
    array.data = v->total;
    TRY(task_output(s->task, "total_biomass", array));
    array.dtype = DTYPE_INT32, array.data = v->commonest;
    TRY(task_output(s->task, "commonest_species", array));
    if (array.rank == 1) array.shape[0] = 1, array.shape[array.rank++] = s->model.cells;
    array.dtype = DTYPE_UINT8, array.data = v->picture, array.shape[array.rank++] = sizeof *v->picture;
    return task_output(s->task, "picture", array);
}

static enum status plan(struct task *task, const void *params, void *state, double *device_bytes) {
    struct vegetation *v = state;
    v->simulation.embellish = embellish;
    return simulation_plan(&v->simulation, task, params, device_bytes);
}

const struct runner vegetation_runner = {sizeof(struct vegetation), plan, simulation_run};
