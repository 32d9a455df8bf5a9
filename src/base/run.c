#include "src/base/run.h"

#include <math.h>

#include "src/base/clock.h"

const char *const stage_names[STAGE_COUNT] = {"load", "setup", "solve", "store"};

bool run_is_over(const struct run *run) {
    if (!run->has_polled) ((struct run *)run)->has_polled = true;
    return run->cancelled || (run->timeout_s > 0 && clock_now() - run->started > run->timeout_s);
}

enum status run_poll(struct run *run) {
    if (!run_is_over(run)) return OK;
    if (run->cancelled) return fail(run->err, ERR_CANCELLED, "the job was cancelled");
    return fail(run->err, ERR_TIMEOUT, "the job ran for longer than its timeout_s of %g seconds",
                run->timeout_s);
}

int64_t chunk_after(int64_t count, double seconds) {
    return (int64_t)ceil((double)count * fmin(8, CHUNK_SECONDS / seconds));
}

void run_enter(struct run *run, enum run_stage stage) {
    double now = clock_now();
    run->stage_seconds[run->stage] += now - run->stage_started;
    run->stage = stage;
    run->stage_started = now;
}
