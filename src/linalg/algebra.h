/* Sparse matrix algebra on the device. Results are in `arena`, with unsorted rows that are the same on every
 * run. One with 2^31 entries or more is refused as ERR_TOO_LARGE. */
#pragma once

#include "kernels/backend.h"
#include "src/base/run.h"

MUST_USE enum status csr_alloc(struct arena *arena, int64_t rows, int64_t entries, struct csr *a);
void csr_free(struct arena *arena, const struct csr *a);

MUST_USE enum status csr_upload(struct run *run, struct arena *device, const struct csr *host,
                                struct csr *copy);

MUST_USE enum status csr_download(struct run *run, struct arena *host, const struct csr *a, struct csr *copy);

/* How many bits tell `count` numbers apart. */
int bits_for(int64_t count);

/* For a matrix whose row_start holds each row's length: turns those into offsets, and allocates the entries.
 */
MUST_USE enum status csr_lay_out(struct run *run, struct arena *arena, struct csr *a);

/* Fills in how->to. */
MUST_USE enum status csr_unpack(struct run *run, struct arena *arena, struct unpack_args *how);

/* The same with no scaling, on the host. Each row starts with its diagonal, even if that is zero. */
MUST_USE enum status csr_unpack_to_host(struct run *run, struct arena *host, const struct matrix *a,
                                        struct csr *copy);

MUST_USE enum status csr_transpose(struct run *run, struct arena *arena, const struct csr *a, int64_t columns,
                                   struct csr *transposed);

/* c = a b. Leaves c->row_start NULL, and does nothing more, if that takes over `work_max` multiplications. */
MUST_USE enum status csr_multiply(struct run *run, struct arena *arena, const struct csr *a,
                                  const struct csr *b, double work_max, struct csr *c);

/* How many threads should share a row, for a kernel of the `rows` class. */
int lanes_for(int64_t rows, int64_t entries, int64_t longest_row);
