/* The table through which solvers use a device, without knowing which it is.
 *
 * Work on a stream runs in order, and one thread uses a stream at a time. Calls that return nothing may
 * return before their work is done; a failure among them is reported by the next call that returns a
 * status, all of which wait for the stream. */
#pragma once

#include "kernels/cg.h"
#include "kernels/generate.h"
#include "kernels/pack.h"
#include "kernels/residual.h"
#include "kernels/survey.h"
#include "src/base/arena.h"

#define KERNELS(MAP, FOLD)                                                                                   \
    SURVEY_KERNELS(MAP, FOLD)                                                                                \
    PACK_KERNELS(MAP, FOLD) GENERATE_KERNELS(MAP, FOLD) RESIDUAL_KERNELS(MAP, FOLD) CG_KERNELS(MAP, FOLD)
#define METHODS(X) X(cg)

struct device_facts {
    char model[256];
    int64_t memory_bytes; /* what jobs may use */
    int siblings;         /* devices of this back end, this one included */
};

enum { LOOP_STEPS_MAX = 1024 };

/* One method on one matrix and one set of vectors, advanced a few milliseconds at a time. */
struct loop {
    const struct matrix *a;
    struct arena *arena;            /* device memory for the driver */
    void *plan;                     /* the driver's own; starts as NULL */
    double history[LOOP_STEPS_MAX]; /* ‖r‖² after each iteration of the last advance */
};

struct stream;

#define MAP_SLOT(name) void (*name)(struct stream * stream, const struct name##_args *args, int64_t count);
#define FOLD_SLOT(name)                                                                                      \
    MUST_USE enum status (*name)(struct stream * stream, const struct name##_args *args, int64_t count,      \
                                 struct tally *tally);
#define METHOD_SLOT(name)                                                                                    \
    MUST_USE enum status (*name##_advance)(struct stream * stream, struct loop * loop,                       \
                                           const struct name##_vectors *vectors,                             \
                                           struct name##_state *state);

struct kernels {
    KERNELS(MAP_SLOT, FOLD_SLOT)
};

struct backend {
    /* Once per process. */
    MUST_USE enum status (*open)(int index, struct device_facts *facts, struct error *err);
    /* Returns memory that no job uses to the system. */
    void (*trim)(void);

    MUST_USE enum status (*stream_open)(struct stream **stream, struct error *err);
    void (*stream_close)(struct stream *stream);
    /* Failures go to `err` from now on. ERR_DEVICE from any call means that the process must be replaced. */
    void (*stream_begin)(struct stream *stream, struct error *err);
    MUST_USE enum status (*wait)(struct stream *stream);

    /* For a struct pool whose source is the stream. */
    void *(*take)(void *stream, size_t bytes);
    void (*give)(void *stream, void *memory);

    /* The host memory may be reused as soon as upload returns. */
    void (*upload)(struct stream *stream, void *device, const void *host, int64_t bytes);
    MUST_USE enum status (*download)(struct stream *stream, void *host, const void *device, int64_t bytes);

    /* Turns `count` lengths into count + 1 offsets, in place. */
    MUST_USE enum status (*scan)(struct stream *stream, struct arena *scratch, int64_t *lengths,
                                 int64_t count);
    /* A stable sort of `values` by `keys`, which are left in no useful state. */
    MUST_USE enum status (*sort)(struct stream *stream, struct arena *scratch, uint32_t *keys,
                                 int32_t *values, int64_t count);

    const struct kernels *kernels;

    METHODS(METHOD_SLOT)
    void (*loop_close)(struct stream *stream, struct loop *loop);
};

extern const struct backend cpu_backend, cuda_backend;

/* For code that has a struct run: RUN_MAP(run, values_scale, entries, .value = v, .scale = 2). */
#define RUN_MAP(run, name, count, ...)                                                                       \
    (run)->backend->kernels->name((run)->stream, &(struct name##_args){__VA_ARGS__}, count)
#define RUN_FOLD(run, name, count, tally, ...)                                                               \
    (run)->backend->kernels->name((run)->stream, &(struct name##_args){__VA_ARGS__}, count, tally)
#define UPLOAD(run, device, host, count)                                                                     \
    (run)->backend->upload((run)->stream, device, host, (count) * (int64_t)sizeof *(device))
#define DOWNLOAD(run, host, device, count)                                                                   \
    (run)->backend->download((run)->stream, host, device, (count) * (int64_t)sizeof *(device))
