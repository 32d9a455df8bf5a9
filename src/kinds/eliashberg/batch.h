/* Sets of equations that the device iterates together. */
#pragma once

#include "kernels/backend.h"
#include "src/base/run.h"

/* The caller sets `run`, and in `args` the members, model, options, largest sizes, field points, and the
 * tables on the device: energy, weight, matrix, cell and fraction. The rest starts as zero. */
struct batch {
    struct run *run;
    struct eliashberg_args args;
    struct arena host, device;
    struct fourier fourier;
    double *in, *out; /* states, on the host */
};

static inline struct batch batch_of(struct run *run, struct eliashberg_args args) {
    return (struct batch){run, args, {run->host->pool}, {run->device->pool}};
}

/* What batch_open takes of the device, at most. */
double batch_bytes(double members, double frequencies, double energies);

/* `each` is on the host. Leaves room for g, which must be filled in before batch_couple. */
MUST_USE enum status batch_open(struct batch *batch, const struct equations *each);
MUST_USE enum status batch_couple(struct batch *batch);
void batch_close(struct batch *batch);

/* One plain iteration, from `in` to `out`. */
MUST_USE enum status batch_apply(struct batch *batch);

/* `count` iterations of the Z-chi problem from `in`, telling `progress` how many are done. Leaves the last
 * two states in `in` and `out`. */
MUST_USE enum status batch_repeat(struct batch *batch, int64_t count,
                                  void (*progress)(void *context, int64_t done), void *context);
