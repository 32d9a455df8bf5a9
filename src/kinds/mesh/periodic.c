/* Nodes that a Gmsh file's $Periodic section ties together. Each set of them has one unknown, its master's.
 */
#include "src/kinds/mesh/problem.h"

enum status periodic_read(struct problem *p) {
    const struct mesh *mesh = &p->mesh;
    if (!p->params->periodic || !mesh->tie_count) return OK;
    TRY(ALLOC(p->run->host, p->master, p->nodes));
    for (int32_t i = 0; i < p->nodes; i++) p->master[i] = i;
    /* A master may have a master itself, as at the corners of a box. */
    for (const struct tie *tie = mesh->ties; tie < mesh->ties + mesh->tie_count; tie++) {
        int32_t root = root_of(p->master, tie->master);
        p->master[root_of(p->master, tie->node)] = root;
    }
    int64_t tied = 0;
    for (int32_t i = 0; i < p->nodes; i++) {
        p->master[i] = root_of(p->master, i);
        tied += p->master[i] != i;
    }
    json_array_append_new(p->notes, json_sprintf("the file's $Periodic section ties %lld nodes to others; "
                                                 "\"periodic\": false leaves them apart",
                                                 (long long)tied));
    /* Now, since fixed values may undo ties. */
    return surface_find(p);
}

/* Writes the masters of a facet's nodes. Gives whether all are tied, each to a different one. The sides of a
 * mesh that is one or two cells thick would otherwise pass for images of each other. */
static bool facet_map(const struct problem *p, const bool *is_tied, const int32_t *nodes, int32_t *masters) {
    bool may_be_periodic = true;
    for (int k = 0; k < p->mesh.dimension; k++) {
        masters[k] = p->master[nodes[k]];
        may_be_periodic &= is_tied[nodes[k]];
        for (int earlier = 0; earlier < k; earlier++) may_be_periodic &= masters[earlier] != masters[k];
    }
    return may_be_periodic;
}

enum status periodic_facets_mark(struct problem *p, struct simplices facets, bool *is_periodic) {
    SCRATCH(scratch, p->run->host);
    bool *is_tied;
    int32_t *masters, *places, *first_alike;
    TRY(ALLOC(&scratch, is_tied, p->nodes));
    TRY(ALLOC(&scratch, masters, facets.count * facets.corners));
    TRY(ALLOC(&scratch, places, facets.count));
    TRY(ALLOC(&scratch, first_alike, facets.count));
    memset(is_tied, false, (size_t)p->nodes);
    memset(is_periodic, false, (size_t)facets.count);
    for (const struct tie *tie = p->mesh.ties; tie < p->mesh.ties + p->mesh.tie_count; tie++)
        is_tied[tie->node] = is_tied[tie->master] = true;
    int64_t count = 0;
    for (int64_t i = 0; i < facets.count; i++)
        if (facet_map(p, is_tied, facets.nodes + i * facets.corners, masters + count * facets.corners))
            places[count++] = (int32_t)i;
    TRY(simplices_match(p->run, masters, count, facets.corners, first_alike));
    for (int64_t i = 0; i < count; i++)
        if (first_alike[i] != i) is_periodic[places[i]] = is_periodic[places[first_alike[i]]] = true;
    return OK;
}

enum status periodic_facets_refuse(struct problem *p, struct simplices facets, const char *path) {
    if (!p->master) return OK;
    struct simplices periodic = p->surface.periodic;
    int64_t count = periodic.count + facets.count;
    size_t facet_bytes = sizeof *facets.nodes * (size_t)facets.corners;
    SCRATCH(scratch, p->run->host);
    int32_t *both, *first_alike;
    TRY(ALLOC(&scratch, both, count * facets.corners));
    TRY(ALLOC(&scratch, first_alike, count));
    memcpy(both, periodic.nodes, facet_bytes * (size_t)periodic.count);
    memcpy(both + periodic.count * facets.corners, facets.nodes, facet_bytes * (size_t)facets.count);
    TRY(simplices_match(p->run, both, count, facets.corners, first_alike));
    for (int64_t i = periodic.count; i < count; i++)
        if (first_alike[i] < periodic.count)
            return fail_field(
                p->run->err, path,
                "is periodic at node %lld, so nothing leaves the mesh there; name only the other "
                "sides, or set \"periodic\": false to ignore the file's $Periodic section",
                node_name(p, both[i * facets.corners]));
    return OK;
}

void periodic_fixed_share(struct problem *p) {
    if (!p->master) return;
    double largest = 0;
    for (int64_t i = 0; i < p->nodes; i++) {
        if (p->role[i] != ROLE_FIXED) continue;
        largest = larger(largest, fabs(p->values[i]));
        if (p->role[p->master[i]] != ROLE_FIXED) p->values[p->master[i]] = p->values[i];
        p->role[p->master[i]] = ROLE_FIXED;
    }
    /* Text such as sin(2*pi*x) is periodic only to rounding. */
    double rounding = 1e-12 * largest;
    for (int32_t i = 0; i < p->nodes; i++) {
        if (p->role[i] == ROLE_FIXED && fabs(p->values[i] - p->values[p->master[i]]) > rounding)
            p->master[i] = i;
        p->role[i] = p->role[p->master[i]];
    }
    periodic_values_copy(p);
}

void periodic_values_copy(struct problem *p) {
    for (int64_t i = 0; p->master && i < p->nodes; i++) p->values[i] = p->values[p->master[i]];
}
