/* Interval arithmetic on terms: bounds on a term's value, from bounds on its leaves. They always hold, up to
 * rounding, but may be far wider than the term's true range. */
#pragma once

#include "src/expr/graph.h"

struct interval {
    double low, high; /* either may be infinite */
};

#define ANY_NUMBER ((struct interval){-(double)INFINITY, (double)INFINITY})

static inline double interval_magnitude(struct interval a) {
    return fmax(fabs(a.low), fabs(a.high));
}

static inline bool interval_is_zero(struct interval a) {
    return a.low == 0 && a.high == 0;
}

/* Bounds each leaf whose value the graph does not know. */
struct leaf_bounds {
    struct interval (*of)(const void *context, const struct instruction *leaf);
    const void *context;
};

/* Writes bounds[k] for each term k of the closure. */
void closure_bounds(const struct graph *graph, struct closure closure, struct leaf_bounds leaves,
                    struct interval *bounds);

/* The same for one root, whose bounds it gives. */
struct interval graph_bounds(struct graph *graph, term root, struct leaf_bounds leaves);
