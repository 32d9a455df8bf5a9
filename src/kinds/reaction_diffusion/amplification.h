/* Von Neumann's analysis of a fixed step: whether it makes waves or oscillations grow that the equations do
 * not. */
#pragma once

#include "src/kinds/reaction_diffusion/landscape.h"
#include "src/stepping/steppers.h"

struct fixed_steps {
    enum stepper stepper;
    double dt;
    double start, span; /* of the whole run */
};

/* Mean rates of that growth over the run, or 0. The coefficients are frozen in a sample of cells, so a
 * nonlinear model may be passing through such a state only for a moment. That is `suspected`, and what holds
 * for the states around it is `certain`.
 */
struct spurious_growth {
    double suspected, certain;
};

MUST_USE enum status spurious_growth_find(const struct landscape *landscape, const void *state,
                                          struct fixed_steps steps, struct spurious_growth *growth);
