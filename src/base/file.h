/* Descriptors and directories. Functions that return bool leave the cause in errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For SCOPED: each takes the variable's address, and skips -1 or NULL. */
void file_close(int *file);
void memory_free(void *pointer_address);

bool file_write_all(int file, const void *bytes, size_t size);
/* At the end of the file it fails with ENODATA. */
bool file_read_all(int file, void *bytes, size_t size);

bool directory_sync(const char *path);
/* Creates missing parents too, with mode 0700. */
bool directory_make(const char *path);
/* Removes a file, or a directory with all it holds. A path that is already gone is a success. */
bool path_remove(const char *path);
