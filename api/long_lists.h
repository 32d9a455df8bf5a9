/* Finds and reads the long, rectangular lists of numbers in JSON text, which a JSON library takes ten times
 * as long over. Whatever is not plainly such a list is left to the library, to read or to refuse. */
#pragma once

#include "src/base/array.h"
#include "src/base/text.h"

struct long_list {
    struct span text;
    struct array array; /* its shape, with no data */
};

/* The next that is a member's value, or the whole text, and has more than `longer_than` numbers. Moves `rest`
 * past it. */
bool long_list_find(struct span *rest, int64_t longer_than, struct long_list *list);

/* Reads the next numbers of such a list's text, and returns how many there were. */
int64_t long_list_read(struct span *rest, double *values, int64_t room);
