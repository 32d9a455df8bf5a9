#include "api/exchange.h"

#include "src/base/clock.h"
#include "src/base/lock.h"

static void *revocation_run(void *argument) {
    struct revocation *revocation = argument;
    LOCKED(&revocation->mutex);
    while (revocation->is_running) {
        struct exchange *x;
        LIST_FOREACH (x, &revocation->watched, watched)
            if (access_renew(x) == ERR_UNAUTHORIZED) exchange_break(x);
        clock_wait_until(&revocation->wake, &revocation->mutex, clock_now() + EXCHANGE_CHECK_SECONDS);
    }
    return NULL;
}

enum status revocation_start(struct revocation *revocation, struct error *err) {
    *revocation = (struct revocation){
        .mutex = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER, .is_running = true};
    if (pthread_create(&revocation->thread, NULL, revocation_run, revocation) == 0) return OK;
    revocation->is_running = false;
    return fail(err, ERR_INTERNAL, "cannot start a thread");
}

void revocation_stop(struct revocation *revocation) {
    if (!revocation->is_running) return;
    pthread_mutex_lock(&revocation->mutex);
    revocation->is_running = false;
    pthread_cond_signal(&revocation->wake);
    pthread_mutex_unlock(&revocation->mutex);
    pthread_join(revocation->thread, NULL);
}

void revocation_watch(struct revocation *revocation, struct exchange *x) {
    LOCKED(&revocation->mutex);
    LIST_INSERT_HEAD(&revocation->watched, x, watched);
}

void revocation_forget(struct revocation *revocation, struct exchange *x) {
    LOCKED(&revocation->mutex);
    LIST_REMOVE(x, watched);
}
