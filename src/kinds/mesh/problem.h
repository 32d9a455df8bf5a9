/* A `mesh` job as it goes from the request to the device. */
#pragma once

#include "kernels/backend.h"
#include "src/formats/mesh.h"
#include "src/kinds/mesh/mesh.h"
#include "src/kinds/task.h"

#define WHOLE_SURFACE "boundary"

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
    uint8_t *role; /* on the host */

    struct simplices cells; /* on the device */
    struct simplices
        outer; /* the facets of the outer surface, on the host; has no corners until they are found */
    json_t *notes;
    struct array history; /* of a solve's residuals; has no data after sweeps */
};

static inline struct simplices cells_of(const struct mesh *mesh) {
    return (struct simplices){mesh->elements[mesh->dimension].count, mesh->dimension + 1,
                              mesh->elements[mesh->dimension].nodes};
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

/* On the host. */
struct element_set {
    struct simplices simplices;
    struct coefficient stiffness, mass, load;
};

/* The cells, and then each group that has flux or convection. Marks cooled nodes. */
MUST_USE enum status element_sets_read(struct problem *problem, struct element_set **sets, int *count);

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
