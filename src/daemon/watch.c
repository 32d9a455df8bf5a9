#include "src/daemon/device.h"

#include <string.h>

#include "src/base/clock.h"
#include "src/base/lock.h"

void watch_begin(struct scheduler *scheduler, struct watch *watch) {
    watch->scheduler = scheduler;
    pthread_cond_init(&watch->wake, NULL);
    LOCKED(&scheduler->mutex);
    LIST_INSERT_HEAD(&scheduler->watches, watch, link);
}

enum watch_result watch_await(struct watch *watch, double deadline) {
    struct scheduler *scheduler = watch->scheduler;
    LOCKED(&scheduler->mutex);
    while (!watch->has_news && !scheduler->stopping &&
           clock_wait_until(&watch->wake, &scheduler->mutex, deadline)) {
    }
    if (scheduler->stopping) return WATCH_STOPPING;
    enum watch_result result = watch->has_news ? WATCH_NEWS : WATCH_QUIET;
    watch->has_news = false;
    return result;
}

void watch_end(struct watch *watch) {
    if (!watch->scheduler) return;
    LOCKED(&watch->scheduler->mutex);
    LIST_REMOVE(watch, link);
}

/* No topic means everybody. */
void watches_tell(struct scheduler *scheduler, const char *topic, bool ended) {
    struct watch *watch;
    LIST_FOREACH (watch, &scheduler->watches, link) {
        if ((!ended && !watch->follows_progress) || (topic && strcmp(watch->topic, topic) != 0)) continue;
        watch->has_news = true;
        pthread_cond_signal(&watch->wake);
    }
}
