/* A mesh of first-order simplices, with Gmsh's physical groups. */
#pragma once

#include "src/base/run.h"
#include "src/base/text.h"

enum { DIMENSIONS = 4, GROUP_NAME_MAX = 256 };

/* Those of one dimension d, with d + 1 nodes each. */
struct elements {
    int64_t count, member_count;
    const int32_t *nodes;
    struct membership {
        int32_t element, tag;
    } * members; /* an element may be in several groups, in one twice, or in none */
};

struct mesh {
    int64_t nodes;
    int axes, dimension; /* the points have 2 or 3 coordinates; the cells are the elements of the highest
                            dimension */
    const double *points;
    const int64_t *numbers; /* the file's own for each node, if it has any */
    struct elements elements[DIMENSIONS];
    int64_t name_count;
    struct group_name {
        int dimension, tag;
        char text[GROUP_NAME_MAX];
    } * names;
    int64_t tie_count;
    struct tie {
        int32_t node, master;
    } * ties; /* periodic nodes; one on an axis of rotation is its own master */
};

/* Finds, for each simplex, the first that has the same nodes in any order. That may be itself. */
MUST_USE enum status simplices_match(struct run *run, const int32_t *nodes, int64_t count, int corners,
                                     int32_t *first_alike);

bool gmsh_recognise(struct span text);
/* Formats 2.2 and 4.1, as text or binary. Nodes keep the file's order. Nothing points into `file`. */
MUST_USE enum status gmsh_read(struct run *run, struct arena *arena, struct span file, struct mesh *mesh);
