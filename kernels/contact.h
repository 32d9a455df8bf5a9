/* Finds where a mesh touches or overlaps itself without sharing nodes. A probe is put just outside the centre
 * of each outer facet, and no cell may hold one.
 *
 * The probes are hashed into grids whose spacings are powers of two. A cell looks in the grid that is just
 * coarser than itself, so in at most eight buckets, however the mesh is graded. */
#pragma once

#include "kernels/matrix.h"
#include "kernels/simplex.h"
#include "src/base/mix.h"

/* A crowded bucket, as a fan of long cells has, is sampled, so that the work stays linear. */
enum { BUCKET_SAMPLES = 256, PROBE_LEVELS_MAX = 24 };

/* How far out a probe is, as a share of its cell's height. */
#define PROBE_DISTANCE 1e-4

struct contact_args {
    struct simplices cells;
    struct points points;
    const int32_t *facets; /* facet f is cell f / corners without its corner f % corners */
    struct vector3 *probes;
    int lowest_level, levels;  /* a level's spacing is 2^level */
    uint32_t *bucket, *listed; /* each probe once for each level */
    struct csr buckets;        /* their columns are probes */
};

/* Surfaces in 3D may meet at an angle, where a probe beyond the edge would miss. Theirs stay on the edge,
 * and cells reach further instead. */
BODY bool contact_is_on_surface(const struct contact_args *k) {
    return k->cells.corners == k->points.axes;
}

/* How far a cell reaches beyond itself, in its barycentric coordinates. */
BODY double contact_reach(const struct contact_args *k) {
    return contact_is_on_surface(k) ? 1e-6 : 1e-9;
}

struct cell_bounds {
    struct vector3 low, high;
    double extent; /* the longest side; 0 where its cube would leave float64 */
};

BODY struct cell_bounds cell_bounds_of(const struct contact_args *k, int64_t cell) {
    struct vector3 low = corner_of(k->cells, k->points, cell, 0), high = low;
    UNROLL
    for (int a = 1; a < 4; a++) {
        struct vector3 corner = corner_of(k->cells, k->points, cell, a);
        low.x = -larger(-low.x, -corner.x);
        low.y = -larger(-low.y, -corner.y);
        low.z = -larger(-low.z, -corner.z);
        high.x = larger(high.x, corner.x);
        high.y = larger(high.y, corner.y);
        high.z = larger(high.z, corner.z);
    }
    double extent = larger(high.x - low.x, larger(high.y - low.y, high.z - low.z));
    double margin = contact_reach(k) * extent;
    struct vector3 widening = {margin, margin, k->points.axes > 2 ? margin : 0};
    struct cell_bounds bounds = {plus_scaled(low, -1, widening), plus_scaled(high, 1, widening),
                                 extent > 1e-90 && extent < 1e90 ? extent + 2 * margin : 0};
    return bounds;
}

/* A sliver's neighbours would reach its probes, and its own coordinates are mostly rounding. */
BODY bool cell_is_sliver(const struct contact_args *k, const struct simplex_shape *shape, double extent) {
    double cube = extent * extent * (k->cells.corners == 4 ? extent : 1);
    return !(extent > 0 && fabs(shape->box) > 100 * contact_reach(k) * cube);
}

SHARED int level_above(double extent) {
    return ilogb(extent) + 1;
}

/* The place of a coordinate in the grid with that spacing. Place 0 is twice as wide, and NaN has one too. */
BODY int64_t grid_place(double coordinate, double inverse_spacing) {
    double place = coordinate * inverse_spacing;
    return fabs(place) < 1e18 ? (int64_t)place : 0;
}

BODY uint32_t bucket_of(const struct contact_args *k, int level, int64_t x, int64_t y, int64_t z) {
    uint64_t hash =
        random_mix((uint64_t)x + ((uint64_t)y << 21) + ((uint64_t)z << 42) + ((uint64_t)level << 58));
    return (uint32_t)((hash >> 32) * (uint64_t)k->buckets.rows >> 32);
}

/* The tally's maxima are the largest extent, and the inverse of the smallest. */
#define cells_measure_args contact_args
BODY void cells_measure_at(const struct contact_args *k, int64_t cell, struct tally *t) {
    double extent = cell_bounds_of(k, cell).extent;
    tally_max(t, 0, extent);
    tally_max(t, 1, extent > 0 ? 1 / extent : 0);
}

#define probes_place_args contact_args
BODY void probes_place_at(const struct contact_args *k, int64_t i) {
    int corners = k->cells.corners, left_out = k->facets[i] % corners;
    int64_t cell = k->facets[i] / corners;
    struct simplex_shape shape = simplex_shape_of(k->cells, k->points, cell);
    double distance = contact_is_on_surface(k) ? 0 : PROBE_DISTANCE;
    struct vector3 probe = shape.origin;
    probe = plus_scaled(probe, left_out == 1 ? -distance : (1 + distance) / (corners - 1), shape.u);
    probe = plus_scaled(probe, left_out == 2 ? -distance : (1 + distance) / (corners - 1), shape.v);
    if (corners == 4) probe = plus_scaled(probe, left_out == 3 ? -distance : (1 + distance) / 3, shape.w);
    if (cell_is_sliver(k, &shape, cell_bounds_of(k, cell).extent)) probe.x = (double)NAN;
    k->probes[i] = probe;
    for (int step = 0; step < k->levels; step++) {
        int level = k->lowest_level + step;
        double inverse = ldexp(1.0, -level);
        k->bucket[i * k->levels + step] =
            bucket_of(k, level, grid_place(probe.x, inverse), grid_place(probe.y, inverse),
                      grid_place(probe.z, inverse));
        k->listed[i * k->levels + step] = (uint32_t)i;
    }
}

BODY bool cell_holds(const struct contact_args *k, int64_t cell, const struct cell_bounds *bounds,
                     struct vector3 probe) {
    if (!(probe.x >= bounds->low.x && probe.x <= bounds->high.x && probe.y >= bounds->low.y &&
          probe.y <= bounds->high.y && probe.z >= bounds->low.z && probe.z <= bounds->high.z))
        return false;
    struct simplex_shape shape = simplex_shape_of(k->cells, k->points, cell);
    struct vector3 offset = plus_scaled(probe, -1, shape.origin);
    bool holds = !cell_is_sliver(k, &shape, bounds->extent);
    UNROLL
    for (int a = 0; a < 4; a++) {
        double coordinate = (a == 0) + dot(shape.gradient[a], offset) / shape.box;
        holds &= a < k->cells.corners ? coordinate >= -contact_reach(k)
                                      : fabs(coordinate) <= contact_reach(k) * bounds->extent;
    }
    return holds;
}

/* The tally's first maximum finds a probe that is in another cell than its own. */
#define probes_find_args contact_args
BODY void probes_find_at(const struct contact_args *k, int64_t cell, struct tally *t) {
    struct cell_bounds bounds = cell_bounds_of(k, cell);
    if (bounds.extent == 0) return;
    int level = level_above(bounds.extent);
    if (level < k->lowest_level) level = k->lowest_level;
    double inverse = ldexp(1.0, -level);
    int64_t x = grid_place(bounds.low.x, inverse), y = grid_place(bounds.low.y, inverse),
            z = grid_place(bounds.low.z, inverse);
    int spans = (grid_place(bounds.high.x, inverse) > x) + 2 * (grid_place(bounds.high.y, inverse) > y) +
                4 * (grid_place(bounds.high.z, inverse) > z);
    for (int step = 0; step <= spans; step++) {
        if (step & ~spans) continue;
        uint32_t bucket = bucket_of(k, level, x + step % 2, y + step / 2 % 2, z + step / 4);
        int64_t first = k->buckets.row_start[bucket], end = k->buckets.row_start[bucket + 1];
        for (int64_t e = first; e < end; e += 1 + (end - first) / BUCKET_SAMPLES) {
            int32_t probe = k->buckets.column[e];
            if (cell_holds(k, cell, &bounds, k->probes[probe]) && k->facets[probe] / k->cells.corners != cell)
                tally_first(t, 0, probe);
        }
    }
}

#define CONTACT_KERNELS(MAP, FOLD)                                                                           \
    FOLD(cells_measure)                                                                                      \
    MAP(probes_place)                                                                                        \
    FOLD(probes_find)
