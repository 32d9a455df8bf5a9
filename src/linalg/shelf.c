#include "src/linalg/shelf.h"

static enum status entry_open(void *shelf, enum keepsake what, struct cached **cached) {
    *cached = &((struct shelf *)shelf)->entries[what];
    return OK;
}

static enum status entry_publish(void *shelf, struct cached *cached) {
    (void)shelf, (void)cached;
    return OK;
}

struct keeper shelf_open(struct shelf *shelf, const struct run *run) {
    for (int k = 0; k < COUNT_OF(shelf->entries); k++)
        shelf->entries[k] = (struct cached){.host.pool = run->host->pool, .device.pool = run->device->pool};
    return (struct keeper){shelf, entry_open, entry_publish};
}

void shelf_clear(struct shelf *shelf) {
    for (int k = 0; k < COUNT_OF(shelf->entries); k++) {
        arena_release(&shelf->entries[k].device);
        arena_release(&shelf->entries[k].host);
    }
}
