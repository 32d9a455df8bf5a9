/* What the files of the CPU back end share. */
#pragma once

#include "kernels/backend.h"

struct stream {
    struct error *err;
};

#define CPU_METHOD(name)                                                                                     \
    enum status name##_advance_on_cpu(struct stream *stream, struct loop *loop,                              \
                                      const struct name##_vectors *vectors, struct name##_state *state);
METHODS(CPU_METHOD)
