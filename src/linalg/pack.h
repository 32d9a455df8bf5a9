/* Chooses a layout from the matrix's own structure, and repacks into it without loss. */
#pragma once

#include "kernels/backend.h"
#include "src/base/run.h"

struct packing {
    struct csr a;
    real scale;     /* a power of two, or minus one; applied to every entry */
    bool symmetric; /* to the last bit */
    int64_t longest_row, longest_length, scattered_entries;
};

/* Consumes packing->a, which `arena` must own. *order is NULL unless the rows were renumbered. */
MUST_USE enum status pack(struct run *run, struct arena *arena, const struct packing *packing,
                          struct matrix *packed, const int32_t **order);

/* Each sets packed->layout only if its layout suits the matrix. */
MUST_USE enum status pack_diagonals(struct run *run, struct arena *arena, const struct packing *packing,
                                    struct matrix *packed);
MUST_USE enum status pack_slices(struct run *run, struct arena *arena, const struct packing *packing,
                                 struct matrix *packed, const int32_t **order);
