/* Parts of a finite-element mesh with no fixed value and no convection. Such a part has a steady state only
 * if its sources and fluxes add up to zero, and then any constant may be added to it. One node is pinned for
 * the solve, and the answer is shifted to a mean of zero. */
#include "src/kinds/mesh/problem.h"

#include "src/base/parallel.h"

enum { GRAIN = 1 << 14 };

/* Bounds on the share of a load that its discretisation may be off by. */
#define LOAD_ERROR_MIN 1e-5
#define LOAD_ERROR_MAX 0.02

struct floating_part {
    int32_t pinned;
    double start;              /* that node's starting value */
    double volume, gain, loss; /* the last two are what its loads bring and take */
    double allowed;            /* the imbalance that discretisation explains */
    double mean;
};

struct sizing {
    struct simplices simplices;
    struct points points;
    double *sizes;
};

static void sizes_find(void *context, int64_t begin, int64_t end) {
    const struct sizing *s = context;
    for (int64_t i = begin; i < end; i++) s->sizes[i] = simplex_shape_of(s->simplices, s->points, i).size;
}

/* Whether the facets have one load and lie in one line or plane, so that their total is exact. */
static bool load_is_exact(const struct problem *p, const struct element_set *set) {
    struct simplices facets = set->simplices;
    if (facets.corners > p->mesh.dimension) return false;
    struct simplex_shape first = simplex_shape_of(facets, points_of(&p->mesh), 0);
    for (int64_t k = 0; k < facets.count * facets.corners; k++) {
        struct vector3 offset = plus_scaled(point_of(points_of(&p->mesh), facets.nodes[k]), -1, first.origin);
        struct vector3 across = cross(first.u, offset);
        double away = facets.corners == 2 ? sqrt(dot(across, across)) : fabs(dot(across, first.v));
        if (away > 1e-6 * first.box * sqrt(dot(offset, offset))) return false;
        if (coefficient_at(set->load, k / facets.corners) != coefficient_at(set->load, 0)) return false;
    }
    return true;
}

/* Straight sides in place of curved ones, and loads taken at centres, are off by about (h / L)², where L / h
 * is the number of loaded simplices across. A meshed circle or ball needs a factor of 1 to 2. */
static double load_error(const struct problem *p, const struct element_set *set) {
    if (load_is_exact(p, set)) return LOAD_ERROR_MIN;
    double loaded = 0;
    for (int64_t i = 0; i < set->simplices.count; i++) loaded += coefficient_at(set->load, i) != 0;
    double across = pow(loaded / (double)p->floating.count, 1.0 / (set->simplices.corners - 1));
    return fmax(LOAD_ERROR_MIN, fmin(LOAD_ERROR_MAX, 4 / (across * across)));
}

static enum status set_add(struct problem *p, const struct element_set *set) {
    struct floating *floating = &p->floating;
    struct simplices simplices = set->simplices;
    SCRATCH(scratch, p->run->host);
    struct sizing sizing = {.simplices = simplices, .points = points_of(&p->mesh)};
    TRY(ALLOC(&scratch, sizing.sizes, simplices.count));
    parallel_for(simplices.count, GRAIN, sizes_find, &sizing);
    double error = load_error(p, set);
    for (int64_t i = 0; i < simplices.count; i++) {
        const int32_t *nodes = simplices.nodes + i * simplices.corners;
        int32_t which = floating->part_of[master_of(p->master, nodes[0])];
        if (which < 0) continue;
        struct floating_part *part = &floating->parts[which];
        double size = sizing.sizes[i], load = coefficient_at(set->load, i) * size;
        part->gain += larger(0, load);
        part->loss += larger(0, -load);
        part->allowed += error * fabs(load);
        if (set != p->sets) continue;
        part->volume += size;
        for (int k = 0; k < simplices.corners; k++)
            floating->volumes[master_of(p->master, nodes[k])] += size / simplices.corners;
    }
    return run_poll(p->run);
}

static enum status part_check(const struct problem *p, const struct floating_part *part) {
    if (part->gain + part->loss == 0 || part->volume == 0)
        return fail_field(
            p->run->err, "fixed",
            "the part of the mesh with node %lld has no fixed value, convection, source or flux, "
            "so nothing determines its field",
            node_name(p, part->pinned));
    if (fabs(part->gain - part->loss) <= part->allowed) return OK;
    return fail_field(
        p->run->err, p->params->flux.json ? "flux" : "source",
        "the part of the mesh with node %lld has no fixed value and no convection, and no steady "
        "state: its sources and fluxes bring %.6g and take %.6g, an imbalance of %.6g. Balance "
        "them (a flux counts inwards), fix a value, or add convection",
        node_name(p, part->pinned), part->gain, part->loss, part->gain - part->loss);
}

enum status floating_parts_pin(struct problem *p, const int32_t *device_roots) {
    struct run *run = p->run;
    struct floating *floating = &p->floating;
    TRY(ALLOC(run->host, floating->part_of, p->nodes));
    TRY(ALLOC(run->host, floating->volumes, p->nodes));
    memset(floating->volumes, 0, sizeof *floating->volumes * (size_t)p->nodes);
    int32_t *part_of = floating->part_of;
    TRY(DOWNLOAD(run, part_of, device_roots, p->nodes));
    for (int64_t i = 0; i < p->nodes; i++) floating->count += part_of[i] == i + 1;
    TRY(ALLOC(run->host, floating->parts, floating->count));
    /* A root is its part's first node, so it has its number before the others ask. */
    for (int32_t i = 0, count = 0; i < p->nodes; i++) {
        int32_t root = part_of[i] - 1;
        if (root == i) floating->parts[count] = (struct floating_part){.pinned = i, .start = p->values[i]};
        part_of[i] = root < 0 ? -1 : root == i ? count++ : part_of[root];
    }
    for (int k = 0; k < p->set_count; k++) TRY(set_add(p, &p->sets[k]));

    double worst = 0;
    for (const struct floating_part *part = floating->parts; part < floating->parts + floating->count;
         part++) {
        TRY(part_check(p, part));
        worst = larger(worst, fabs(part->gain - part->loss) / larger(part->gain, part->loss));
        p->role[part->pinned] = ROLE_FIXED;
        p->values[part->pinned] = p->level;
    }
    json_array_append_new(
        p->notes, json_sprintf("%lld part%s of the mesh had only sources and fluxes, and took a mean of 0; "
                               "an imbalance of %.2g%%, within the mesh's error, was spread evenly",
                               (long long)floating->count, floating->count > 1 ? "s" : "", 100 * worst));
    return OK;
}

void floating_loads_balance(const struct problem *p, double *b, double *largest) {
    const struct floating *floating = &p->floating;
    if (!floating->count) return;
    *largest = 0;
    for (int64_t i = 0; i < p->nodes; i++) {
        if (floating->part_of[i] >= 0 && p->role[i] != ROLE_FIXED) {
            const struct floating_part *part = &floating->parts[floating->part_of[i]];
            b[i] -= (part->gain - part->loss) * (floating->volumes[i] / part->volume);
        }
        *largest = larger(*largest, fabs(b[i]));
    }
}

void floating_parts_centre(struct problem *p, double *x) {
    const struct floating *floating = &p->floating;
    if (!floating->count) return;
    for (const struct floating_part *part = floating->parts; part < floating->parts + floating->count;
         part++) {
        p->role[part->pinned] = ROLE_FREE;
        p->values[part->pinned] = part->start;
    }
    for (int64_t i = 0; i < p->nodes; i++) {
        if (floating->part_of[i] < 0) continue;
        struct floating_part *part = &floating->parts[floating->part_of[i]];
        part->mean += x[i] * (floating->volumes[i] / part->volume);
    }
    for (int64_t i = 0; i < p->nodes; i++)
        if (floating->part_of[i] >= 0) x[i] -= floating->parts[floating->part_of[i]].mean + p->level;
}
