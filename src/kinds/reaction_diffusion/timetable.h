/* When a run stops and how it steps, from the request alone. */
#pragma once

#include "src/kinds/reaction_diffusion/model.h"
#include "src/stepping/steppers.h"

struct timetable {
    double *stops; /* rising: the snapshots' times, then t_end unless it is the last of them */
    int64_t stop_count, snapshot_count;
    bool is_adaptive;
    enum stepper stepper;
    bool *is_pictured; /* for each group: whether snapshots hold it */
};

MUST_USE enum status timetable_read(struct model *model, const struct grid_params *params,
                                    struct timetable *timetable);
