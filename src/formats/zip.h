/* A zip archive in memory. Stored members are used where they lie. */
#pragma once

#include "src/base/run.h"
#include "src/base/text.h"

enum { ZIP_MEMBERS_MAX = 16, ZIP_NAME_MAX = 128 };

struct zip_member {
    char name[ZIP_NAME_MAX];
    struct span bytes;
};

/* Unpacks every member, checking its CRC. */
MUST_USE enum status zip_read(struct run *run, struct arena *arena, struct span file,
                              struct zip_member members[ZIP_MEMBERS_MAX], int *count);
