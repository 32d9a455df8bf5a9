/* Assembles the linear system on the device, and sees that every part of it is held. */
#include "src/kinds/mesh/problem.h"

#include "src/linalg/algebra.h"
#include "src/linalg/tuples.h"

enum status graph_load(struct problem *p, struct arena *arena, struct csr *graph) {
    struct run *run = p->run;
    if (!p->cells.count) {
        *graph = p->lists;
        TRY(UPLOAD_NEW(run, arena, graph->row_start, p->nodes + 1));
        return UPLOAD_NEW(run, arena, graph->column, graph->entries);
    }
    SCRATCH(scratch, arena);
    struct tuples pairs;
    TRY(tuples_alloc(&scratch, p->cells.count * p->cells.corners * (p->cells.corners - 1), 2, false, &pairs));
    struct edges_list_args args = {.cells = p->cells, .master = p->master, .pairs = pairs};
    if (p->master) TRY(UPLOAD_NEW(run, &scratch, args.master, p->nodes));
    run->backend->kernels->edges_list(run->stream, &args, pairs.count);
    return pairs_to_csr(run, arena, &pairs, p->nodes, graph);
}

static enum status laplacian_assemble(struct problem *p, struct arena *arena, struct csr *graph,
                                      struct csr *whole) {
    TRY(graph_load(p, arena, graph));
    SCRATCH(scratch, arena);
    struct tuples entries;
    TRY(tuples_alloc(&scratch, graph->entries + p->nodes, 2, true, &entries));
    RUN_MAP(p->run, laplacian_list, entries.count, *graph, entries);
    return pairs_to_csr(p->run, arena, &entries, p->nodes, whole);
}

static int64_t entries_of(struct simplices simplices) {
    return simplices.count * simplices.corners * (simplices.corners + 1);
}

static enum status cell_refuse(const struct problem *p, int64_t cell) {
    struct simplices cells = cells_of(&p->mesh);
    const int32_t *nodes = cells.nodes + cell * cells.corners;
    return fail_field(p->run->err, "mesh",
                      "cell %lld, counting from 0, which starts with nodes %lld, %lld and %lld, has no %s",
                      (long long)cell, node_name(p, nodes[0]), node_name(p, nodes[1]), node_name(p, nodes[2]),
                      cells.corners == 3 ? "area" : "volume; quadrangles are not supported");
}

static enum status elements_assemble(struct problem *p, struct arena *arena, struct csr *whole) {
    struct run *run = p->run;
    TRY(element_sets_read(p));
    const struct element_set *sets = p->sets;
    int count = p->set_count;
    SCRATCH(scratch, arena);
    struct elements_list_args args = {.points = p->points, .master = p->master, .nodes = p->nodes};
    int64_t total = 0;
    for (int k = 0; k < count; k++) total += entries_of(sets[k].simplices);
    TRY(tuples_alloc(&scratch, total, 2, true, &args.entries));
    if (p->master) TRY(UPLOAD_NEW(run, &scratch, args.master, p->nodes));
    for (const struct element_set *set = sets; set < sets + count; set++) {
        args.simplices = set == sets ? p->cells : set->simplices;
        args.stiffness = set->stiffness, args.mass = set->mass, args.load = set->load;
        if (set > sets)
            TRY(UPLOAD_NEW(run, &scratch, args.simplices.nodes,
                           args.simplices.count * args.simplices.corners));
        struct coefficient *coefficients[] = {&args.stiffness, &args.mass, &args.load};
        for (int k = 0; k < COUNT_OF(coefficients); k++)
            if (coefficients[k]->each)
                TRY(UPLOAD_NEW(run, &scratch, coefficients[k]->each, args.simplices.count));
        struct tally found;
        TRY(run->backend->kernels->elements_list(run->stream, &args, args.simplices.count, &found));
        if (tally_found(&found, 0) >= 0) return cell_refuse(p, tally_found(&found, 0));
        args.first += entries_of(args.simplices);
    }
    return pairs_to_csr(run, arena, &args.entries, p->nodes, whole);
}

/* ---- Parts that nothing holds. */

/* Sweeps keep the mean of such a part, weighted by each node's number of neighbours, and even it out to that.
 */
static enum status loose_parts_settle(struct problem *p, const struct csr *graph, const int32_t *parent) {
    struct run *run = p->run;
    SCRATCH(scratch, run->host);
    int32_t *roots;
    int64_t *starts, parts = 0;
    struct {
        double weight, mean;
    } * sums;
    TRY(ALLOC(&scratch, roots, p->nodes));
    TRY(ALLOC(&scratch, starts, p->nodes + 1));
    TRY(ALLOC(&scratch, sums, p->nodes + 1));
    TRY(DOWNLOAD(run, roots, parent + 1, p->nodes));
    TRY(DOWNLOAD(run, starts, graph->row_start, p->nodes + 1));
    memset(sums, 0, sizeof *sums * (size_t)(p->nodes + 1));
    for (int64_t i = 0; i < p->nodes; i++) {
        double weight = (double)(starts[i + 1] - starts[i]);
        if (!roots[i]) continue;
        sums[roots[i]].weight += weight;
        sums[roots[i]].mean += (p->values[i] - sums[roots[i]].mean) * (weight / sums[roots[i]].weight);
        parts += roots[i] == i + 1;
    }
    for (int64_t i = 0; i < p->nodes; i++)
        if (roots[i]) p->values[i] = sums[roots[i]].mean, p->role[i] = ROLE_FIXED;
    if (parts)
        json_array_append_new(
            p->notes,
            json_sprintf(
                "%lld part%s of the graph had no fixed node, and took the mean of its starting values",
                (long long)parts, parts > 1 ? "s" : ""));
    return OK;
}

/* Where lists do not name each other, a node is held only if following them leads to a fixed one. */
static enum status one_way_check(struct problem *p, const struct csr *whole) {
    struct run *run = p->run;
    SCRATCH(device, run->device);
    SCRATCH(host, run->host);
    struct csr transposed, listers;
    TRY(csr_transpose(run, &device, whole, p->nodes, &transposed));
    TRY(csr_download(run, &host, &transposed, &listers));
    int32_t *queue;
    bool *is_held;
    int64_t count = 0;
    TRY(ALLOC(&host, queue, p->nodes));
    TRY(ALLOC(&host, is_held, p->nodes));
    for (int32_t i = 0; i < p->nodes; i++)
        if ((is_held[i] = p->role[i] == ROLE_FIXED)) queue[count++] = i;
    for (int64_t next = 0; next < count; next++)
        for (int64_t e = listers.row_start[queue[next]]; e < listers.row_start[queue[next] + 1]; e++)
            if (!is_held[listers.column[e]]) is_held[queue[count++] = listers.column[e]] = true;
    const bool *loose = memchr(is_held, false, (size_t)p->nodes);
    if (!loose) return OK;
    return fail_field(run->err, "fixed",
                      "no chain of neighbours leads from node %lld to a fixed node, and some nodes do not "
                      "list those that list them; fix a node there, or use sweeps",
                      node_name(p, loose - is_held));
}

static enum status parts_hold(struct problem *p, const struct csr *graph, struct parts_args *parts) {
    struct run *run = p->run;
    struct tally symmetry, loose;
    TRY(run->backend->kernels->parts_join(run->stream, parts, p->nodes, &symmetry));
    if (graph->rows && (symmetry.sum[0] != 0 || symmetry.sum[1] != 0)) return one_way_check(p, &parts->a);
    TRY(run->backend->kernels->parts_finish(run->stream, parts, p->nodes, &loose));
    if (tally_found(&loose, 0) < 0) return OK;
    TRY(p->is_fem ? floating_parts_pin(p, parts->parent + 1) : loose_parts_settle(p, graph, parts->parent));
    UPLOAD(run, parts->role, p->role, p->nodes);
    return OK;
}

enum status system_build(struct problem *p, bool must_hold, struct system *system) {
    struct run *run = p->run;
    SCRATCH(scratch, run->device);
    struct csr graph = {0};
    struct parts_args parts = {.role = p->role};
    TRY(p->is_fem ? elements_assemble(p, &scratch, &parts.a)
                  : laplacian_assemble(p, &scratch, &graph, &parts.a));
    TRY(UPLOAD_NEW(run, &scratch, parts.role, p->nodes));
    TRY(ALLOC(&scratch, parts.parent, p->nodes + 1));
    run->backend->kernels->parts_start(run->stream, &parts, p->nodes + 1);
    TRY(DOWNLOAD(run, p->role, parts.role, p->nodes));
    if (must_hold) TRY(parts_hold(p, &graph, &parts));

    struct eliminate_args args = {parts.a, {.rows = p->nodes}, parts.role, p->values, p->level};
    struct tally found;
    TRY(UPLOAD_NEW(run, &scratch, args.values, p->nodes));
    TRY(ALLOC(run->device, args.b, p->nodes));
    TRY(ALLOC(run->device, args.to.row_start, p->nodes + 1));
    TRY(run->backend->kernels->eliminate(run->stream, &args, p->nodes, &found));
    if (!isfinite(found.sum[0]))
        return fail(run->err, ERR_INVALID,
                    "the equations overflow float64; rescale the coordinates, coefficients or values");
    TRY(csr_lay_out(run, run->device, &args.to));
    *system = (struct system){args.to, args.b, found.max[0]};
    return run->backend->kernels->eliminate(run->stream, &args, p->nodes, NULL);
}

void free_values_take(struct problem *p, const double *x) {
    for (int64_t i = 0; i < p->nodes; i++)
        p->values[i] = p->role[i] == ROLE_FIXED ? p->values[i] : x[i] + p->level;
}
