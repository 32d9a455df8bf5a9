/* Takes a grid's fields through time, a few milliseconds at a call, landing exactly on each of a list of
 * times. */
#pragma once

#include "kernels/backend.h"
#include "src/base/run.h"
#include "src/stepping/methods.h"

/* How far a march has come. It is all doubles, since a checkpoint stores it as an array. */
struct march_position {
    double t, steps, rejected, evaluations;
    double stop;          /* the next one's place in the list */
    double origin, taken; /* a fixed step's last stop, and the steps since */
    double dt;            /* the length to try next */
    double last_dt;       /* of the last step, or what it would have been without a stop */
    double last_ratio;    /* of its error to the tolerance */
    double is_stabilised; /* auto is using rkc */
};

/* What the error of a field is measured against. Likewise all doubles. */
struct field_scale {
    double now, peak;
};

struct march {
    /* Set by the caller. */
    struct run *run;
    struct grid grid;
    const double *stops;
    int64_t stop_count;
    enum stepper stepper;
    double tolerance;        /* 0 for a fixed step */
    double dt;               /* the fixed step, or the longest; 0 for no limit */
    double steady_tolerance; /* or 0 */
    double span;
    double rate, rate_floor; /* the fastest decay at the start, roughly; and a bound below it at all times */
    void *host;              /* a state: the first, and from then on what march_save leaves */
    struct march_position at;
    struct field_scale *scales; /* zero, unless it resumes */

    /* For the caller to read. */
    bool is_steady;
    int failed_field; /* after ERR_DIVERGED, which leaves the last good state, and no message */
    double failed_at;
    struct field_measure *measures; /* of the state */

    struct grid_buffers buffers;
    struct march_position saved; /* of `host` */
    struct stage stages[STAGES_MAX + 1];
    int64_t chunk;
    int forced_steps, spoilt_trials; /* in a row */
    struct field_measure *trial;
    double *uniforms; /* the slopes' at both ends of a step */
    struct instruction_use {
        bool vanishes, matters;
    } * uses;
    struct stiffness {
        double radius, direction_size; /* the size is 0 until there is a direction */
        double measured_at, next_change, patience;
    } stiffness;
};

/* Sets what the grid needs to know of the method, and gives how many states the march allocates. */
int march_plan(struct march *march);

/* Call march_close whatever the result. */
MUST_USE enum status march_open(struct march *march);
void march_close(struct march *march);

/* Never passes a stop. */
MUST_USE enum status march_advance(struct march *march);

static inline bool march_is_over(const struct march *march) {
    return march->is_steady || (int64_t)march->at.stop == march->stop_count;
}

/* Copies the state to `host`. */
MUST_USE enum status march_save(struct march *march);

/* ---- Between this folder's files. */

MUST_USE enum status fixed_advance(struct march *march);
MUST_USE enum status adaptive_advance(struct march *march);
/* Where a step that aims at `end` should end instead: just before a landmark, or from there just past it. */
double landmark_approach(const struct march *march, double end);
/* Estimates the spectral radius of the Jacobian at the state. Spoils all else but the direction, and `host`.
 */
MUST_USE enum status radius_estimate(struct march *march);

MUST_USE enum status march_measure(struct march *march, const void *values, const void *before,
                                   const void *error, struct field_measure *measures);
/* One stage of a step that starts at the state. */
MUST_USE enum status march_stage(struct march *march, const struct stage *stage, double length,
                                 const void *in, void *out);
/* Notes whether the step that `measures` describes was slow enough. */
void march_check_steady(struct march *march, double length);
