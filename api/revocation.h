/* Ends the downloads of revoked tokens. Other replies check their token as they are made, but a stored file
 * is sent by the kernel, with no call to us on the way. Thread-safe. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "src/base/error.h"

struct exchange;

struct revocation {
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    pthread_t thread;
    bool is_running;
    LIST_HEAD(, exchange) watched;
};

MUST_USE enum status revocation_start(struct revocation *revocation, struct error *err);
/* Takes a zeroed one too. */
void revocation_stop(struct revocation *revocation);

/* In between, another thread checks the exchange's token, so its own must leave it alone. */
void revocation_watch(struct revocation *revocation, struct exchange *x);
void revocation_forget(struct revocation *revocation, struct exchange *x);
