/* A set number of Jacobi sweeps. */
#include "src/kinds/mesh/problem.h"

#include <sys/param.h>

#include "src/base/clock.h"
#include "src/base/json.h"
#include "src/kinds/input.h"
#include "src/linalg/pack.h"

#define DONE_OUTPUT "sweeps-done"
enum { ROUND_MAX = 64, ROUND_ENTRIES = 1 << 28 };

struct sweeper {
    struct problem *p;
    bool is_narrow;
    void *values[2]; /* after an even and an odd number of sweeps */
    double *staged;  /* in the user's order */
    int32_t *order, *position;
    int64_t done, round; /* a round is an even number of sweeps that is replayed as a whole */

    struct slices slices;
    struct long_lists_args long_lists;
    int64_t segment_count, long_count;
    struct system system; /* instead, for weights */
};

/* ---- Plain means. */

static enum status long_lists_cut(struct sweeper *s, const struct csr *graph) {
    struct run *run = s->p->run;
    SCRATCH(host, run->host);
    int64_t *starts;
    struct list_segment *cut, *lists;
    TRY(ALLOC(&host, starts, graph->rows + 1));
    TRY(ALLOC(&host, cut, graph->entries / LIST_SEGMENT + 2 * s->long_count));
    TRY(ALLOC(&host, lists, s->long_count));
    TRY(DOWNLOAD(run, starts, graph->row_start, graph->rows + 1));
    for (int32_t node = 0, found = 0; node < graph->rows; node++) {
        int64_t length = starts[node + 1] - starts[node];
        if (length <= SHORT_LIST_MAX || s->p->role[node] == ROLE_FIXED) continue;
        lists[found++] = (struct list_segment){
            s->segment_count, s->segment_count + howmany(length, LIST_SEGMENT), node, (int32_t)length};
        for (int64_t first = starts[node]; first < starts[node + 1]; first += LIST_SEGMENT)
            cut[s->segment_count++] =
                (struct list_segment){first, MIN(starts[node + 1], first + LIST_SEGMENT)};
    }
    memcpy(cut + s->segment_count, lists, sizeof *lists * (size_t)s->long_count);
    s->long_lists = (struct long_lists_args){WARP_LANES, 1, cut, graph->column, s->position};
    TRY(UPLOAD_NEW(run, run->device, s->long_lists.segments, s->segment_count + s->long_count));
    return ALLOC(run->device, s->long_lists.sums, s->segment_count);
}

static enum status means_prepare(struct sweeper *s, int64_t *entries) {
    struct problem *p = s->p;
    struct run *run = p->run;
    SCRATCH(scratch, run->device);
    struct lists_take_args lists = {.to.rows = p->nodes, .role = p->role};
    struct tally found;
    TRY(graph_load(p, run->device, &lists.a));
    TRY(UPLOAD_NEW(run, &scratch, lists.role, p->nodes));
    TRY(ALLOC(&scratch, lists.to.row_start, p->nodes + 1));
    TRY(run->backend->kernels->lists_take(run->stream, &lists, p->nodes, &found));
    s->long_count = (int64_t)found.sum[0];
    *entries = lists.a.entries;
    TRY(run->backend->scan(run->stream, &scratch, lists.to.row_start, p->nodes));
    TRY(ALLOC(&scratch, lists.to.column, lists.to.entries = lists.a.entries));
    TRY(run->backend->kernels->lists_take(run->stream, &lists, p->nodes, NULL));

    int64_t count = howmany(p->nodes, SLICE_ROWS);
    TRY(order_find(run, run->device, &lists.to, p->nodes > CACHED_ROWS, &s->order));
    TRY(ALLOC(run->device, s->position, p->nodes));
    RUN_MAP(run, order_invert, p->nodes, s->order, s->position);
    TRY(ALLOC(run->device, s->slices.slice_start, count + 1));
    TRY(RUN_FOLD(run, slices_measure, count, &found, lists.to, s->order, s->slices.slice_start));
    TRY(run->backend->scan(run->stream, &scratch, s->slices.slice_start, count));
    TRY(ALLOC(run->device, s->slices.column, (int64_t)found.sum[0]));
    RUN_MAP(run, lists_slice, count * SLICE_ROWS, lists.to, s->order, s->position, s->slices);
    return s->long_count ? long_lists_cut(s, &lists.a) : OK;
}

/* ---- Either kind. */

static void sweep_launch(struct sweeper *s, int from) {
    struct run *run = s->p->run;
    double damping = s->p->params->damping;
    if (s->system.b) {
        RUN_MAP(run, jacobi_sweep, s->p->nodes, s->system.a, s->system.b, s->values[from], s->values[!from],
                damping);
        return;
    }
    struct long_lists_args lists = s->long_lists;
    lists.sweep =
        (struct average_args){s->slices, s->values[from], s->values[!from], damping, s->is_narrow, from};
    run->backend->average(run->stream, &lists.sweep, s->p->nodes);
    if (!s->long_count) return;
    run->backend->kernels->segments_sum(run->stream, &lists, s->segment_count);
    lists.segments += s->segment_count;
    run->backend->kernels->lists_average(run->stream, &lists, s->long_count);
}

static void round_launch(void *context) {
    struct sweeper *s = context;
    for (int64_t k = 0; k < s->round; k++) sweep_launch(s, (int)((s->done + k) % 2));
}

/* With weights the unknowns of fixed nodes are 0, and the host keeps their values. */
static enum status values_move(struct sweeper *s, bool to_device) {
    struct problem *p = s->p;
    struct run *run = p->run;
    SCRATCH(scratch, run->host);
    double *host = p->values;
    if (s->system.b) TRY(ALLOC(&scratch, host, p->nodes));
    if (to_device) {
        for (int64_t i = 0; s->system.b && i < p->nodes; i++)
            host[i] = p->role[i] == ROLE_FIXED ? 0 : p->values[i];
        UPLOAD(run, s->staged, host, p->nodes);
        for (int k = 0; k < 2; k++)
            RUN_MAP(run, values_gather, p->nodes, s->staged, s->values[k], s->order, false, s->is_narrow);
        return run->backend->wait(run->stream);
    }
    RUN_MAP(run, values_gather, p->nodes, s->values[s->done % 2], s->staged, s->position, s->is_narrow,
            false);
    TRY(DOWNLOAD(run, host, s->staged, p->nodes));
    if (s->system.b) free_values_take(p, host);
    periodic_values_copy(p);
    return OK;
}

static enum status checkpoint(struct sweeper *s) {
    struct task *task = s->p->task;
    run_enter(&task->run, STAGE_STORE);
    TRY(values_move(s, false));
    TRY(task_output(task, "values", array_vector(DTYPE_FLOAT64, s->p->values, s->p->nodes)));
    TRY(task_output(task, DONE_OUTPUT, array_vector(DTYPE_INT64, &s->done, 1)));
    TRY(geometry_output(s->p));
    task->checkpoint(task);
    run_enter(&task->run, STAGE_SOLVE);
    return OK;
}

static enum status resume(struct sweeper *s) {
    struct array done, values;
    TRY(input_checkpoint(s->p->task, DONE_OUTPUT, &done));
    TRY(input_checkpoint(s->p->task, "values", &values));
    if (!done.data || !values.data) return OK;
    s->done = (int64_t)array_get(&done, 0);
    memcpy(s->p->values, values.data, sizeof *s->p->values * (size_t)s->p->nodes);
    return OK;
}

static enum status sweep_all(struct sweeper *s, struct replay *replay) {
    struct task *task = s->p->task;
    struct run *run = &task->run;
    int64_t total = s->p->params->sweeps;
    for (int64_t chunk = 1; s->done < total;) {
        double began = clock_now();
        int64_t count = MIN(chunk, total - s->done), rounds = count / s->round;
        if (rounds > 0 && s->done % 2 == 0) {
            TRY(run->backend->replay(run->stream, replay, rounds));
            s->done += count = rounds * s->round;
        } else {
            count = rounds > 0 ? 1 : count;
            for (int64_t k = 0; k < count; k++) sweep_launch(s, (int)(s->done++ % 2));
        }
        TRY(run->backend->wait(run->stream));
        chunk = chunk_after(count, clock_now() - began);
        if (s->done == total) break;
        TRY(run_poll(run));
        task->report(task, json_pack("{sf sI}", "fraction", (double)s->done / (double)total, "iterations",
                                     (json_int_t)s->done));
        if (task->checkpoint_is_due(task)) TRY(checkpoint(s));
    }
    return OK;
}

enum status sweeps_run(struct problem *p) {
    struct run *run = p->run;
    bool has_weights = p->is_fem;
    struct sweeper s = {p, !has_weights && p->params->precision == PRECISION_FLOAT32};
    int64_t entries = 0;
    TRY(has_weights ? system_build(p, false, &s.system) : means_prepare(&s, &entries));
    s.round = MAX(2, MIN(ROUND_MAX, ROUND_ENTRIES / (entries + s.system.a.entries + p->nodes)) / 2 * 2);
    TRY(ALLOC(run->device, s.staged, p->nodes));
    for (int k = 0; k < 2; k++)
        TRY(arena_alloc(run->device, p->nodes, s.is_narrow ? sizeof(float) : sizeof(double), &s.values[k]));
    TRY(resume(&s));
    TRY(values_move(&s, true));

    run_enter(run, STAGE_SOLVE);
    struct replay replay = {round_launch, &s};
    enum status status = sweep_all(&s, &replay);
    run->backend->replay_close(run->stream, &replay);
    if (status != OK && status != ERR_CANCELLED && status != ERR_TIMEOUT) return status;
    struct tally change;
    TRY(RUN_FOLD(run, sweep_change, p->nodes, &change, s.values[!(s.done % 2)], s.values[s.done % 2],
                 s.is_narrow));
    run_enter(run, STAGE_STORE);
    TRY(values_move(&s, false));
    p->task->result = json_pack(
        "{sI so so}", "iterations", (json_int_t)s.done, "max_change", json_from_double(change.max[0]),
        "residual",
        json_from_double(change.max[0] > 0 ? change.max[0] / change.max[1] / p->params->damping : 0));
    if (status != OK || isfinite(change.sum[0])) return status;
    return fail(run->err, ERR_DIVERGED, "the values overflowed; %s",
                has_weights
                    ? "Jacobi sweeps need not converge on obtuse cells, so lower damping, or leave sweeps out"
                    : "scale them down, or use float64");
}
