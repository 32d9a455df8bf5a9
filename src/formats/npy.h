/* NumPy's .npy: a magic string, a version, a Python dict of descr, fortran_order and shape, then the data. */
#pragma once

#include "src/base/array.h"
#include "src/base/text.h"

#define NPY_MAGIC "\x93NUMPY"

/* The array points into `file`. */
MUST_USE enum status npy_read(struct span file, struct array *array, struct error *err);

/* The same for an output, after which a running job may have added rows. */
MUST_USE enum status npy_read_growing(struct span file, struct array *array, struct error *err);

/* Reads a file that holds one short ASCII string, as bytes or as Unicode. */
MUST_USE enum status npy_read_word(struct span file, char *word, size_t room, struct error *err);

enum { NPY_HEADER_MAX = 320 };
/* For a row-major array in this machine's byte order. Returns the header's length, which does not
 * depend on the length of the first axis. */
int64_t npy_header(const struct array *array, char header[NPY_HEADER_MAX]);
