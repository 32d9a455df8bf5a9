#include "src/kinds/eliashberg/batch.h"

#include <sys/param.h>

#include "src/base/clock.h"

/* A launch has at most about LAUNCH_TERMS terms, so that a CPU too gets to poll. */
#define LAUNCH_TERMS 0x1p30
enum { ROUND_STEPS = 16, RESIDENT_STEPS_MAX = 256 };

double batch_bytes(double members, double frequencies, double energies) {
    return 8 * members * (72 * frequencies + 6 * energies + 64) + (1 << 16);
}

static int64_t transform_length(int64_t least, int largest_factor) {
    for (int64_t length = roundup(least, 16);; length += 16) {
        int64_t rest = length;
        for (int factor = 2; factor <= largest_factor; factor++)
            while (rest % factor == 0) rest /= factor;
        if (rest == 1) return length;
    }
}

enum status batch_open(struct batch *batch, const struct equations *each) {
    struct run *run = batch->run;
    struct eliashberg_args *k = &batch->args;
    int64_t frequencies = k->largest.frequencies, members = k->members;
    if (members == 1) k->largest = *each;
    k->each = each;
    TRY(UPLOAD_NEW(run, &batch->device, k->each, members));
    k->line_length = MAX(frequencies, k->largest.energies);
    k->stride = state_layout_of(k, k->largest.frequencies).end;
    if (members * frequencies * frequencies > run->backend->direct_sum_terms)
        k->transform_length = transform_length(4 * frequencies, run->backend->fourier_factor);

    /* One allocation, with the complex arrays first for their alignment. */
    double **arrays[] = {&k->signal,        &k->spectrum,     &k->gains,   &k->out,
                         (double **)&k->in, (double **)&k->g, &k->sources, &k->energy_sources},
           *room;
    int64_t lengths[] =
        {2 * k->transform_length, 2 * k->transform_length, k->transform_length, k->stride, k->stride,
         2 * frequencies,         SOURCES * frequencies,   k->largest.energies},
            total = 0;
    for (int a = 0; a < COUNT_OF(arrays); a++) total += members * lengths[a];
    TRY(ALLOC(&batch->device, room, total));
    RUN_MAP(run, vector_fill, total, room, 0);
    for (int a = 0; a < COUNT_OF(arrays); room += members * lengths[a++]) *arrays[a] = room;
    TRY(ALLOC(&batch->host, batch->in, 2 * members * k->stride));
    batch->out = batch->in + members * k->stride;
    memset(batch->in, 0, sizeof *batch->in * (size_t)(members * k->stride));
    batch->fourier = (struct fourier){k->transform_length, members};
    return k->transform_length ? run->backend->fourier_open(run->stream, &batch->device, &batch->fourier)
                               : OK;
}

enum status batch_couple(struct batch *batch) {
    struct run *run = batch->run;
    const struct eliashberg_args *k = &batch->args;
    if (k->transform_length) {
        run->backend->kernels->coupling_spread(run->stream, k, k->members * k->transform_length);
        run->backend->fourier_apply(run->stream, &batch->fourier, k->signal, k->spectrum);
        run->backend->kernels->gains_take(run->stream, k, k->members * k->transform_length);
    }
    return run->backend->wait(run->stream);
}

void batch_close(struct batch *batch) {
    batch->run->backend->fourier_close(batch->run->stream, &batch->fourier);
    arena_release(&batch->host);
    arena_release(&batch->device);
}

static int64_t launches_for(const struct eliashberg_args *k) {
    return 1 + (int64_t)((double)k->members * k->largest.energies *
                         (k->largest.frequencies + (k->matrix ? k->field_points : 0)) / LAUNCH_TERMS);
}

/* Does not wait, unless it takes several launches. */
static enum status crews_run(struct batch *batch,
                             void (*kernel)(struct stream *, const struct eliashberg_args *, int64_t),
                             int64_t groups) {
    struct run *run = batch->run;
    struct eliashberg_args k = batch->args;
    for (int64_t piece = howmany(groups, launches_for(&k)); k.first_group < groups; k.first_group += piece) {
        if (k.first_group > 0) TRY(run_poll(run));
        kernel(run->stream, &k, MIN(piece, groups - k.first_group));
        if (piece < groups) TRY(run->backend->wait(run->stream));
    }
    return OK;
}

static enum status step_launch(struct batch *batch) {
    const struct backend *backend = batch->run->backend;
    struct stream *stream = batch->run->stream;
    const struct eliashberg_args *k = &batch->args;
    int64_t frequencies = (int64_t)k->members * k->largest.frequencies;
    if (k->model == MODEL_FLAT)
        backend->kernels->flat_sources(stream, k, frequencies);
    else
        TRY(crews_run(batch,
                      k->model == MODEL_DOS ? backend->crews->dos_sources : backend->crews->z_chi_sources,
                      source_groups(k)));
    if (k->transform_length) {
        backend->kernels->signal_fill(stream, k, k->members * k->transform_length);
        backend->fourier_apply(stream, &batch->fourier, k->signal, k->spectrum);
        backend->kernels->spectrum_weigh(stream, k, k->members * k->transform_length);
        backend->fourier_apply(stream, &batch->fourier, k->spectrum, k->signal);
        backend->kernels->signal_update(stream, k, frequencies);
    }
    return crews_run(batch,
                     k->model == MODEL_Z_CHI ? backend->crews->z_chi_update : backend->crews->gap_update,
                     update_groups(k));
}

enum status batch_apply(struct batch *batch) {
    struct run *run = batch->run;
    const struct eliashberg_args *k = &batch->args;
    TRY(run_poll(run));
    UPLOAD(run, (double *)k->in, batch->in, k->members * k->stride);
    TRY(step_launch(batch));
    return DOWNLOAD(run, batch->out, k->out, k->members * k->stride);
}

static void states_swap(struct eliashberg_args *k) {
    double *next = (double *)k->in;
    k->in = k->out, k->out = next;
}

static enum status steps_launch(struct batch *batch, int64_t count) {
    for (; count > 0; count--) {
        TRY(step_launch(batch));
        states_swap(&batch->args);
    }
    return OK;
}

/* Only steps of one launch are replayed, and those cannot fail here. */
static void round_launch(void *batch) {
    enum status unused = steps_launch(batch, ROUND_STEPS);
    (void)unused;
}

/* An even count leaves the states where a recorded round expects them. */
static enum status chunk_launch(struct batch *batch, struct replay *replay, int64_t *count) {
    struct run *run = batch->run;
    int resident = (int)MIN(*count, RESIDENT_STEPS_MAX);
    if (run->backend->z_chi_steps && run->backend->z_chi_steps(run->stream, &batch->args, resident)) {
        if ((*count = resident) % 2) states_swap(&batch->args);
        return OK;
    }
    if (*count < ROUND_STEPS || launches_for(&batch->args) > 1) return steps_launch(batch, *count);
    *count -= *count % ROUND_STEPS;
    return run->backend->replay(run->stream, replay, *count / ROUND_STEPS);
}

static enum status chunks_run(struct batch *batch, struct replay *replay, int64_t total,
                              void (*progress)(void *, int64_t), void *context) {
    struct run *run = batch->run;
    for (int64_t done = 0, chunk = 2; done < total;) {
        double began = clock_now();
        int64_t count = MIN(chunk + chunk % 2, total - done);
        TRY(run_poll(run));
        TRY(chunk_launch(batch, replay, &count));
        TRY(run->backend->wait(run->stream));
        chunk = chunk_after(count, clock_now() - began);
        if ((done += count) < total) progress(context, done);
    }
    return OK;
}

enum status batch_repeat(struct batch *batch, int64_t count, void (*progress)(void *, int64_t),
                         void *context) {
    struct run *run = batch->run;
    const struct eliashberg_args *k = &batch->args;
    UPLOAD(run, (double *)k->in, batch->in, k->stride);
    struct replay replay = {round_launch, batch};
    enum status status = chunks_run(batch, &replay, count, progress, context);
    run->backend->replay_close(run->stream, &replay);
    TRY(status);
    TRY(DOWNLOAD(run, batch->in, k->out, k->stride));
    return DOWNLOAD(run, batch->out, k->in, k->stride);
}
