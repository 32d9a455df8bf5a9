#include "api/mappings.h"

#include <sys/mman.h>

enum { RESIDENT_BYTES_MAX = 2 << 20 };

struct mapping {
    struct mapping *next;
    struct span file;
};

enum status mappings_include(struct mappings *mappings, struct span file) {
    struct mapping *mapping;
    TRY(ALLOC(mappings->arena, mapping, 1));
    *mapping = (struct mapping){.next = mappings->first, .file = file};
    mappings->first = mapping;
    return OK;
}

enum status mappings_add(struct mappings *mappings, const char *path, struct span *file) {
    int64_t size;
    TRY(arena_map_file(mappings->arena, path, &file->at, &size));
    file->end = file->at + size;
    return size > 0 ? mappings_include(mappings, *file) : OK;
}

static void pages_drop(struct mappings *mappings) {
    for (const struct mapping *mapping = mappings->first; mapping; mapping = mapping->next)
        madvise((void *)mapping->file.at, (size_t)span_size(mapping->file), MADV_DONTNEED);
    mappings->bytes_read = 0;
}

void mappings_note_read(struct mappings *mappings, int64_t bytes) {
    mappings->bytes_read += bytes;
    if (mappings->bytes_read >= RESIDENT_BYTES_MAX) pages_drop(mappings);
}
