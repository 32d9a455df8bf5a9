/* A run of the `reaction_diffusion` kind, for its own runner and for those of presets. */
#pragma once

#include "src/kinds/reaction_diffusion/landscape.h"
#include "src/kinds/reaction_diffusion/timetable.h"
#include "src/kinds/task.h"
#include "src/stepping/march.h"

/* Starts zeroed. */
struct simulation {
    struct task *task;
    const struct grid_params *params;
    /* For a preset: adds outputs, and members of `result` if there is one, from march.host. */
    enum status (*embellish)(struct simulation *simulation, json_t *result);

    struct model model;
    struct timetable timetable;
    struct landscape landscape;
    struct program program, growth_program, adjustment_program;
    struct hoisted hoisted;
    struct march march;
    struct arena device; /* the march's */
    int64_t snapshots;   /* taken so far */
    double *notes;       /* what a checkpoint holds besides the fields */
};

MUST_USE enum status simulation_plan(struct simulation *simulation, struct task *task,
                                     const struct grid_params *params, double *device_bytes);
MUST_USE enum status simulation_run(struct task *task, const void *params, void *simulation);

/* The values of a group of fields in march.host. */
struct array simulation_fields(const struct simulation *simulation, const struct symbol *group);

/* ---- In stability.c. */

/* Finds how fast the state in march.host decays. Fails as ERR_DIVERGED if a fixed step is unstable there,
 * unless the request named no stepper and rk4 may serve. */
MUST_USE enum status stability_check(struct simulation *simulation, struct decay *decay, bool *needs_rk4);

/* ---- In steady.c. */

/* Withdraws march.is_steady if the state would not last, and puts off the next test. */
MUST_USE enum status steady_confirm(struct simulation *simulation);
/* The states that it allocates on the device. */
enum { STEADY_TEST_STATES = 3 + EXTRAS_MAX };

/* ---- In time_mean.c. */

MUST_USE enum status time_means_fill(struct simulation *simulation);

/* ---- In record.c. */

/* Refuses snapshots that the disk has no room for. */
MUST_USE enum status record_plan(struct simulation *simulation);
MUST_USE enum status record_snapshot(struct simulation *simulation);
/* Sets the outputs from the present state, with a result, or else with what it takes to resume. */
MUST_USE enum status record_outputs(struct simulation *simulation, bool is_final);
/* Takes up the last checkpoint, if there is one. */
MUST_USE enum status record_resume(struct simulation *simulation, bool *resumed);
