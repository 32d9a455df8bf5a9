#include "api/exchange.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/clock.h"
#include "src/base/lock.h"

enum { MEDIUM_PLACES = 3, LARGE_PLACES = 1, HEAP_SLACK_BYTES = 2 << 20 };

/* Counting costs a small job several percent, so it is off unless it is needed. */
static _Thread_local struct json_use {
    bool is_on;
    int64_t bytes, peak;
} counted;

/* With the allocator's own word. */
static int64_t allocation_bytes(void *allocation) {
    return allocation ? (int64_t)(malloc_usable_size(allocation) + sizeof(size_t)) : 0;
}

/* It never refuses: jansson's parser does not survive every failed allocation. */
static void *counted_malloc(size_t bytes) {
    if (!counted.is_on) return malloc(bytes);
    void *allocation = malloc(bytes);
    counted.bytes += allocation_bytes(allocation);
    counted.peak = MAX(counted.peak, counted.bytes);
    return allocation;
}

static void counted_free(void *allocation) {
    if (counted.is_on) counted.bytes -= allocation_bytes(allocation);
    free(allocation);
}

__attribute__((constructor)) static void allocator_install(void) {
    json_set_alloc_funcs(counted_malloc, counted_free);
    /* Left to itself, glibc raises these until each of its many heaps may keep 64 MiB that is free. */
    mallopt(M_MMAP_THRESHOLD, HEAP_SLACK_BYTES);
    mallopt(M_TRIM_THRESHOLD, HEAP_SLACK_BYTES);
}

void memory_count_json(void) {
    if (!counted.is_on) counted = (struct json_use){.is_on = true};
}

int64_t memory_of_json(void) {
    return counted.bytes;
}

void memory_open(struct memory *memory) {
    *memory =
        (struct memory){.mutex = PTHREAD_MUTEX_INITIALIZER,
                        .places = {[PLACE_MEDIUM] = {.count = MEDIUM_PLACES, .has_one_for_each_user = true},
                                   [PLACE_LARGE] = {.count = LARGE_PLACES}}};
    for (int size = 0; size < PLACE_SIZES; size++) {
        TAILQ_INIT(&memory->places[size].granted);
        TAILQ_INIT(&memory->places[size].waiting);
    }
}

static bool may_be_granted(const struct places *places, const struct claim *claim) {
    if (places->taken < places->count) return true;
    const struct claim *other;
    TAILQ_FOREACH (other, &places->granted, link)
        if (strcmp(other->owner, claim->owner) == 0) return false;
    return places->has_one_for_each_user;
}

static void owner_send_to_back(struct claim_list *waiting, const char *owner) {
    struct claim_list own = TAILQ_HEAD_INITIALIZER(own);
    for (struct claim *claim = TAILQ_FIRST(waiting), *next; claim; claim = next) {
        next = TAILQ_NEXT(claim, link);
        if (strcmp(claim->owner, owner) != 0) continue;
        TAILQ_REMOVE(waiting, claim, link);
        TAILQ_INSERT_TAIL(&own, claim, link);
    }
    TAILQ_CONCAT(waiting, &own, link);
}

static void places_grant(struct places *places) {
    for (struct claim *claim = TAILQ_FIRST(&places->waiting); claim;) {
        if (!may_be_granted(places, claim)) {
            claim = TAILQ_NEXT(claim, link);
            continue;
        }
        TAILQ_REMOVE(&places->waiting, claim, link);
        TAILQ_INSERT_TAIL(&places->granted, claim, link);
        places->taken++;
        claim->state = CLAIM_GRANTED;
        pthread_cond_signal(&claim->wake);
        owner_send_to_back(&places->waiting, claim->owner);
        claim = TAILQ_FIRST(&places->waiting);
    }
}

/* Joins the queue if it has not yet, and waits there for a moment. */
static bool place_await(struct exchange *x, int size) {
    struct memory *memory = &x->server->memory;
    struct claim *claim = &x->claims[size];
    LOCKED(&memory->mutex);
    if (claim->state == CLAIM_NONE) {
        *claim = (struct claim){.owner = x->owner, .state = CLAIM_WAITING, .wake = PTHREAD_COND_INITIALIZER};
        TAILQ_INSERT_TAIL(&memory->places[size].waiting, claim, link);
        places_grant(&memory->places[size]);
    }
    if (claim->state == CLAIM_WAITING)
        clock_wait_until(&claim->wake, &memory->mutex, clock_now() + EXCHANGE_CHECK_SECONDS);
    return claim->state == CLAIM_GRANTED;
}

static void place_leave(struct exchange *x, int size) {
    struct places *places = &x->server->memory.places[size];
    struct claim *claim = &x->claims[size];
    LOCKED(&x->server->memory.mutex);
    if (claim->state == CLAIM_NONE) return;
    TAILQ_REMOVE(claim->state == CLAIM_GRANTED ? &places->granted : &places->waiting, claim, link);
    places->taken -= claim->state == CLAIM_GRANTED;
    claim->state = CLAIM_NONE;
    places_grant(places);
}

int64_t memory_allowance(const struct exchange *x) {
    if (x->claims[PLACE_LARGE].state == CLAIM_GRANTED) return INT64_MAX;
    return x->claims[PLACE_MEDIUM].state == CLAIM_GRANTED ? MEMORY_MEDIUM : MEMORY_SMALL;
}

/* One who has a medium place may wait for a large one, and never the other way round, so there is no
 * deadlock. */
enum status memory_claim(struct exchange *x, int64_t bytes) {
    if (bytes <= memory_allowance(x)) return OK;
    memory_count_json();
    int size = bytes <= MEMORY_MEDIUM ? PLACE_MEDIUM : PLACE_LARGE;
    enum status status = OK;
    while (status == OK && !place_await(x, size)) status = exchange_check(x);
    if (status != OK)
        place_leave(x, size);
    else if (size == PLACE_LARGE)
        place_leave(x, PLACE_MEDIUM);
    return status;
}

void memory_release(struct exchange *x) {
    counted.is_on = false;
    if (memory_allowance(x) == MEMORY_SMALL) return;
    /* The next to have the place runs on another thread, and so may not be able to reuse this one's heap. */
    if (counted.peak > HEAP_SLACK_BYTES) malloc_trim(0);
    for (int size = 0; size < PLACE_SIZES; size++) place_leave(x, size);
}
