/* White noise, in Itô's sense, as terms. */
#pragma once

#include "src/kinds/reaction_diffusion/model.h"
#include "src/stepping/steppers.h"

/* Whether the field's amplitude vanishes at 0 more slowly than the field, as a square root does. Added to the
 * slope, such noise would carry small values past 0. It is given in kicks between the steps instead. */
bool noise_is_kicked(struct model *model, int field);

/* The field's slope, with any other noise. */
term slope_with_noise(struct model *model, int field, enum stepper stepper);

/* `value`, which stands for the field, after a kick that lasts a step's length. */
term noise_kick(struct model *model, int field, term value);
