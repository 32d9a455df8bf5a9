/* A value for each node of a mesh, as a VTK file or a picture. */
#pragma once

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

/* Samples of triangles in a plane z = constant, with y upwards. */
struct raster {
    const struct mesh_field *field;
    int64_t width, height;
    double left, top, scale; /* the corner's coordinates, and pixels for each of their units */
};

/* With `side` pixels on the longer side. */
MUST_USE enum status raster_open(struct raster *raster, const struct mesh_field *field, int64_t side,
                                 struct error *err);
/* Fills in `rows` rows, from row `first` down. Outside the mesh is NaN. */
void raster_draw(const struct raster *raster, int64_t first, int64_t rows, double *pixels);
