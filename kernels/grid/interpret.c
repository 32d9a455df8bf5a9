#include "kernels/grid/interpret.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <tgmath.h>

#include "kernels/grid/grid.h"
#include "src/base/file.h"
#include "src/base/parallel.h"

/* Loops take GROUP cells at a time. A uniform operand is one group that is read again and again. */
enum { GROUP = 16, CACHE_LINE = 64, PIECE_WORK = 100000 };

struct operand {
    const void *at;
    int step;
};

typedef void operation_loop(void *out, const struct operand in[3], int count);

struct precision {
    size_t bytes;
    operation_loop *const *loops;
    void (*copy)(void *out, struct plane from, int64_t first, int count);
    void (*ramp)(void *out, double first, int rise, int count); /* rising by 0 or 1 */
};

#define number double
#define TYPED(name) name##_wide
#include "kernels/grid/interpret_typed.h"
#define number float
#define TYPED(name) name##_narrow
#include "kernels/grid/interpret_typed.h"

struct interpreter {
    const struct interpretation *job;
    const struct precision *precision;
    int64_t cells, run_step;
    char *uniforms;
};

/* The cells of a run, as parts of rows. */
struct cell_run {
    int64_t first;
    int count, part_count;
    struct row_part {
        int32_t at[AXES];
        int begin, count;
    } parts[RUN_CELLS];
};

static void run_divide(const int32_t extent[AXES], struct cell_run *run) {
    run->part_count = 0;
    for (int begin = 0; begin < run->count; run->part_count++) {
        int32_t cell = (int32_t)run->first + begin, row = cell / extent[0], x = cell % extent[0];
        int count = MIN(run->count - begin, extent[0] - x);
        run->parts[run->part_count] = (struct row_part){{x, row % extent[1], row / extent[1]}, begin, count};
        begin += count;
    }
}

static void part_fill(const struct interpreter *self, const struct instruction *leaf, struct plane plane,
                      const int32_t at[AXES], int count, char *out) {
    const struct interpretation *job = self->job;
    const struct precision *precision = self->precision;
    int32_t cell = (at[2] * job->extent[1] + at[1]) * job->extent[0] + at[0];
    if (plane.values) {
        precision->copy(out, plane, cell, count);
    } else if (leaf->op == OP_POSITION) {
        precision->ramp(out, at[leaf->which], leaf->which == 0, count);
    } else if (leaf->op == OP_AT_EDGE) {
        int axis = leaf->which / 2, from_side = (int)leaf->value;
        int ahead = (leaf->which % 2 ? job->extent[axis] - 1 - from_side : from_side) - at[axis];
        precision->ramp(out, axis > 0 && ahead == 0, 0, count);
        if (axis == 0 && ahead >= 0 && ahead < count)
            precision->ramp(out + precision->bytes * (size_t)ahead, 1, 0, 1);
    } else {
        float drawn[RUN_CELLS];
        for (int i = 0; i < count; i++)
            drawn[i] = random_at(job->seed, leaf->which, leaf->op == OP_NOISE ? job->step : -1, cell + i);
        precision->copy(out, (struct plane){drawn, true}, 0, count);
    }
}

static struct plane plane_of(const struct interpreter *self, const struct instruction *leaf) {
    if (leaf->op != OP_FIELD && leaf->op != OP_MAP) return (struct plane){0};
    if (leaf->op == OP_MAP && self->job->map_list) return self->job->map_list[leaf->which];
    struct plane all = leaf->op == OP_MAP ? self->job->maps : self->job->fields;
    all.values = (const char *)all.values + self->cells * leaf->which * (all.is_narrow ? 4 : 8);
    return all;
}

/* Whether no cell of the run wraps around the grid at this offset. */
static bool stays_inside(const struct cell_run *run, const int32_t extent[AXES], struct offset offset) {
    const struct row_part *first = run->parts, *last = &run->parts[run->part_count - 1];
    bool spans_higher_axis = false;
    for (int axis = AXES - 1; axis >= 0; axis--) {
        int low = first->at[axis], high = last->at[axis] + (axis ? 0 : last->count - 1),
            by = (int)offset.along[axis];
        if (by && (spans_higher_axis || low + by < 0 || high + by >= extent[axis])) return false;
        spans_higher_axis |= low != high;
    }
    return true;
}

/* Gives an array's own memory where that serves, and otherwise fills `out`. */
static const void *leaf_values(const struct interpreter *self, const struct instruction *leaf,
                               const struct cell_run *run, char *out) {
    const int32_t *extent = self->job->extent;
    const int8_t *by = leaf->offset.along;
    size_t bytes = self->precision->bytes;
    struct plane plane = plane_of(self, leaf);
    if (plane.values && plane.is_narrow == self->job->is_narrow && run->count % GROUP == 0 &&
        stays_inside(run, extent, leaf->offset))
        return (const char *)plane.values +
               (run->first + ((int64_t)by[2] * extent[1] + by[1]) * extent[0] + by[0]) * (int64_t)bytes;
    for (const struct row_part *part = run->parts; part < run->parts + run->part_count; part++) {
        int32_t at[AXES];
        for (int axis = 0; axis < AXES; axis++) {
            at[axis] = part->at[axis] + by[axis];
            at[axis] += at[axis] < 0 ? extent[axis] : at[axis] >= extent[axis] ? -extent[axis] : 0;
        }
        int before_wrap = MIN(part->count, extent[0] - at[0]);
        part_fill(self, leaf, plane, at, before_wrap, out + bytes * (size_t)part->begin);
        at[0] = 0;
        if (before_wrap < part->count)
            part_fill(self, leaf, plane, at, part->count - before_wrap,
                      out + bytes * (size_t)(part->begin + before_wrap));
    }
    memset(out + bytes * (size_t)run->count, 0, bytes * (size_t)(roundup(run->count, GROUP) - run->count));
    return out;
}

static void run_interpret(const struct interpreter *self, const struct cell_run *run, char *slots,
                          struct operand *values) {
    const struct interpretation *job = self->job;
    const struct program *program = job->program;
    size_t bytes = self->precision->bytes;
    for (int32_t k = 0; k < program->length; k++) {
        const struct instruction *now = &program->code[k];
        if (!(now->depends & ON_CELL)) continue;
        char *out = slots + bytes * RUN_CELLS * (size_t)program->slot[k];
        values[k] = (struct operand){now->op < OP_OUTPUT ? leaf_values(self, now, run, out) : out, GROUP};
        if (now->op < OP_OUTPUT) continue;
        struct operand in[3] = {values[now->in[0]], values[now->in[1]], values[now->in[2]]};
        if (now->op != OP_OUTPUT) {
            self->precision->loops[now->op](out, in, run->count);
            continue;
        }
        for (int i = 0; in[0].step == 0 && i < run->count; i += GROUP)
            memcpy(out + bytes * (size_t)i, in[0].at, bytes * GROUP);
        job->sink(job->context, now->which, run->first, run->count, in[0].step ? in[0].at : out);
    }
}

/* Returns the piece if there is no memory for it, or the run is over. */
static int64_t piece_interpret(void *context, int64_t begin, int64_t end) {
    const struct interpreter *self = context;
    const struct program *program = self->job->program;
    size_t bytes = self->precision->bytes;
    SCOPED(memory_free)
    char *slots = aligned_alloc(CACHE_LINE, bytes * RUN_CELLS * (size_t)program->cell_slots);
    SCOPED(memory_free) struct operand *values = calloc((size_t)program->length, sizeof *values);
    if (!slots || !values || (self->job->run && run_is_over(self->job->run))) return begin;
    for (int32_t k = 0; k < program->length; k++)
        if (!(program->code[k].depends & ON_CELL))
            values[k].at = self->uniforms + bytes * GROUP * (size_t)program->slot[k];
    struct cell_run run = {0};
    for (int64_t k = begin; k < end; k++) {
        run.first = k * self->run_step;
        run.count = (int)MIN(RUN_CELLS, self->cells - run.first);
        run_divide(self->job->extent, &run);
        run_interpret(self, &run, slots, values);
    }
    return -1;
}

enum status interpret(const struct interpretation *job, struct error *err) {
    const struct program *program = job->program;
    const struct precision *precision = job->is_narrow ? &precision_narrow : &precision_wide;
    SCOPED(memory_free)
    char *uniforms =
        aligned_alloc(CACHE_LINE, precision->bytes * GROUP * (size_t)(program->uniform_slots + 1));
    SCOPED(memory_free) double *exact = calloc((size_t)program->length, sizeof *exact);
    if (!uniforms || !exact) return fail_memory(err);
    program_uniforms(program, job->time, job->step_length, exact);
    for (int32_t k = 0; k < program->length; k++)
        if (!(program->code[k].depends & ON_CELL))
            precision->ramp(uniforms + precision->bytes * GROUP * (size_t)program->slot[k], exact[k], 0,
                            GROUP);
    struct interpreter self = {job, precision, (int64_t)job->extent[0] * job->extent[1] * job->extent[2],
                               RUN_CELLS * MAX(1, job->run_stride), uniforms};
    int64_t grain = MAX(2, PIECE_WORK / (RUN_CELLS * (int64_t)program->length));
    if (parallel_find(howmany(self.cells, self.run_step), grain, piece_interpret, &self) < 0) return OK;
    if (job->run) TRY(run_poll(job->run));
    return fail_memory(err);
}
