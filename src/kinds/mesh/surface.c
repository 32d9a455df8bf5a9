/* A mesh's outer surface, and the places where it meets the mesh again. */
#include "src/kinds/mesh/problem.h"

#include <sys/param.h>

#include "src/linalg/tuples.h"

#define ALLOWING "set \"allow_touching\": true"

/* Lists the nodes of the facets at `places`. */
static enum status facets_gather(struct problem *p, const int32_t *places, int64_t count,
                                 struct simplices *facets) {
    struct simplices cells = cells_of(&p->mesh);
    int32_t *nodes;
    TRY(ALLOC(p->run->host, nodes, count * (cells.corners - 1)));
    *facets = (struct simplices){.count = count, .corners = cells.corners - 1, .nodes = nodes};
    for (int64_t i = 0; i < count; i++) {
        int left_out = places[i] % cells.corners;
        for (int k = 0; k < cells.corners; k++)
            if (k != left_out) *nodes++ = cells.nodes[places[i] - left_out + k];
    }
    return OK;
}

/* The places of the facets that belong to one cell only. */
static enum status single_facets_find(struct problem *p, int32_t **places, int64_t *count) {
    struct run *run = p->run;
    SCRATCH(device, run->device);
    SCRATCH(host, run->host);
    struct facets_outer_args args;
    struct tally crowded;
    uint32_t *keys;
    uint8_t *is_outer;
    TRY(tuples_alloc(&device, p->cells.count * p->cells.corners, p->cells.corners - 1, false, &args.facets));
    int64_t total = args.facets.count;
    RUN_MAP(run, facets_list, total, .cells = p->cells, .facets = args.facets);
    TRY(tuples_sort(run, &device, &args.facets, p->nodes, &keys, &args.starts_run));
    TRY(ALLOC(&device, args.is_outer, total));
    TRY(ALLOC(&host, is_outer, total));
    TRY(run->backend->kernels->facets_outer(run->stream, &args, total, &crowded));
    TRY(DOWNLOAD(run, is_outer, args.is_outer, total));
    p->surface.crowded_facet = tally_found(&crowded, 0);
    *count = 0;
    TRY(ALLOC(run->host, *places, (int64_t)crowded.sum[0]));
    for (const uint8_t *at = is_outer; (at = memchr(at, 1, (size_t)(is_outer + total - at))); at++)
        (*places)[(*count)++] = (int32_t)(at - is_outer);
    return OK;
}

enum status surface_find(struct problem *p) {
    struct surface *surface = &p->surface;
    if (surface->outer.corners) return OK;
    int64_t count;
    TRY(single_facets_find(p, &surface->places, &count));
    TRY(facets_gather(p, surface->places, count, &surface->outer));
    if (!p->master) return OK;

    SCRATCH(scratch, p->run->host);
    bool *is_periodic;
    int32_t *periodic;
    int64_t periodic_count = 0, outer_count = 0;
    TRY(ALLOC(&scratch, is_periodic, count));
    TRY(ALLOC(&scratch, periodic, count));
    TRY(periodic_facets_mark(p, surface->outer, is_periodic));
    for (int64_t i = 0; i < count; i++) {
        if (is_periodic[i])
            periodic[periodic_count++] = surface->places[i];
        else
            surface->places[outer_count++] = surface->places[i];
    }
    TRY(facets_gather(p, periodic, periodic_count, &surface->periodic));
    return facets_gather(p, surface->places, outer_count, &surface->outer);
}

/* Gives an outer facet that lies against a cell or inside one, or -1. */
static enum status contact_find(struct problem *p, int64_t *facet) {
    struct run *run = p->run;
    int64_t count = p->surface.outer.count;
    struct contact_args args = {.cells = p->cells, .points = p->points, .facets = p->surface.places};
    struct tally found;
    *facet = -1;
    TRY(run->backend->kernels->cells_measure(run->stream, &args, p->cells.count, &found));
    if (count == 0 || found.max[0] == 0) return OK;
    int highest = level_above(found.max[0]);
    args.lowest_level = MAX(level_above(1 / found.max[1]), highest + 1 - PROBE_LEVELS_MAX);
    args.lowest_level = MIN(args.lowest_level, highest);
    args.levels = highest + 1 - args.lowest_level;

    SCRATCH(scratch, run->device);
    struct tuples pairs;
    TRY(tuples_alloc(&scratch, count * args.levels, 2, false, &pairs));
    TRY(UPLOAD_NEW(run, &scratch, args.facets, count));
    TRY(ALLOC(&scratch, args.probes, count));
    args.bucket = pairs.member[0];
    args.listed = pairs.member[1];
    /* Most buckets are empty, so that most cells look at no probe. */
    args.buckets.rows = MIN(MAX(2 * pairs.count, p->cells.count / 4), INT32_MAX);
    run->backend->kernels->probes_place(run->stream, &args, count);
    TRY(pairs_to_csr(run, &scratch, &pairs, args.buckets.rows, &args.buckets));
    TRY(run->backend->kernels->probes_find(run->stream, &args, p->cells.count, &found));
    *facet = tally_found(&found, 0);
    return OK;
}

static struct vector3 centre_of(const struct problem *p, struct simplices simplices, int64_t i) {
    struct vector3 centre = {0};
    for (int k = 0; k < simplices.corners; k++)
        centre =
            plus_scaled(centre, 1.0 / simplices.corners, corner_of(simplices, points_of(&p->mesh), i, k));
    return centre;
}

enum status surface_check(struct problem *p) {
    if (!p->cells.count || p->params->allow_touching) return OK;
    TRY(surface_find(p));
    /* Surfaces in 3D may branch. */
    if (p->surface.crowded_facet >= 0 && p->mesh.dimension == p->mesh.axes) {
        int64_t cell = p->surface.crowded_facet / p->cells.corners;
        struct vector3 at = centre_of(p, cells_of(&p->mesh), cell);
        return fail_field(
            p->run->err, "mesh",
            "cell %lld, counting from 0, at (%g, %g, %g), shares a side with two or more others, "
            "so cells there overlap or are listed twice; remove the extra ones, or " ALLOWING,
            (long long)cell, at.x, at.y, at.z);
    }
    int64_t facet;
    TRY(contact_find(p, &facet));
    if (facet < 0) return OK;
    struct simplices outer = p->surface.outer;
    struct vector3 at = centre_of(p, outer, facet);
    return fail_field(
        p->run->err, "mesh",
        "has parts that touch or overlap at (%g, %g, %g), beside node %lld, without sharing nodes, "
        "so nothing would pass between them; %s. If they are meant to be insulated, as a crack's "
        "faces are, " ALLOWING,
        at.x, at.y, at.z, node_name(p, outer.nodes[facet * outer.corners]),
        p->mesh.numbers ? "join them with Coherence or BooleanFragments in Gmsh, and mesh again"
                        : "merge the duplicate nodes, or mesh the parts as one");
}
