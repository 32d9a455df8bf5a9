/* What a model's names have expanded to, so that each is expanded once for each place. */
#pragma once

#include "src/kinds/reaction_diffusion/expand.h"

enum { UNDER_WAY = -1 };

struct expansion {
    term value; /* or UNDER_WAY */
    struct usage usage;
};

/* One element of something that the request gave. */
struct element {
    const struct given *given;
    int rank;
    const int *subscripts;
};

/* A key has up to three parts, and an expansion is known by as few of them as it depends on. */
enum key_part { KEY_ELEMENT, KEY_PLACE, KEY_OWNER };

/* By the key's parts up to `last`. NULL if there is none. */
struct expansion *expansion_find(const struct model *model, const struct scope *scope, struct element element,
                                 enum key_part last);
/* Keeps the address. A failure is left in the graph's status. */
void expansion_note(struct model *model, const struct scope *scope, struct element element,
                    enum key_part last, const struct expansion *expansion);
