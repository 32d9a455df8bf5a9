/* A keeper that keeps nothing beyond one solve. */
#pragma once

#include "src/linalg/iteration.h"

struct shelf {
    struct cached entries[KEEPSAKE_COUNT];
};

struct keeper shelf_open(struct shelf *shelf, const struct run *run);
void shelf_clear(struct shelf *shelf);
