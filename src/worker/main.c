/* gpusolve-worker: started by gpusolved in the data directory, or by its own agent in a cluster's, with the
 * link as its standard input. */
#include "src/worker/worker.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config.h"
#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/log.h"
#include "src/base/process.h"
#include "src/linalg/direct.h"

enum { TIDYING_MS = 100, EXIT_SECONDS = 2, JOB_NICENESS = 5 };

void worker_send(struct worker *worker, struct frame *frame) {
    LOCKED(&worker->sending);
    /* Read under the lock, so that the newest figure is also the last to arrive. */
    if (frame->type == FRAME_END || frame->type == FRAME_DEFERRED || frame->type == FRAME_MEMORY)
        json_object_update_new(frame->body, budget_view(worker));
    struct error err;
    if (frame_send(&worker->link, frame, &err) != OK && err.status != ERR_UNAVAILABLE) {
        log_problem("%s: %s", worker->device, err.detail);
        _exit(1); /* the daemon would wait for this frame for ever */
    }
    frame_release(frame);
}

static bool slot_await_order(struct slot *slot) {
    LOCKED(&slot->worker->mutex);
    while (!slot->busy && !slot->worker->stopping) pthread_cond_wait(&slot->wake, &slot->worker->mutex);
    return slot->busy;
}

/* Returns false if the link has dropped: the job was then stopped by us, and its answer must not count. */
static bool slot_free(struct slot *slot) {
    LOCKED(&slot->worker->mutex);
    frame_release(&slot->order);
    budget_release(slot, MEMORY_HOST);
    slot->busy = false;
    slot->worker->idle_since = clock_now();
    return !slot->worker->stopping;
}

static void slot_deliver(struct slot *slot, struct frame *end) {
    if (slot_free(slot)) worker_send(slot->worker, end); /* in this order: the next job may follow at once */
}

static void *slot_serve(void *argument) {
    struct slot *slot = argument;
    /* On Linux this is for the thread, and those that it starts. Jobs then leave the daemon its share of the
     * cores. */
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + JOB_NICENESS);
    while (slot_await_order(slot)) attempt_run(slot, slot_deliver);
    return NULL;
}

static void order_take(struct slot *slot, struct frame *order) {
    memset(&slot->task, 0, sizeof slot->task);
    slot->order = *order;
    *order = (struct frame){0};
    const json_t *body = slot->order.body;
    double now = clock_now(), ran = (double)json_member_integer(body, "ran_us") / 1e6;
    slot->timeout_s = json_number_value(json_object_get(json_object_get(body, "request"), "timeout_s"));
    slot->deadline = slot->timeout_s > 0 ? now + slot->timeout_s - ran : (double)INFINITY;
    slot->checkpointed = slot->polled = slot->unasked = now;
    slot->checkpoint_seconds = 0;
    slot->checkpoint_is_wanted = slot->is_reported = false;
    slot->busy = true;
    budget_promise(slot); /* here, so that no later order takes the memory while this one reads its inputs */
    pthread_cond_signal(&slot->wake);
}

/* The lowest free slot takes a job, so that light loads stay on warm threads. */
static enum status frame_obey(struct worker *worker, struct frame *frame, struct error *err) {
    LOCKED(&worker->mutex);
    for (struct slot *slot = worker->slots; slot < worker->slots + worker->slot_count; slot++) {
        bool is_meant = slot->busy && strcmp(slot->order.attempt.text, frame->attempt.text) == 0;
        if (is_meant && frame->type == FRAME_CANCEL) slot->task.run.cancelled = true;
        if (is_meant && frame->type == FRAME_CHECKPOINT) slot->checkpoint_is_wanted = true;
        if (frame->type != FRAME_RUN || slot->busy) continue;
        order_take(slot, frame);
        return OK;
    }
    return frame->type != FRAME_RUN
               ? OK
               : fail(err, ERR_INTERNAL, "the daemon sent a frame that no slot can take");
}

/* Also gives up what is cached in RAM that another worker's job has taken. */
static void idle_release(struct worker *worker) {
    LOCKED(&worker->mutex);
    int64_t before = worker->cached.of[MEMORY_DEVICE];
    double long_ago = clock_now() - worker->idle_s;
    cache_evict(worker, long_ago);
    if (worker->cached.of[MEMORY_DEVICE] < before || worker->idle_since < long_ago) worker->backend->trim();
    if (worker->idle_since < long_ago) worker->idle_since = INFINITY;
}

static enum status link_serve(struct worker *worker, struct error *err) {
    for (double tidied = clock_now(), beaten = tidied;;) {
        if (clock_now() - tidied >= TIDYING_MS / 1e3) {
            tidied = clock_now();
            idle_release(worker);
            health_check(worker);
        }
        if (tidied - beaten >= worker->heartbeat_s) {
            beaten = tidied;
            json_t *body = json_pack("{so}", "holdings", budget_holdings(worker));
            worker_send(worker, &(struct frame){.type = FRAME_MEMORY, .body = body});
        }
        if (poll(&(struct pollfd){.fd = worker->link.socket, .events = POLLIN}, 1, TIDYING_MS) <= 0) continue;
        SCOPED(frame_release) struct frame frame;
        TRY(frame_receive(&worker->link, &frame, err));
        TRY(frame_obey(worker, &frame, err));
    }
}

static enum status backend_find(const char *name, const struct backend **backend, struct error *err) {
    *backend = &cpu_backend;
    if (name && strcmp(name, "cpu") == 0) return OK;
#ifdef HAVE_CUDA
    (void)err;
    *backend = &cuda_backend;
    return OK;
#else
    return fail(err, ERR_DEVICE,
                "this build has no CUDA support; install the CUDA Toolkit and run configure again");
#endif
}

static enum status budgets_open(struct worker *worker, const json_t *hello, int64_t device_bytes,
                                struct error *err) {
    int64_t cap = json_member_integer(hello, "device_memory"),
            per_job = json_member_integer(hello, "host_memory");
    worker->capacity.of[MEMORY_DEVICE] = MIN(cap ? cap : INT64_MAX, device_bytes);
    /* The rest is for the daemon, the programs themselves and the compiler of kernels. */
    worker->capacity.of[MEMORY_HOST] = MAX(per_job, host_memory_bytes() / 5 * 4);
    worker->host_memory = per_job ? per_job : worker->capacity.of[MEMORY_HOST];
    worker->account = (int)((uint64_t)json_member_integer(hello, "account") % LEDGER_ACCOUNTS);
    SCOPED(file_close) int file = LEDGER_DESCRIPTOR;
    return ledger_open(&file, &worker->ledger, err);
}

static enum status worker_open(struct worker *worker, const json_t *hello, struct device_facts *facts,
                               struct error *err) {
    TRY(backend_find(json_member_text(hello, "backend"), &worker->backend, err));
    snprintf(worker->device, sizeof worker->device, "%s", json_member_text(hello, "device"));
    int slots = (int)MIN(json_member_integer(hello, "slots"), SLOTS_MAX + SPARE_SLOTS);
    int sharers = (int)MAX(1, json_member_integer(hello, "sharers"));
    bool is_crowded = json_is_true(json_object_get(hello, "is_crowded"));
    *facts = (struct device_facts){.streams = is_crowded ? 1 : slots + 1, .sharers = sharers};
    TRY(worker->backend->open((int)json_member_integer(hello, "index"), facts, err));
    snprintf(worker->model, sizeof worker->model, "%s", facts->model);
    TRY(budgets_open(worker, hello, facts->memory_bytes / sharers, err));
    worker->heartbeat_s = json_number_value(json_object_get(hello, "heartbeat_s"));
    worker->unpacked_max = json_member_integer(hello, "unpacked_max");
    worker->storage_quota = json_member_integer(hello, "storage_quota");
    worker->hang_s = json_number_value(json_object_get(hello, "hang_s"));
    worker->checkpoint_s = json_number_value(json_object_get(hello, "checkpoint_s"));
    worker->idle_s = json_number_value(json_object_get(hello, "idle_s"));

    TRY(worker->backend->stream_open(&worker->housekeeping, err));
    worker->slots = calloc((size_t)slots, sizeof *worker->slots);
    if (!worker->slots) return fail_memory(err);
    for (struct slot *slot = worker->slots; worker->slot_count < slots; slot++, worker->slot_count++) {
        slot->worker = worker;
        pthread_cond_init(&slot->wake, NULL);
        TRY(worker->backend->stream_open(&slot->stream, err));
        if (pthread_create(&slot->thread, NULL, slot_serve, slot))
            return fail(err, ERR_INTERNAL, "cannot start a thread");
    }
    return OK;
}

static void worker_close(struct worker *worker) {
    alarm(EXIT_SECONDS); /* in case a job does not stop */
    pthread_mutex_lock(&worker->mutex);
    worker->stopping = true;
    for (int k = 0; k < worker->slot_count; k++) {
        worker->slots[k].task.run.cancelled = true;
        pthread_cond_signal(&worker->slots[k].wake);
    }
    pthread_mutex_unlock(&worker->mutex);
    for (int k = 0; k < worker->slot_count; k++) {
        pthread_join(worker->slots[k].thread, NULL);
        worker->backend->stream_close(worker->slots[k].stream);
    }
    if (worker->housekeeping) {
        cache_evict(worker, INFINITY);
        worker->backend->stream_close(worker->housekeeping);
    }
    free(worker->slots);
    ledger_close(worker->ledger);
}

static enum status greet(struct worker *worker, struct error *err) {
    SCOPED(frame_release) struct frame hello;
    TRY(frame_receive(&worker->link, &hello, err));
    struct device_facts facts = {0};
    bool opened = worker_open(worker, hello.body, &facts, err) == OK;
    struct frame answer = {.type = FRAME_HELLO};
    answer.body = opened ? json_pack("{ss so si}", "model", facts.model, "capacity",
                                     sizes_to_json(worker->capacity), "siblings", facts.siblings)
                         : json_pack("{so si}", "error", error_to_json(err), "siblings", facts.siblings);
    worker_send(worker, &answer);
    return opened ? OK : fail(err, ERR_UNAVAILABLE, "the daemon has been told");
}

/* jansson would leave out what it has no room for, and a job must not succeed with part of its result. */
static void *json_malloc(size_t bytes) {
    void *memory = malloc(bytes);
    if (!memory) log_problem("gpusolve-worker: the server is out of memory"), _exit(1);
    return memory;
}

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], AGENT_ARGUMENT) == 0) return agent_run(argv[2]);
    struct stat link;
    if (fstat(STDIN_FILENO, &link) != 0 || !S_ISSOCK(link.st_mode)) {
        log_problem("gpusolve-worker is started by gpusolved, not by hand");
        return 2;
    }
    if (argc == 2 && strcmp(argv[1], DIRECT_ARGUMENT) == 0) return direct_serve(STDIN_FILENO);
    /* Ctrl-C and systemd signal every process. We leave when the link drops, so that it counts against no
     * job. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    json_set_alloc_funcs(json_malloc, free);
    struct worker worker = {.link = {STDIN_FILENO},
                            .subject_changes = json_object(),
                            .sending = PTHREAD_MUTEX_INITIALIZER,
                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .cache = TAILQ_HEAD_INITIALIZER(worker.cache),
                            .cache_changed = PTHREAD_COND_INITIALIZER};
    struct error err;
    enum status status = greet(&worker, &err);
    if (status == OK) status = link_serve(&worker, &err);
    if (status != ERR_UNAVAILABLE) log_problem("gpusolve-worker: %s", err.detail);
    worker_close(&worker);
    json_decref(worker.subject_changes);
    return status != ERR_UNAVAILABLE;
}
