/* Takes a grid's fields through time, a few milliseconds at a call, landing exactly on each of a list of
 * times. */
#pragma once

#include <float.h>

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
    double is_stabilised; /* auto is using rkc, or with a fixed step rk4 */
};

/* What the error of a field is measured against. Likewise all doubles. */
struct field_scale {
    double now, peak;
};

/* What the equations say of a field. */
struct field_traits {
    bool may_regrow; /* however rare it becomes, it may multiply again, or feed a field that does */
    double
        ceiling; /* if not 0, the same holds for its gap from this level: 1 for a frequency, or a capacity */
    bool is_fed; /* it can change where it is 0 all around */
    bool is_coupled;     /* its cells read their neighbours */
    bool stays_positive; /* it never falls below 0 */
    bool is_clipped;     /* and the steps must not leave it there either */
};

/* A moment at which a formula in time and position switches or peaks in some cell. */
struct pulse {
    double before, after; /* just */
    double width;         /* a longer step could pass over it unseen */
};

struct pulses {
    const struct pulse *list; /* in order of time */
    int64_t count;
    double length_max; /* of a step, where they are too many to list; or 0 */
};

enum march_failure { FAILURE_BLOW_UP, FAILURE_UNDERFLOW, FAILURE_GAP_LOST, FAILURE_NEGATIVE };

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
    struct field_scale *scales;        /* zero, unless it resumes */
    double steady_after;               /* no state before this time is taken as steady */
    const struct field_traits *traits; /* or NULL, for none */
    struct pulses pulses;
    /* Two more programs over the same maps, or NULL. The first gives the relative rate at which each cell of
     * a field that may regrow multiplies by itself. The second gives the state clipped, and with `has_kicks`,
     * after the noise of one step's length that the slopes leave out. */
    const struct program *growth_program, *adjustment_program;
    bool has_kicks;

    /* For the caller to read. */
    bool is_steady;
    enum march_failure failure; /* after ERR_DIVERGED, which leaves the last good state, and no message */
    int failed_field;
    double failed_at;
    struct field_measure *measures; /* of the state; its change is over the last step */
    double last_length;             /* of an adaptive step */

    struct grid_buffers buffers;
    struct grid growth, adjustment;
    double kicked_until; /* the time up to which the state has had its noise */
    bool was_rejected;   /* the last trial */
    struct underflow {
        bool has_happened;
        double size;             /* after the last step */
        double level;            /* the logarithm of the magnitude that the field should have */
        double offset;           /* its rate of change, less the largest growth in any cell */
    } * underflows;              /* for each field, of its size and then of its gap from its ceiling */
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

/* Call march_close whatever the result, and before the arenas are released. */
MUST_USE enum status march_open(struct march *march, struct arena *host, struct arena *device);
void march_close(struct march *march);

/* Never passes a stop. */
MUST_USE enum status march_advance(struct march *march);

static inline bool march_is_over(const struct march *march) {
    return march->is_steady || (int64_t)march->at.stop == march->stop_count;
}

/* Copies the state to `host`. */
MUST_USE enum status march_save(struct march *march);

/* A number that changes at each landmark of an instruction, and at no other time. A landmark is where it
 * switches, wraps, crosses 0 or peaks. `values` are those of the program's instructions. */
double landmark_phase(const struct program *program, int32_t index, const double *values);

MUST_USE enum status march_measure(struct march *march, const void *values, const void *before,
                                   struct field_measure *measures);

/* ---- Between this folder's files. */

static inline struct field_traits march_traits(const struct march *march, int field) {
    return march->traits ? march->traits[field] : (struct field_traits){0};
}

static inline double march_epsilon(const struct march *march) {
    return march->grid.is_narrow ? (double)FLT_EPSILON : DBL_EPSILON;
}

static inline void *march_extra(const struct march *march, int which) {
    return (char *)march->buffers.extras + which * grid_state_bytes(&march->grid);
}

MUST_USE enum status fixed_advance(struct march *march);
MUST_USE enum status adaptive_advance(struct march *march);
/* Where a step that aims at `end` should end instead: just before a landmark, or from there just past it. */
double landmark_approach(const struct march *march, double end);
/* Estimates the spectral radius of the Jacobian at the state. Spoils all else but the direction, and `host`.
 */
MUST_USE enum status radius_estimate(struct march *march);

/* Measures the trial step in `next`, whose error is in `spare`, and gives its largest error in units of what
 * is allowed. Notes that error's field. Spoils the extras but the direction. */
MUST_USE enum status error_judge(struct march *march, enum stepper stepper, double length, double *ratio);
/* After a step has been accepted: notes the fields' sizes, and fails if one that underflowed should be back.
 */
MUST_USE enum status scales_update(struct march *march);

/* Clips the state at `time`, and gives it the noise of a step of `length`. `draw` picks the random numbers.
 */
MUST_USE enum status march_adjust(struct march *march, double time, double length, int64_t draw);
/* The field that is clipped and has fallen furthest below 0 for its size, or -1. */
int march_most_negative(const struct march *march);
/* One stage of a step that starts at the state. */
MUST_USE enum status march_stage(struct march *march, const struct stage *stage, double length,
                                 const void *in, void *out);
/* Notes whether the step that `measures` describes was slow enough. */
void march_check_steady(struct march *march, double length);
