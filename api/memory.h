/* Shares out the memory in which requests are parsed and replies are made. Thread-safe.
 *
 * A request may use a small amount without asking. For more it waits for a medium or a large place, and users
 * take turns. A user who has no medium place gets one at once, so ordinary work never waits for another
 * user's. No request keeps a place while it waits for a job, or for its client to read or write. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "src/base/error.h"

enum { MEMORY_SMALL = 1 << 20, MEMORY_MEDIUM = 12 << 20, MEMORY_LARGE = 128 << 20 };
enum { PLACE_MEDIUM, PLACE_LARGE, PLACE_SIZES };

struct claim {
    TAILQ_ENTRY(claim) link;
    const char *owner;
    enum { CLAIM_NONE, CLAIM_WAITING, CLAIM_GRANTED } state;
    pthread_cond_t wake;
};
TAILQ_HEAD(claim_list, claim);

struct memory {
    pthread_mutex_t mutex;
    struct places {
        int count, taken;
        bool has_one_for_each_user; /* beyond `count` */
        struct claim_list granted, waiting;
    } places[PLACE_SIZES];
};

struct exchange;

void memory_open(struct memory *memory);

/* Waits until the request may use this many bytes in all. It fails as exchange_check does. With a large place
 * it has the most that there is, so the caller refuses what needs more, if it can. Hold no lock or snapshot.
 */
MUST_USE enum status memory_claim(struct exchange *x, int64_t bytes);
/* What the request may use now. INT64_MAX with a large place. */
int64_t memory_allowance(const struct exchange *x);
/* Call once the memory has been freed. */
void memory_release(struct exchange *x);

/* From this call until memory_release, the other gives the bytes of JSON that this thread has allocated, less
 * those that it has freed. */
void memory_count_json(void);
int64_t memory_of_json(void);
