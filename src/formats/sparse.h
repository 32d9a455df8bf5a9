/* Turns whatever a file held into checked CSR, or into a dense array. */
#pragma once

#include "src/formats/contents.h"

/* Every index is in range, columns rise within each row, and every value is finite. */
struct host_csr {
    int64_t rows, columns, entries;
    const int64_t *row_start;
    const loose_int32 *column;
    const loose_float64 *value;
};

/* SciPy's names for the two index arrays. */
const char *sparse_major_name(const struct sparse *sparse);
const char *sparse_minor_name(const struct sparse *sparse);

/* No fewer than the entries that contents_to_csr will give. */
int64_t contents_entries(const struct contents *contents);

/* Arrays that are already in order are used where they lie. A dense array must have two axes; its zeros are
 * dropped. */
MUST_USE enum status contents_to_csr(struct run *run, struct arena *arena, const struct contents *contents,
                                     struct host_csr *csr);
MUST_USE enum status sparse_to_dense(struct run *run, struct arena *arena, const struct sparse *sparse,
                                     struct array *dense);

/* Both rewrite `sparse` as COO. SciPy's DIA comes with its offsets in `minor`; its BSR as CSR whose values
 * are blocks. */
MUST_USE enum status sparse_from_diagonals(struct run *run, struct arena *arena, struct sparse *sparse);
MUST_USE enum status sparse_from_blocks(struct run *run, struct arena *arena, struct sparse *sparse);

/* Entries that a reader fills in. */
struct triplets {
    int32_t *row, *column;
    double *value;
};
MUST_USE enum status triplets_alloc(struct arena *arena, int64_t count, struct triplets *triplets);
void triplets_into(const struct triplets *triplets, int64_t count, struct sparse *sparse);

/* Of the same arrays. */
void sparse_transpose(struct sparse *sparse);

/* Checks both lengths against what 32-bit indices can hold. */
MUST_USE enum status sparse_check_shape(const struct sparse *sparse, struct error *err);
