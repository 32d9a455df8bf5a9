/* Finds and reads the long, rectangular lists of numbers in JSON text, which a JSON library takes ten times
 * as long over. Whatever is not plainly such a list is left to the library, to read or to refuse. */
#pragma once

#include "src/base/array.h"
#include "src/base/text.h"

struct long_list {
    struct span text;
    struct array array; /* its shape, with no data */
};

struct list_search {
    struct span rest;
    /* If set, it is told each time that about a megabyte more has been searched. False ends the search. */
    bool (*goes_on)(void *context, int64_t bytes);
    void *context;

    const char *told; /* how far that has been told */
    /* Of the text that began as such a list and was none, the longest, up to where it went wrong. */
    struct span misfit;
};

/* The next that is a member's value, or the whole text, and has more than `longer_than` numbers. Moves the
 * search past it. */
bool long_list_find(struct list_search *search, int64_t longer_than, struct long_list *list);

/* The next row of such a list of two or more axes, for a search that began after its opening bracket. */
bool long_list_row(struct list_search *search, struct long_list *row);

/* Reads the next numbers of such a list's text, and returns how many there were. */
int64_t long_list_read(struct span *rest, double *values, int64_t room);
