/* Each explicit method as a list of stages (kernels/grid/stage.h). */
#pragma once

#include "kernels/grid/stage.h"
#include "src/stepping/steppers.h"

/* The extras. Those after DIRECTION hold slopes of rk45. */
enum { EXTRA_RUNNING, EXTRA_FIRST_SLOPE, EXTRA_DIRECTION, STAGES_MAX = 250 };

struct scheme {
    int stages;            /* 0 if it varies */
    int extras;            /* for a fixed step */
    int error_order;       /* the power of the step in its error estimate */
    double error_constant; /* the estimate is about this × (step × rate)^error_order, for growth or decay */
    double boundary;       /* it is stable while step × decay rate is below this */
};
extern const struct scheme schemes[];

/* The fewest stages with which rkc is stable for this step × decay rate, and the reverse. */
int rkc_stages_for(double reach);
double rkc_reach_of(int stages);

/* Fills in `count` stages. */
void method_stages(enum stepper stepper, int count, double length, struct stage *stages);

/* Adds one more stage, which takes the step's result and gives its error. */
void method_add_estimate(enum stepper stepper, int count, double length, struct stage *stages);
