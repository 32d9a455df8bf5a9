/* The table through which solvers use a device, without knowing which it is.
 *
 * Work on a stream runs in order, and one thread uses a stream at a time. Calls that return nothing may
 * return before their work is done; a failure among them is reported by the next call that returns a
 * status, all of which wait for the stream, except a fold that is given no tally. */
#pragma once

#include "kernels/accuracy.h"
#include "kernels/aggregate.h"
#include "kernels/algebra.h"
#include "kernels/assemble.h"
#include "kernels/bicgstab.h"
#include "kernels/cg.h"
#include "kernels/convolution.h"
#include "kernels/fourier.h"
#include "kernels/generate.h"
#include "kernels/gmres.h"
#include "kernels/grid/grid.h"
#include "kernels/interactions.h"
#include "kernels/margins.h"
#include "kernels/minres.h"
#include "kernels/pack.h"
#include "kernels/prolongator.h"
#include "kernels/residual.h"
#include "kernels/survey.h"
#include "src/base/arena.h"

// clang-format off
#define KERNELS(MAP, FOLD) \
    SURVEY_KERNELS(MAP, FOLD) PACK_KERNELS(MAP, FOLD) GENERATE_KERNELS(MAP, FOLD) \
    RESIDUAL_KERNELS(MAP, FOLD) METHOD_KERNELS(MAP, FOLD) GMRES_KERNELS(MAP, FOLD) \
    ALGEBRA_KERNELS(MAP, FOLD) LEVEL_KERNELS(MAP, FOLD) AGGREGATE_KERNELS(MAP, FOLD) \
    PROLONGATOR_KERNELS(MAP, FOLD) AVERAGE_KERNELS(MAP, FOLD) ASSEMBLE_KERNELS(MAP, FOLD) \
    MARGINS_KERNELS(MAP, FOLD) ELIASHBERG_KERNELS(MAP, FOLD) CONVOLUTION_KERNELS(MAP, FOLD) \
    INTERACTION_KERNELS(MAP, FOLD) ACCURACY_KERNELS(MAP, FOLD)
#define CREW_KERNELS(X) ELIASHBERG_CREWS(X) INTERACTION_CREWS(X)
#define ROWS_KERNELS(X) PRECONDITION_ROWS(X) ALGEBRA_ROWS(X) AVERAGE_ROWS(X)
/* Each list of phases, and how many of the Krylov vectors it uses. */
#define PHASE_LISTS(X) X(cg, 4) X(pcg, 4) X(minres, 8) X(bicgstab, 7)
// clang-format on

#define LIST_ENUMERATOR(name, vectors) LIST_##name,
enum phase_list { PHASE_LISTS(LIST_ENUMERATOR) };

#define LIST_VECTOR_CASE(name, vectors) list == LIST_##name ? vectors:
static inline int list_vectors(enum phase_list list) {
    return PHASE_LISTS(LIST_VECTOR_CASE) 0;
}

struct device_facts {
    int streams,
        sharers; /* given to `open`: how many should run side by side, and the workers on the device */
    char model[256];
    int64_t memory_bytes; /* what jobs may use */
    int siblings;         /* devices of this back end, this one included */
};

enum { LOOP_STEPS_MAX = 1024 };

/* One method on one matrix and a few right-hand sides, advanced a few milliseconds at a time. Between
 * advances only the states may change. */
struct loop {
    enum phase_list list;
    const struct matrix *a;
    int columns;
    struct krylov_vectors vectors;
    /* For every column. It may only launch maps, sweeps and rows, since a driver may record those and replay
     * them. */
    void (*precondition)(void *context, const real *in, real *out);
    void *context;
    bool preconditioner_is_heavy; /* it would be costly to apply it once more after a stop */
    struct arena *arena;          /* device memory for the driver */
    void *plan;                   /* the driver's own; starts as NULL */
    struct krylov_state state[COLUMNS_MAX];
    double (*history)[LOOP_STEPS_MAX]; /* for each column, ‖r‖² after each iteration of the last advance */
};

/* Launches that are the same each time, so that a back end may record them once. */
struct replay {
    void (*launch)(void *context); /* only calls that do not wait */
    void *context;
    void *plan; /* the back end's own; starts as NULL */
};

struct stream;

#define MAP_SLOT(name) void (*name)(struct stream * stream, const struct name##_args *args, int64_t count);
#define FOLD_SLOT(name)                                                                                      \
    MUST_USE enum status (*name)(struct stream * stream, const struct name##_args *args, int64_t count,      \
                                 struct tally *tally);

struct kernels {
    KERNELS(MAP_SLOT, FOLD_SLOT)
    SWEEP_KERNELS(MAP_SLOT)
    ROWS_KERNELS(MAP_SLOT)
};

/* The count is of groups. */
struct crew_kernels {
    CREW_KERNELS(MAP_SLOT)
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
    /* The device's own time for the work between the two, which can thus queue behind an upload. */
    void (*lap_start)(struct stream *stream);
    MUST_USE enum status (*lap_end)(struct stream *stream, double *seconds);

    /* For a struct pool whose source is the stream. */
    void *(*take)(void *stream, size_t bytes);
    void (*give)(void *stream, void *memory);

    /* The host memory may be reused as soon as upload returns. */
    void (*upload)(struct stream *stream, void *device, const void *host, int64_t bytes);
    MUST_USE enum status (*download)(struct stream *stream, void *host, const void *device, int64_t bytes);

    /* Turns `count` lengths into count + 1 offsets, in place. */
    MUST_USE enum status (*scan)(struct stream *stream, struct arena *scratch, int64_t *lengths,
                                 int64_t count);
    /* A stable sort of both arrays by `keys`, which are below 2^bits. */
    MUST_USE enum status (*sort)(struct stream *stream, struct arena *scratch, uint32_t *keys,
                                 int32_t *values, int64_t count, int bits);
    /* Calls product_row for every row of args->a. */
    MUST_USE enum status (*product)(struct stream *stream, struct arena *scratch,
                                    const struct product_args *args);

    /* A summary for each line, in the order of `outer` and then `inner`. It does not wait. */
    MUST_USE enum status (*summarise)(struct stream *stream, struct arena *scratch,
                                      const struct summary_args *args, struct summary *lines);
    /* The box's one summary. It does not wait, and the parts are in `scratch`. */
    MUST_USE enum status (*margins)(struct stream *stream, struct arena *scratch, struct margins_args *args,
                                    struct summary *whole);
    MAP_SLOT(average)

    /* Close it whatever the result. Applying may change `from`. */
    MUST_USE enum status (*fourier_open)(struct stream *stream, struct arena *device,
                                         struct fourier *fourier);
    void (*fourier_apply)(struct stream *stream, const struct fourier *fourier, double *from, double *to);
    void (*fourier_close)(struct stream *stream, struct fourier *fourier);
    int fourier_factor;       /* the largest prime that should divide a length */
    int64_t direct_sum_terms; /* a convolution of up to this many terms is quicker without transforms */
    /* If set, it may take that many iterations in one launch, swapping `in` and `out`, and says whether it
     * did. */
    bool (*z_chi_steps)(struct stream *stream, const struct eliashberg_args *args, int steps);

    MUST_USE enum status (*replay)(struct stream *stream, struct replay *replay, int64_t times);
    void (*replay_close)(struct stream *stream, struct replay *replay);

    const struct kernels *kernels;
    const struct crew_kernels *crews;
    const struct grid_backend *grid;

    MUST_USE enum status (*advance)(struct stream *stream, struct loop *loop);
    void (*loop_close)(struct stream *stream, struct loop *loop);

    bool reads_host_memory; /* so an upload can be saved */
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
/* Points `pointer`, which points at host memory, at a copy of it in a device arena. */
#define UPLOAD_NEW(run, arena, pointer, count)                                                               \
    upload_new(run, arena, count, sizeof *(pointer), (const void **)&(pointer))
struct run;
MUST_USE enum status upload_new(struct run *run, struct arena *arena, int64_t count, size_t item_bytes,
                                const void **pointer);
