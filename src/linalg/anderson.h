/* Anderson mixing for x = F(x), on the host. The caller evaluates F. */
#pragma once

#include "src/base/arena.h"

enum { ANDERSON_DEPTH = 8 };

struct anderson {
    int64_t length;
    double *weights; /* of the residual's entries, for the caller to fill in */
    int64_t taken;   /* steps in the history; set it to 0 to forget them */
    /* Differences between steps, of weighted residuals and of damped iterates, and last those of the newest.
     */
    double *residuals, *iterates;
    double products[ANDERSON_DEPTH][ANDERSON_DEPTH];
};

MUST_USE enum status anderson_open(struct anderson *mixer, struct arena *host, int64_t length);

/* Replaces x by the next iterate. The residual, F(x) - x, must be finite. */
void anderson_step(struct anderson *mixer, double *x, const double *residual, double damping);
