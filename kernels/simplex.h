/* Simplices: points, lines, triangles or tetrahedra, and their shapes. */
#pragma once

#include "kernels/body.h"

struct simplices {
    int64_t count;
    int corners;
    const int32_t *nodes;
};

struct points {
    const double *coordinates; /* node by node */
    int axes;
};

struct vector3 {
    double x, y, z;
};

BODY struct vector3 cross(struct vector3 a, struct vector3 b) {
    struct vector3 c = {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
    return c;
}

BODY double dot(struct vector3 a, struct vector3 b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

/* a + factor × b */
BODY struct vector3 plus_scaled(struct vector3 a, double factor, struct vector3 b) {
    struct vector3 c = {a.x + factor * b.x, a.y + factor * b.y, a.z + factor * b.z};
    return c;
}

BODY struct vector3 point_of(struct points points, int32_t node) {
    const double *at = points.coordinates + (int64_t)node * points.axes;
    struct vector3 point = {at[0], at[1], points.axes > 2 ? at[2] : 0};
    return point;
}

/* A corner that the simplex does not have gives its first one. */
BODY struct vector3 corner_of(struct simplices simplices, struct points points, int64_t i, int corner) {
    return point_of(points,
                    simplices.nodes[i * simplices.corners + (corner < simplices.corners ? corner : 0)]);
}

struct simplex_shape {
    struct vector3 origin;  /* the first corner */
    struct vector3 u, v, w; /* the edges from there; a triangle's third is its unit normal */
    double box;             /* the size of the box that they span; negative for a left-handed tetrahedron */
    double size;            /* the length, area or volume */
    /* Of each corner's barycentric coordinate, times `box`. A triangle is a prism's base, so its gradients
     * have a tetrahedron's form, and the last is that of the distance from its plane. */
    struct vector3 gradient[4];
};

BODY struct simplex_shape simplex_shape_of(struct simplices simplices, struct points points, int64_t i) {
    int corners = simplices.corners;
    struct vector3 origin = corner_of(simplices, points, i, 0);
    struct vector3 u = plus_scaled(corner_of(simplices, points, i, 1), -1, origin);
    struct vector3 v = plus_scaled(corner_of(simplices, points, i, 2), -1, origin);
    struct vector3 w = plus_scaled(corner_of(simplices, points, i, 3), -1, origin);
    struct vector3 normal = cross(u, v);
    double box = corners == 2 ? sqrt(dot(u, u)) : corners == 3 ? sqrt(dot(normal, normal)) : dot(normal, w);
    if (corners == 3) w = plus_scaled(w, 1 / box, normal);
    double size = fabs(box) / (corners == 4 ? 6 : corners - 1);
    struct simplex_shape shape = {origin, u, v, w, box, size, {{0, 0, 0}, cross(v, w), cross(w, u), normal}};
    UNROLL
    for (int a = 1; a < 4; a++)
        if (a < corners) shape.gradient[0] = plus_scaled(shape.gradient[0], -1, shape.gradient[a]);
    return shape;
}

/* Whether its box is no more than `share` of what the same edges would span at right angles. */
BODY bool shape_is_flat(const struct simplex_shape *s, double share) {
    return !(fabs(s->box) > share * sqrt(dot(s->u, s->u)) * sqrt(dot(s->v, s->v)) * sqrt(dot(s->w, s->w)));
}
