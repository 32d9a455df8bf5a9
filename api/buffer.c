#include "api/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "db/files.h"
#include "src/base/file.h"
#include "src/base/protocol.h"

enum {
    FIRST_ROOM = 2048,
    /* On a full disk, users must still be able to see what they have. */
    FULL_DISK_MEMORY_BYTES = 32 << 20,
};

static bool file_make(struct buffer *buffer) {
    char path[FILE_PATH_MAX];
    snprintf(path, sizeof path, SCRATCH_DIRECTORY "/%s", id_new().text);
    buffer->file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    buffer->has_file = buffer->file >= 0;
    return buffer->has_file && unlink(path) == 0;
}

static void memory_flush(struct buffer *buffer) {
    if (buffer->file_failure) return;
    if ((buffer->has_file || file_make(buffer)) &&
        file_write_all(buffer->file, buffer->memory, (size_t)(buffer->size - buffer->filed)))
        buffer->filed = buffer->size;
    else
        buffer->file_failure = errno;
}

static void room_make(struct buffer *buffer) {
    if (buffer->room >= BUFFER_MEMORY_BYTES) memory_flush(buffer);
    if (buffer->size - buffer->filed < buffer->room) return;
    int64_t room = MAX(FIRST_ROOM, 2 * buffer->room);
    char *memory = room <= FULL_DISK_MEMORY_BYTES ? realloc(buffer->memory, (size_t)room) : NULL;
    if (!memory) {
        buffer->failure = buffer->file_failure ? buffer->file_failure : ENOMEM;
        return;
    }
    buffer->memory = memory;
    buffer->room = room;
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size) {
    for (size_t done = 0; done < size && !buffer->failure;) {
        int64_t held = buffer->size - buffer->filed;
        size_t piece = MIN(size - done, (size_t)(buffer->room - held));
        if (piece == 0)
            room_make(buffer);
        else
            memcpy(buffer->memory + held, (const char *)bytes + done, piece);
        buffer->size += (int64_t)piece;
        done += piece;
    }
}

void buffer_add_text(struct buffer *buffer, const char *text) {
    buffer_add(buffer, text, strlen(text));
}

static int on_json_text(const char *text, size_t size, void *buffer) {
    buffer_add(buffer, text, size);
    return 0;
}

void buffer_add_json(struct buffer *buffer, const json_t *json, size_t flags) {
    if (json_dump_callback(json, on_json_text, buffer, flags | JSON_ENCODE_ANY) != 0)
        buffer->failure = ENOMEM;
}

static enum status failure_report(int failure, struct error *err) {
    errno = failure;
    return failure == ENOMEM ? fail_memory(err) : fail_errno(err, "cannot write a temporary file");
}

enum status buffer_check(const struct buffer *buffer, struct error *err) {
    return buffer->failure ? failure_report(buffer->failure, err) : OK;
}

int64_t buffer_read(const struct buffer *buffer, int64_t position, char *bytes, size_t room) {
    if (position < buffer->filed)
        return pread(buffer->file, bytes, MIN(room, (size_t)(buffer->filed - position)), position);
    size_t size = MIN(room, (size_t)(buffer->size - position));
    memcpy(bytes, buffer->memory + (position - buffer->filed), size);
    return (int64_t)size;
}

enum status buffer_map(struct buffer *buffer, struct mappings *mappings, const char **bytes) {
    struct error *err = mappings->arena->pool->err;
    TRY(buffer_check(buffer, err));
    *bytes = buffer->memory;
    if (buffer->filed == 0) return OK;
    memory_flush(buffer);
    if (buffer->file_failure) return failure_report(buffer->file_failure, err);
    void *mapping = mmap(NULL, (size_t)buffer->size, PROT_READ, MAP_SHARED, buffer->file, 0);
    if (mapping == MAP_FAILED) return fail_memory(err);
    buffer->mapping = mapping;
    *bytes = mapping;
    return mappings_include(mappings, (struct span){.at = *bytes, .end = *bytes + buffer->size});
}

void buffer_close(struct buffer *buffer) {
    if (buffer->mapping) munmap(buffer->mapping, (size_t)buffer->size);
    if (buffer->has_file) close(buffer->file);
    free(buffer->memory);
    *buffer = (struct buffer){0};
}
