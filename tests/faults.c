/* Linked into gpusolve-worker-faulty, which only tests use. A job's name picks what goes wrong in it:
 *
 *   allocation N   its Nth allocation fails
 *   bad access     a kernel writes to memory that is not there
 *   full device    the device's memory is all taken, behind the budget's back
 *   hang           it never polls again
 *   slow           it polls, but neither saves nor ends until it is stopped
 *   newer GPU      its kernels are generated for an architecture that NVRTC does not know
 *
 * With FAULTY_FIRST_DEVICE_BYTES, the first worker of a list has only that much memory, and with 0 it dies at
 * the start. With FAULTY_FIRST_DEVICE_KILLS, it dies at each job. With FAULTY_NO_MEMORY_POOLS, the GPU says
 * that it has none. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "config.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/kinds/kind.h"
#include "src/worker/worker.h"

static _Thread_local char fault[64];
static _Thread_local int64_t allocations_left;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names for --wrap */
__typeof__(request_read) __real_request_read, __wrap_request_read;
__typeof__(arena_alloc) __real_arena_alloc, __wrap_arena_alloc;
__typeof__(budget_open) __real_budget_open, __wrap_budget_open;
__typeof__(frame_receive) __real_frame_receive, __wrap_frame_receive;

#ifdef HAVE_CUDA
int __real_cudaDeviceGetAttribute(int *value, int attribute, int device);
__typeof__(__real_cudaDeviceGetAttribute) __wrap_cudaDeviceGetAttribute;

int __wrap_cudaDeviceGetAttribute(int *value, int attribute, int device) {
    enum { MEMORY_POOLS_SUPPORTED = 115 };
    int result = __real_cudaDeviceGetAttribute(value, attribute, device);
    if (attribute == MEMORY_POOLS_SUPPORTED && getenv("FAULTY_NO_MEMORY_POOLS")) *value = 0;
    return result;
}
#endif

enum status __wrap_frame_receive(const struct link *link, struct frame *frame, struct error *err) {
    TRY(__real_frame_receive(link, frame, err));
    const char *bytes = getenv("FAULTY_FIRST_DEVICE_BYTES"),
               *device = json_member_text(frame->body, "device");
    static bool is_first;
    if (device) is_first = names_find((const char *[]){"cpu:0", "cuda:0", NULL}, device) >= 0;
    if (is_first && (device ? bytes && *bytes == '0' : getenv("FAULTY_FIRST_DEVICE_KILLS") != NULL)) _exit(1);
    if (is_first && device && bytes)
        json_object_set_new(frame->body, "device_memory", json_integer(strtoll(bytes, NULL, 10)));
    return OK;
}

enum status __wrap_request_read(json_t *json, struct request *request, struct error *err) {
    const char *name = json_string_value(json_object_get(json, "name"));
    snprintf(fault, sizeof fault, "%s", name ? name : "");
    allocations_left =
        strncmp(fault, "allocation ", strlen("allocation ")) == 0 ? strtoll(strchr(fault, ' '), NULL, 10) : 0;
    return __real_request_read(json, request, err);
}

static void *nothing_take(void *source, size_t bytes) {
    (void)source, (void)bytes;
    return NULL;
}

enum status __wrap_arena_alloc(struct arena *arena, int64_t count, size_t item_bytes, void **memory) {
    if (--allocations_left != 0) return __real_arena_alloc(arena, count, item_bytes, memory);
    void *(*take)(void *, size_t) = arena->pool->take;
    arena->pool->take = nothing_take;
    enum status status = __real_arena_alloc(arena, count, item_bytes, memory);
    arena->pool->take = take;
    return status;
}

/* It stays taken until the job ends. */
static void device_fill(struct run *run) {
    int64_t reserved = run->device->pool->reserved;
    void *unused;
    run->device->pool->reserved = INT64_MAX / 2;
    for (int64_t bytes = INT64_C(1) << 36; bytes >= 1 << 20; bytes /= 2) {
        do run->backend->stream_begin(run->stream, run->err);
        while (__real_arena_alloc(run->device, bytes, 1, &unused) == OK);
    }
    run->backend->stream_begin(run->stream, run->err);
    run->device->pool->reserved = run->device->pool->used + reserved;
}

/* The last digit becomes a 5, as in sm_95. */
static enum status newer_kernel_find(struct task *task, const char *source, void **kernel) {
    SCOPED(memory_free) char *changed = strdup(source);
    if (!changed) return fail_memory(task->run.err);
    changed[strcspn(changed, "\n") - 1] = '5';
    return kernel_find(task, changed, kernel);
}

enum status __wrap_budget_open(struct pool *pool, double planned) {
    struct run *run = &((struct slot *)pool->owner)->task.run;
    TRY(__real_budget_open(pool, planned));
    while (strcmp(fault, "hang") == 0) pause();
    for (; strcmp(fault, "slow") == 0; usleep(1000)) TRY(run_poll(run));
    if (strcmp(fault, "newer GPU") == 0) ((struct slot *)pool->owner)->task.kernel_find = newer_kernel_find;
    if (strcmp(fault, "full device") == 0) device_fill(run);
    if (strcmp(fault, "bad access") != 0) return OK;
    RUN_MAP(run, vector_fill, 1, (real *)sizeof(real), 1); /* NOLINT(performance-no-int-to-ptr) */
    return run->backend->wait(run->stream);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
