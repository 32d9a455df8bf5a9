/* A model's terms, evaluated over its grid on the host: its start, its fixed arrays, and how fast it can
 * decay. */
#pragma once

#include "kernels/grid/interpret.h"
#include "src/base/run.h"
#include "src/kinds/reaction_diffusion/model.h"

struct landscape {
    struct run *run;
    struct model *model;
    uint64_t seed;
    bool is_narrow;     /* of states */
    struct plane *maps; /* the model's */
};

/* Checks the model's arrays, and spreads them over the grid. */
MUST_USE enum status landscape_open(struct landscape *landscape);

/* Evaluates in float64 at `time`, and writes one term after another. */
MUST_USE enum status landscape_fill(const struct landscape *landscape, const term *terms, int32_t count,
                                    double time, void *values);

/* The fastest decay of a checkerboard, with each cell's coefficients frozen at a state. */
struct decay {
    double binding; /* a step that is too long for this rate is unstable */
    int field;      /* which has that rate */
    double fastest; /* in any cell that was looked at, even if only there */
    double lasting; /* the part of `binding` that does not change as the run goes on */
    bool may_change;
};

/* A binding rate below `enough` may be reported lower than it is, which saves a pass. */
MUST_USE enum status landscape_decay(const struct landscape *landscape, const void *state, double time,
                                     double enough, struct decay *decay);
