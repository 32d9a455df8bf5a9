/* A `mesh` job as it goes from the request to the device. */
#pragma once

#include "kernels/backend.h"
#include "src/formats/mesh.h"
#include "src/kinds/mesh/mesh.h"
#include "src/kinds/task.h"

#define WHOLE_SURFACE "boundary"

/* The facets that belong to one cell only, on the host. */
struct surface {
    struct simplices outer;    /* has no corners until they are found */
    int32_t *places;           /* of each: its cell × the corners, plus the corner that it lacks */
    struct simplices periodic; /* those that have a periodic image, and so are not outer */
    int64_t crowded_facet;     /* the place of one that three cells have, or -1 */
};

/* The parts of a finite-element mesh that nothing holds at a level. On the host. */
struct floating {
    int64_t count;
    struct floating_part *parts;
    int32_t *part_of; /* each node, or -1 */
    double *volumes;  /* each node's share of its cells */
};

/* On the host. */
struct element_set {
    struct simplices simplices;
    struct coefficient stiffness, mass, load;
};

struct problem {
    struct task *task;
    struct run *run;
    const struct mesh_params *params;
    int64_t nodes;
    struct mesh mesh; /* has no nodes if the request lists neighbours */
    struct csr lists; /* those, on the host, from 0 */
    double *values;   /* on the host: the start, and at the end the answer */
    /* A solve is for u less this, so that an offset, as in kelvin, does not use up the tolerance. It is NaN
     * until the fixed or ambient values have set it. */
    double level;
    uint8_t *role;   /* on the host */
    int32_t *master; /* on the host: the node whose unknown each node shares; NULL unless it is periodic */
    bool is_fem;

    struct simplices cells; /* on the device */
    struct points points;   /* on the device */
    struct surface surface;
    struct element_set *sets; /* the cells, and then each group that has flux or convection */
    int set_count;
    struct floating floating;
    json_t *notes;
    struct array history; /* of a solve's residuals; has no data after sweeps */
};

static inline struct simplices cells_of(const struct mesh *mesh) {
    return (struct simplices){mesh->elements[mesh->dimension].count, mesh->dimension + 1,
                              mesh->elements[mesh->dimension].nodes};
}

static inline struct points points_of(const struct mesh *mesh) {
    return (struct points){.coordinates = mesh->points, .axes = mesh->axes};
}

/* What a node is called in messages. */
static inline long long node_name(const struct problem *p, int64_t node) {
    return p->mesh.numbers ? p->mesh.numbers[node] : node + p->params->index_base;
}

/* ---- lists.c. `nodes` is how many there must be, or -1. */
MUST_USE enum status lists_read(struct problem *problem, int64_t nodes);

/* ---- geometry.c */

MUST_USE enum status geometry_read(struct problem *problem);

/* Elements of one dimension, on the host. */
struct group {
    struct simplices simplices;
    const int32_t *places; /* among the mesh's elements of that dimension; NULL for the outer surface */
};

/* By name or by tag, among those of `dimension`; or with -1, of any, facets first. */
MUST_USE enum status group_find(struct problem *problem, const char *key, const char *path, int dimension,
                                struct group *group);

/* A number, or text evaluated at the centre of each simplex. Every one must be finite, and at least `least`.
 */
MUST_USE enum status amount_evaluate(struct problem *problem, const json_t *amount, const char *path,
                                     struct simplices where, double least, double *values);
MUST_USE enum status amounts_bound(struct problem *problem, const char *path, const double *values,
                                   int64_t count, double least);

/* The points and cells, which pictures and .vtu files need. */
MUST_USE enum status geometry_output(struct problem *problem);

/* ---- conditions.c */

/* Fills in `values` and `role`. */
MUST_USE enum status start_read(struct problem *problem, const struct array *values);

/* Fills in `sets`, and marks cooled nodes. */
MUST_USE enum status element_sets_read(struct problem *problem);

/* ---- surface.c */

/* Fills in `surface`, once. */
MUST_USE enum status surface_find(struct problem *problem);

/* Refuses a mesh that touches or overlaps itself without sharing nodes. */
MUST_USE enum status surface_check(struct problem *problem);

/* ---- periodic.c */

/* Fills in `master`, and with it `surface`. */
MUST_USE enum status periodic_read(struct problem *problem);

/* Marks the facets that are periodic images of others among them. */
MUST_USE enum status periodic_facets_mark(struct problem *problem, struct simplices facets,
                                          bool *is_periodic);

/* Refuses the field at `path` if any of its facets is periodic. */
MUST_USE enum status periodic_facets_refuse(struct problem *problem, struct simplices facets,
                                            const char *path);

/* A fixed node fixes its images. Those that are fixed at another value keep it, and become their own masters.
 */
void periodic_fixed_share(struct problem *problem);

/* Gives each node its master's value. */
void periodic_values_copy(struct problem *problem);

/* ---- floating.c */

/* Fixes one node of each part that nothing holds, or refuses the part. `roots` is on the device, and has
 * 1 + the first node of each node's part, or 0 where that is held. */
MUST_USE enum status floating_parts_pin(struct problem *problem, const int32_t *roots);

/* Spreads each part's imbalance over it, in the right-hand side on the host. */
void floating_loads_balance(const struct problem *problem, double *b, double *largest);

/* Frees the pinned nodes, and shifts the solution so that each part's values have a mean of zero. */
void floating_parts_centre(struct problem *problem, double *x);

/* ---- system.c. All is on the device. */

/* The neighbours, from the lists or from the cells' edges. */
MUST_USE enum status graph_load(struct problem *problem, struct arena *arena, struct csr *graph);

/* A x = b for the free nodes. Fixed ones have x = 0. */
struct system {
    struct csr a;
    double *b, largest_b;
};

/* With `must_hold`, a part that nothing holds is settled or refused. May fix more nodes. */
MUST_USE enum status system_build(struct problem *problem, bool must_hold, struct system *system);

/* Takes the values of the nodes that are not fixed. */
void free_values_take(struct problem *problem, const double *x);

/* ---- sweeps.c. Leaves the values reached in `values`, and sets the task's result. */
MUST_USE enum status sweeps_run(struct problem *problem);
