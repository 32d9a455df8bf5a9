/* A value for each node of a mesh, as a VTK file or a picture. */
#pragma once

#include "src/base/arena.h"
#include "src/base/array.h"

/* Row-major: float64 points with 2 or 3 coordinates, and int32 cells with 3 or 4 nodes, all in range. */
struct mesh_field {
    struct array points, cells, values;
};

/* An unstructured grid with raw appended data, which is made as it is sent. */
struct vtu {
    struct mesh_field field;
    char head[1024];
    int64_t bytes;
};

/* `name` must need no escaping in XML. */
void vtu_open(struct vtu *vtu, struct mesh_field field, const char *name);
/* Writes some of the file from `position` on. Returns how many bytes. */
size_t vtu_fill(const struct vtu *vtu, int64_t position, char *bytes, size_t room);

/* Samples triangles in a plane z = constant, with y upwards and `side` pixels on the longer side. Outside is
 * NaN. */
MUST_USE enum status raster_make(struct arena *arena, const struct mesh_field *field, int64_t side,
                                 struct array *raster);
