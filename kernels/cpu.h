/* What the files of the CPU back end share. */
#pragma once

#include "kernels/backend.h"

struct stream {
    struct error *err;
    double lap_started;
};

enum {
    CPU_PIECE_ROWS = 1024
}; /* a piece's product is still in the first-level cache for the body that follows */

/* y[0], y[1], ... = rows [begin, end) of A x. `begin` is a multiple of CPU_PIECE_ROWS. */
void cpu_product(const struct matrix *a, const real *x, real *y, int64_t begin, int64_t end);

enum status cpu_advance(struct stream *stream, struct loop *loop);
enum status cpu_summarise(struct stream *stream, struct arena *scratch, const struct summary_args *args,
                          struct summary *lines);
enum status cpu_margins(struct stream *stream, struct arena *scratch, struct margins_args *args,
                        struct summary *whole);

#define CPU_SLOT(name) .name = name##_on_cpu,
extern const struct crew_kernels cpu_crews;
enum status cpu_fourier_open(struct stream *stream, struct arena *device, struct fourier *fourier);
void cpu_fourier_apply(struct stream *stream, const struct fourier *fourier, double *from, double *to);
void cpu_fourier_close(struct stream *stream, struct fourier *fourier);
enum status cpu_sort(struct stream *stream, struct arena *scratch, uint32_t *keys, int32_t *values,
                     int64_t count, int bits);
