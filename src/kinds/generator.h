/* The matrices that a request can ask for by name. */
#pragma once

#include "kernels/generate.h"
#include "src/base/error.h"

struct generator {
    int64_t rows, entries;
    struct generate_rows_args pattern; /* all but its matrix */
};

MUST_USE enum status generator_read(const json_t *spec, const char *path, struct generator *generator,
                                    struct error *err);
