/* A model's terms, evaluated over its grid on the host: its start, its fixed arrays, and how fast it can
 * decay. */
#pragma once

#include "kernels/grid/interpret.h"
#include "src/base/run.h"
#include "src/expr/bounds.h"
#include "src/kinds/reaction_diffusion/model.h"

struct landscape {
    struct run *run;
    struct model *model;
    uint64_t seed;
    bool is_narrow;              /* of states */
    struct plane *maps;          /* the model's */
    struct interval *map_ranges; /* once landscape_range_maps has found them */
};

/* Checks the request's arrays, and spreads them over the grid. Means over time are left for the caller to
 * fill. */
MUST_USE enum status landscape_open(struct landscape *landscape);

/* Evaluates the hoisted terms, and puts them on the device. */
MUST_USE enum status landscape_upload(const struct landscape *landscape, const struct hoisted *hoisted,
                                      struct arena *device, const void **maps);

/* The value in one cell of a leaf that depends on position alone. No cell counts as lying beside a wall. */
double landscape_leaf(const struct landscape *landscape, const struct instruction *leaf, int32_t cell);

/* The `number`th of a sequence of cells that is spread over the grid. */
int32_t landscape_sample(const struct landscape *landscape, int number);

MUST_USE enum status landscape_range_maps(struct landscape *landscape);
/* Over the grid and the given times, for a leaf that is not a field. Arrays without a range may hold
 * anything. */
struct interval landscape_bounds(const struct landscape *landscape, const struct instruction *leaf,
                                 struct interval times);

/* Evaluates in float64 at `time`, and writes one term after another. */
MUST_USE enum status landscape_fill(const struct landscape *landscape, const term *terms, int32_t count,
                                    double time, void *values);

/* The fastest decay of a checkerboard, with each cell's coefficients frozen at a state. */
struct decay {
    double binding; /* a step that is too long for this rate is unstable */
    int field;      /* which has that rate */
    double fastest; /* in any cell that was looked at, even if only there */
    double lasting; /* the part of `binding` that does not change as the run goes on */
};

/* A binding rate below `enough` may be reported lower than it is, which saves a pass. */
MUST_USE enum status landscape_decay(const struct landscape *landscape, const void *state, double time,
                                     double enough, struct decay *decay);
