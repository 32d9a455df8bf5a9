#include "src/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/error.h"

void file_close(int *file) {
    int cause = errno;
    if (*file >= 0) close(*file);
    *file = -1;
    errno = cause;
}

void memory_free(void *pointer_address) {
    free(*(void **)pointer_address);
}

/* Counts one read's or write's result. False if the transfer cannot go on. */
static bool advance(ssize_t moved, size_t *done) {
    if (moved == 0) errno = ENODATA;
    if (moved > 0) *done += (size_t)moved;
    return moved > 0 || errno == EINTR;
}

bool file_write_all(int file, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;)
        if (!advance(write(file, (const char *)bytes + done, size - done), &done)) return false;
    return true;
}

bool file_read_all(int file, void *bytes, size_t size) {
    for (size_t done = 0; done < size;)
        if (!advance(read(file, (char *)bytes + done, size - done), &done)) return false;
    return true;
}

bool directory_sync(const char *path) {
    SCOPED(file_close) int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return directory >= 0 && fsync(directory) == 0;
}

bool directory_make(const char *path) {
    if (mkdir(path, 0700) == 0 || errno == EEXIST) return true;
    if (errno != ENOENT || !*path) return false;
    SCOPED(memory_free) char *copy = strdup(path);
    return copy && directory_make(dirname(copy)) && mkdir(path, 0700) == 0;
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *walk) {
    (void)facts, (void)type, (void)walk;
    return remove(path);
}

bool path_remove(const char *path) {
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT;
}
