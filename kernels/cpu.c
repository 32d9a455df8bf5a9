/* The CPU back end: memory, maps, folds and primitives. Every call finishes before it returns. */
#include "kernels/cpu.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "src/base/clock.h"
#include "src/base/parallel.h"

enum { GRAIN = 8192, FOLD_PIECES_MAX = 256 };

struct launch {
    const void *args;
    int64_t grain;
    struct tally *pieces;
};

/* The pieces depend on the count alone, so the sums do not depend on the number of threads. */
static enum status fold(void (*piece)(void *, int64_t, int64_t), const void *args, int64_t count,
                        struct tally *tally) {
    struct tally pieces[FOLD_PIECES_MAX];
    struct launch launch = {args, MAX(GRAIN, howmany(count, FOLD_PIECES_MAX)), pieces};
    parallel_for(count, launch.grain, piece, &launch);
    if (!tally) return OK;
    *tally = (struct tally){0};
    for (int64_t k = 0; k < howmany(count, launch.grain); k++) tally_merge(tally, &pieces[k]);
    return OK;
}

/* Pieces copy their arguments, so that the compiler knows that no store changes them. */
#define CPU_MAP(name)                                                                                        \
    static void name##_piece(void *context, int64_t begin, int64_t end) {                                    \
        const struct name##_args args = *(const struct name##_args *)((struct launch *)context)->args;       \
        for (int64_t i = begin; i < end; i++) name##_at(&args, i);                                           \
    }                                                                                                        \
    static void name##_on_cpu(struct stream *stream, const struct name##_args *args, int64_t count) {        \
        (void)stream;                                                                                        \
        parallel_for(count, GRAIN, name##_piece, &(struct launch){.args = args});                            \
    }
#define CPU_FOLD(name)                                                                                       \
    static void name##_piece(void *context, int64_t begin, int64_t end) {                                    \
        const struct launch *launch = context;                                                               \
        const struct name##_args args = *(const struct name##_args *)launch->args;                           \
        struct tally tally = {0};                                                                            \
        for (int64_t i = begin; i < end; i++) name##_at(&args, i, &tally);                                   \
        launch->pieces[begin / launch->grain] = tally;                                                       \
    }                                                                                                        \
    static enum status name##_on_cpu(struct stream *stream, const struct name##_args *args, int64_t count,   \
                                     struct tally *tally) {                                                  \
        (void)stream;                                                                                        \
        return fold(name##_piece, args, count, tally);                                                       \
    }
KERNELS(CPU_MAP, CPU_FOLD)

#define CPU_PIECEWISE(name, work)                                                                            \
    static void name##_piece(void *context, int64_t begin, int64_t end) {                                    \
        const struct name##_args args = *(const struct name##_args *)context;                                \
        for (int column = 0; column < args.columns; column++) {                                              \
            work                                                                                             \
        }                                                                                                    \
    }                                                                                                        \
    static void name##_on_cpu(struct stream *stream, const struct name##_args *args, int64_t count) {        \
        (void)stream;                                                                                        \
        parallel_for(count, CPU_PIECE_ROWS, name##_piece, (void *)args);                                     \
    }
#define CPU_SWEEP(name)                                                                                      \
    CPU_PIECEWISE(name, real product[CPU_PIECE_ROWS] = {0};                                                  \
                  if (args.x) cpu_product(&args.a, args.x + column * args.a.rows, product, begin, end);      \
                  for (int64_t i = begin; i < end; i++) name##_at(&args, i, column, product[i - begin]);)
SWEEP_KERNELS(CPU_SWEEP)
#define CPU_ROWS(name)                                                                                       \
    CPU_PIECEWISE(name, for (int64_t i = begin; i < end; i++)                                                \
                            name##_finish(&args, i, column, name##_part(&args, i, column, 0, 1));)
ROWS_KERNELS(CPU_ROWS)

static const struct kernels cpu_kernels = {KERNELS(CPU_SLOT, CPU_SLOT) SWEEP_KERNELS(CPU_SLOT)
                                               ROWS_KERNELS(CPU_SLOT)};

static enum status cpu_open(int index, struct device_facts *facts, struct error *err) {
    (void)index, (void)err;
    *facts = (struct device_facts){.memory_bytes = host_memory_bytes() / 2, .siblings = 1};
    snprintf(facts->model, sizeof facts->model, "%d CPU cores", parallel_threads());
    return OK;
}

static void cpu_trim(void) {
    malloc_trim(0);
}

static enum status cpu_stream_open(struct stream **stream, struct error *err) {
    *stream = calloc(1, sizeof **stream);
    return *stream ? OK : fail_memory(err);
}

static void cpu_stream_close(struct stream *stream) {
    free(stream);
}

static void cpu_stream_begin(struct stream *stream, struct error *err) {
    stream->err = err;
}

static enum status cpu_wait(struct stream *stream) {
    (void)stream;
    return OK;
}

static void cpu_lap_start(struct stream *stream) {
    stream->lap_started = clock_now();
}

static enum status cpu_lap_end(struct stream *stream, double *seconds) {
    *seconds = clock_now() - stream->lap_started;
    return OK;
}

static void cpu_upload(struct stream *stream, void *device, const void *host, int64_t bytes) {
    (void)stream;
    parallel_copy(device, host, bytes);
}

static enum status cpu_download(struct stream *stream, void *host, const void *device, int64_t bytes) {
    cpu_upload(stream, host, device, bytes);
    return OK;
}

static enum status cpu_scan(struct stream *stream, struct arena *scratch, int64_t *lengths, int64_t count) {
    (void)stream, (void)scratch;
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t length = lengths[i];
        lengths[i] = total;
        total += length;
    }
    lengths[count] = total;
    return OK;
}

/* Returns the piece if there is no memory for its table. */
static int64_t product_piece(void *context, int64_t begin, int64_t end) {
    const struct product_args args = *(const struct product_args *)context;
    void *table = malloc(product_table_bytes(&args));
    if (!table) return begin;
    for (int64_t i = begin; i < end; i++) product_row(&args, i, (struct team){0, 1}, table);
    free(table);
    return -1;
}

static enum status cpu_product_rows(struct stream *stream, struct arena *scratch,
                                    const struct product_args *args) {
    (void)scratch;
    return parallel_find(args->a.rows, CPU_PIECE_ROWS / 4, product_piece, (void *)args) < 0
               ? OK
               : fail_memory(stream->err);
}

static void average_piece(void *context, int64_t begin, int64_t end) {
    const struct average_args args = *(const struct average_args *)context;
    for (int64_t i = begin; args.is_narrow && i < end; i++) average_narrow_at(&args, i);
    for (int64_t i = begin; !args.is_narrow && i < end; i++) average_wide_at(&args, i);
}

static void cpu_average(struct stream *stream, const struct average_args *args, int64_t count) {
    (void)stream;
    parallel_for(count, GRAIN, average_piece, (void *)args);
}

static enum status cpu_replay(struct stream *stream, struct replay *replay, int64_t times) {
    (void)stream;
    for (; times > 0; times--) replay->launch(replay->context);
    return OK;
}

static void cpu_replay_close(struct stream *stream, struct replay *replay) {
    (void)stream, (void)replay;
}

static void cpu_loop_close(struct stream *stream, struct loop *loop) {
    (void)stream, (void)loop;
}

const struct backend cpu_backend = {.open = cpu_open,
                                    .trim = cpu_trim,
                                    .stream_open = cpu_stream_open,
                                    .stream_close = cpu_stream_close,
                                    .stream_begin = cpu_stream_begin,
                                    .wait = cpu_wait,
                                    .lap_start = cpu_lap_start,
                                    .lap_end = cpu_lap_end,
                                    .take = host_take,
                                    .give = host_give,
                                    .upload = cpu_upload,
                                    .download = cpu_download,
                                    .scan = cpu_scan,
                                    .sort = cpu_sort,
                                    .kernels = &cpu_kernels,
                                    .crews = &cpu_crews,
                                    .fourier_open = cpu_fourier_open,
                                    .fourier_apply = cpu_fourier_apply,
                                    .fourier_close = cpu_fourier_close,
                                    .fourier_factor = 5,
                                    .direct_sum_terms = 64 * INT64_C(64),
                                    .grid = &cpu_grid,
                                    .loop_close = cpu_loop_close,
                                    .product = cpu_product_rows,
                                    .summarise = cpu_summarise,
                                    .margins = cpu_margins,
                                    .average = cpu_average,
                                    .replay = cpu_replay,
                                    .replay_close = cpu_replay_close,
                                    .advance = cpu_advance,
                                    .reads_host_memory = true};
