/* Runs a program on the host's cores, a run of cells at a time, so that each instruction is a vector loop. */
#pragma once

#include "kernels/grid/program.h"
#include "src/base/run.h"

enum { RUN_CELLS = 256 };

struct plane {
    const void *values; /* one for each cell */
    bool is_narrow;
};

struct interpretation {
    const struct program *program;
    const int32_t *extent;
    bool is_narrow;      /* it computes in float32 */
    struct plane fields; /* one after another */
    struct plane maps;   /* likewise, unless there is a list */
    const struct plane *map_list;
    uint64_t seed;
    int64_t step;
    double time, step_length;
    int64_t run_stride; /* to sample only each so-manyth run; 0 for all */

    /* Gets one output for cells [first, first + count), in the precision of the run. Several threads call it.
     */
    void (*sink)(void *context, int output, int64_t first, int count, const void *values);
    void *context;
    struct run *run; /* if set, it is polled */
};

MUST_USE enum status interpret(const struct interpretation *job, struct error *err);
