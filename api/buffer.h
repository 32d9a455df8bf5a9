/* Bytes that are written now and read back later, in bounded memory: all but the newest are in a temporary
 * file. A zeroed buffer is empty. A write that fails is remembered, and buffer_check reports it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "api/mappings.h"

enum { BUFFER_MEMORY_BYTES = 256 << 10 };

struct buffer {
    int64_t size;
    int64_t filed; /* the first bytes, which are in the file; the rest are in `memory` */
    char *memory;
    int64_t room;
    bool has_file;
    int file;
    int file_failure, failure; /* an errno each */
    void *mapping;
};

void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
/* With jansson's flags. NULL counts as out of memory. */
void buffer_add_json(struct buffer *buffer, const json_t *json, size_t flags);
MUST_USE enum status buffer_check(const struct buffer *buffer, struct error *err);

/* Copies up to `room` bytes from `position` on. Returns how many, or -1. */
int64_t buffer_read(const struct buffer *buffer, int64_t position, char *bytes, size_t room);

/* Ends the writing, and gives all the bytes in one piece, which lasts until the buffer is closed. */
MUST_USE enum status buffer_map(struct buffer *buffer, struct mappings *mappings, const char **bytes);

/* Leaves it empty. */
void buffer_close(struct buffer *buffer);
