/* Brief pulses whose time differs from cell to cell, found on the host before the run. */
#pragma once

#include "src/kinds/reaction_diffusion/landscape.h"
#include "src/stepping/march.h"

/* Those in the slopes, between the two times. The list is the arena's. */
MUST_USE enum status pulses_find(const struct landscape *landscape, const term *slopes, int32_t count,
                                 struct interval times, struct arena *arena, struct pulses *pulses);
