#include "kernels/backend.h"

#include "src/base/run.h"

enum status upload_new(struct run *run, struct arena *arena, int64_t count, size_t item_bytes,
                       const void **pointer) {
    void *device;
    TRY(arena_alloc(arena, count, item_bytes, &device));
    run->backend->upload(run->stream, device, *pointer, count * (int64_t)item_bytes);
    *pointer = device;
    return OK;
}
