/* The bodies of crews on the CPU, and Fourier transforms. */
#include "kernels/cpu.h"

#include <sys/param.h>

#include "src/base/parallel.h"

enum { PIECE_VALUES = 1 << 14 };

#define CPU_CREW(name)                                                                                       \
    VECTORISED static void name##_piece(void *context, int64_t begin, int64_t end) {                         \
        const struct name##_args args = *(const struct name##_args *)context;                                \
        for (int64_t i = begin; i < end; i++)                                                                \
            name##_at(&args, (int)(i % args.members), args.first_group + i / args.members,                   \
                      (struct crew){0, 1});                                                                  \
    }                                                                                                        \
    static void name##_on_cpu(struct stream *stream, const struct name##_args *args, int64_t groups) {       \
        (void)stream;                                                                                        \
        parallel_for(groups * args->members, MAX(1, PIECE_VALUES / args->line_length), name##_piece,         \
                     (void *)args);                                                                          \
    }
CREW_KERNELS(CPU_CREW)

const struct crew_kernels cpu_crews = {CREW_KERNELS(CPU_SLOT)};

enum status cpu_fourier_open(struct stream *stream, struct arena *device, struct fourier *fourier) {
    (void)device;
    fourier->plan = kiss_plan(fourier->length);
    return fourier->plan ? OK : fail_memory(stream->err);
}

struct transforming {
    const struct fourier *fourier;
    double *from, *to;
};

static void signals_transform(void *context, int64_t begin, int64_t end) {
    const struct transforming *job = context;
    for (int64_t at = 2 * begin * job->fourier->length; begin < end; begin++, at += 2 * job->fourier->length)
        kiss_transform(job->fourier->plan, job->from + at, job->to + at);
}

void cpu_fourier_apply(struct stream *stream, const struct fourier *fourier, double *from, double *to) {
    (void)stream;
    parallel_for(fourier->count, 1, signals_transform, &(struct transforming){fourier, from, to});
}

void cpu_fourier_close(struct stream *stream, struct fourier *fourier) {
    (void)stream;
    kiss_release(fourier->plan);
    fourier->plan = NULL;
}
