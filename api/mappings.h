/* Files that a request has mapped. The pages that it reads count as the daemon's memory until it drops them,
 * so it says how much it reads. */
#pragma once

#include "src/base/text.h"

struct mappings {
    struct arena *arena; /* owns those that mappings_add makes */
    struct mapping *first;
    int64_t bytes_read; /* since pages were last dropped */
};

MUST_USE enum status mappings_add(struct mappings *mappings, const char *path, struct span *file);
/* A file that the caller has mapped, and keeps mapped for as long as it uses `mappings`. */
MUST_USE enum status mappings_include(struct mappings *mappings, struct span file);
/* Drops all their pages, if much has been read since it last did. They can still be read. */
void mappings_note_read(struct mappings *mappings, int64_t bytes);
