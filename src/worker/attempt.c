/* One attempt at one job: plan, reserve, run, store. */
#include "src/worker/worker.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "src/base/clock.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/log.h"
#include "src/base/parallel.h"
#include "src/kinds/kind.h"

#define REPORT_SECONDS 0.1

#define RUNNER_DECLARATION(name) extern const struct runner name##_runner;
KINDS(RUNNER_DECLARATION)
#define RUNNER_ADDRESS(name) &name##_runner,
static const struct runner *const runners[KIND_COUNT] = {KINDS(RUNNER_ADDRESS)};

struct frame frame_for(const struct slot *slot, enum frame_type type, json_t *body) {
    return (struct frame){.type = type, .job = slot->order.job, .attempt = slot->order.attempt, .body = body};
}

static void report(struct task *task, json_t *progress) {
    struct slot *slot = (struct slot *)task;
    SCOPED(frame_release) struct frame frame = frame_for(slot, FRAME_PROGRESS, progress);
    if (clock_now() - slot->reported < REPORT_SECONDS) return;
    slot->reported = clock_now();
    worker_send(slot->worker, &frame);
}

/* Those that a client asks for take at most a fifth of the job's time. */
static bool checkpoint_is_due(struct task *task) {
    struct slot *slot = (struct slot *)task;
    slot->checkpoint_began = clock_now();
    double since = slot->checkpoint_began - slot->checkpointed;
    return since >= slot->worker->checkpoint_s ||
           (slot->checkpoint_is_wanted && since >= 4 * slot->checkpoint_seconds);
}

/* A checkpoint that cannot be stored only costs time after a crash, so the job goes on without it. */
static void checkpoint(struct task *task) {
    struct slot *slot = (struct slot *)task;
    SCOPED(frame_release) struct frame frame = frame_for(slot, FRAME_CHECKPOINT, json_object());
    slot->checkpoint_is_wanted = false;
    if (outputs_save(slot, &frame) == OK)
        worker_send(slot->worker, &frame);
    else
        log_problem("job %s: no checkpoint: %s", slot->order.job.text, task->run.err->detail);
    for (struct output *output = task->outputs; output; output = output->next) output->array.data = NULL;
    slot->checkpointed = clock_now();
    slot->checkpoint_seconds = slot->checkpointed - slot->checkpoint_began;
}

static enum status plan_and_run(struct slot *slot) {
    struct task *task = &slot->task;
    struct run *run = &task->run;
    json_t *json = json_object_get(slot->order.body, "request");
    if (slot->is_deferred) return ERR_DEFERRED;
    SCOPED(request_release) struct request request;
    TRY(request_read(json, &request, run->err));
    task->request = json;
    run->timeout_s = request.common.timeout_s;
    int64_t ran_us = json_member_integer(slot->order.body, "ran_us");
    run->started -= (double)ran_us / 1e6;
    if (ran_us > 0) TRY(run_poll(run));

    const struct runner *runner = runners[request.common.kind];
    void *state;
    TRY(arena_alloc(run->host, 1, runner->state_size, &state));
    memset(state, 0, runner->state_size);
    double device_bytes;
    TRY(runner->plan(task, request.params, state, &device_bytes));
    TRY(budget_open(run->device->pool, device_bytes));
    return runner->run(task, request.params, state);
}

static json_t *timing_of(struct run *run) {
    run_enter(run, STAGE_STORE);
    json_t *timing = json_object();
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        char key[32];
        snprintf(key, sizeof key, "%s_s", stage_names[stage]);
        json_object_set_new(timing, key, json_real(run->stage_seconds[stage]));
    }
    return timing;
}

static void task_begin(struct slot *slot, struct error *err, struct arena *host, struct arena *device) {
    struct task *task = &slot->task;
    struct run *run = &task->run;
    task->order = &slot->order;
    task->device_memory = slot->worker->capacity.of[MEMORY_DEVICE];
    task->report = report;
    task->checkpoint_is_due = checkpoint_is_due;
    task->checkpoint = checkpoint;
    task->cache_open = cache_open;
    task->cache_publish = cache_publish;
    task->kernel_find = kernel_find;
    task->append = output_append;
    run->unpacked_max = slot->worker->unpacked_max;
    run->err = err;
    run->host = host;
    run->device = device;
    run->backend = slot->worker->backend;
    run->stream = slot->stream;
    run->started = run->stage_started = slot->reported = clock_now();
    run->backend->stream_begin(run->stream, err);
}

/* Its RAM stays reserved until the outputs are stored. */
static void device_memory_release(struct slot *slot) {
    LOCKED(&slot->worker->mutex);
    budget_release(slot, MEMORY_DEVICE);
    cache_let_go(slot);
}

static void attempt_answer(struct slot *slot, struct arena *host, struct frame *end) {
    struct worker *worker = slot->worker;
    struct run *run = &slot->task.run;
    struct error *err = host->pool->err;
    struct pool device_pool = {.name = worker->device,
                               .take = worker->backend->take,
                               .give = worker->backend->give,
                               .source = slot->stream,
                               .limit = INT64_MAX,
                               .err = err,
                               .grow = budget_grow_device,
                               .owner = slot};
    struct arena device = {.pool = &device_pool};
    task_begin(slot, err, host, &device);

    parallel_count_job(1);
    enum status status = plan_and_run(slot);
    parallel_count_job(-1);
    arena_release(&device);
    /* A fault poisons the process. The daemon starts another, and finds out which job was to blame. */
    if (status == ERR_DEVICE || worker->backend->wait(slot->stream) == ERR_DEVICE) {
        log_problem("%s: job %s: %s", worker->device, slot->order.job.text, err->detail);
        _exit(1);
    }
    device_memory_release(slot);
    /* The status may have been changed on its way up, by code that took it for a lack of memory. */
    if (slot->is_deferred && status != OK && !run_is_over(run)) status = ERR_DEFERRED;
    if (status == ERR_DEFERRED) {
        *end = frame_for(slot, FRAME_DEFERRED, json_pack("{so}", "needs", sizes_to_json(slot->needs)));
        json_decref(slot->task.result);
        return;
    }

    run_enter(run, STAGE_STORE);
    *end = frame_for(slot, FRAME_END, json_pack("{so*}", "error", status == OK ? NULL : error_to_json(err)));
    if (outputs_save(slot, end) != OK && status == OK)
        json_object_set_new(end->body, "error", error_to_json(err));
    json_object_set_new(slot->task.result, "peak_device_bytes", json_integer(device_pool.peak));
    json_object_set_new(end->body, "result", slot->task.result);
    json_object_set_new(end->body, "timing", timing_of(run));
}

void attempt_run(struct slot *slot, void (*deliver)(struct slot *slot, struct frame *end)) {
    struct error err = {0};
    struct pool pool = pool_of_host(slot->worker->host_memory, &err);
    pool.grow = budget_grow_host;
    pool.owner = slot;
    SCOPED(arena_release)
    struct arena host = {.pool = &pool}; /* last, since unmapping a large file takes milliseconds */
    SCOPED(frame_release) struct frame end;
    attempt_answer(slot, &host, &end);
    deliver(slot, &end);
}
