#include "src/kinds/reaction_diffusion/timetable.h"

#include "src/base/embed.h"
#include "src/kinds/kind.h"

static const struct field fields[] = {
    {FIELD(grid_params, shape), .required = true,
     .doc = "Cells along 1 to 3 axes, in NumPy's order: x runs along the last."},
    {FIELD(grid_params, spacing), .preset = "1", .doc = "The size of a cell, or one for each axis."},
    {FIELD(grid_params, equations), .required = true, .doc = "Each field's time derivative, as text."},
    {FIELD(grid_params, define), .doc = "Named parts of the equations, as text."},
    {FIELD(grid_params, indices), .doc = "Each index's length, for fields such as P[i]."},
    {FIELD(grid_params, parameters),
     .doc = "Named numbers, lists by index, arrays over the grid, or text in x, y, z and t."},
    {FIELD(grid_params, initial), .doc = "Each field's start: a number, text or an array. Default: 0."},
    {FIELD(grid_params, t_end), .required = true, .min = -1e300, .max = 1e300, .doc = "The time to run to."},
    GRID_RUN_FIELDS(grid_params),
    {0}};

static enum status check(const void *params, struct error *err) {
    struct pool pool = pool_of_host(INT64_MAX, err);
    SCOPED(arena_release) struct arena arena = {.pool = &pool};
    SCOPED(model_close) struct model model;
    TRY(model_build(&model, params, &arena, (struct array_source){0}));
    return timetable_read(&model, params, &(struct timetable){0});
}

EMBED(reaction_diffusion_example, "examples/spiral.json");
EMBED(reaction_diffusion_views, "src/kinds/reaction_diffusion/views.json");

const struct kind reaction_diffusion_kind = {
    .name = "reaction_diffusion",
    .doc = "Runs fields on a grid forward in time, from their equations as text.",
    .fields = fields,
    .params_size = sizeof(struct grid_params),
    .outputs = (const char *const[]){"FIELD", "FIELD-snapshots", "FIELD-means", "snapshot-times", NULL},
    .example = reaction_diffusion_example,
    .views = reaction_diffusion_views,
    .check = check};
