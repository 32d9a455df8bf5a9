/* What a model's equations say of its fields before it runs: which of them keep their sign, and which can
 * grow back from next to nothing. Both follow from bounds on a slope where the field itself is 0. */
#pragma once

#include "src/kinds/reaction_diffusion/landscape.h"
#include "src/stepping/march.h"

/* Whether the field can change where it is 0 all around, whatever the others hold. */
bool field_is_fed(const struct landscape *landscape, int field);

/* `stays_positive` comes in as whether the field starts at or above 0, and the rest is filled in. `growths`
 * gets the relative rate at which a cell of each field multiplies by itself, or 0 if the field cannot grow
 * back. */
MUST_USE enum status traits_find(struct landscape *landscape, struct interval times,
                                 struct field_traits *traits, term *growths);
