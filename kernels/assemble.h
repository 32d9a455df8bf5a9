/* From cells or lists of neighbours to a linear system. Entries are listed in any order, sorted, and summed.
 */
#pragma once

#include "kernels/average.h"
#include "kernels/contact.h"

/* ---- Tuples of node numbers, which are sorted by one member after another. */

enum { TUPLE_MAX = 3 };

struct tuples {
    int64_t count;
    int width;
    uint32_t *member[TUPLE_MAX];
    double *value;  /* or NULL */
    int32_t *order; /* once they are sorted */
};

struct tuples_key_args {
    struct tuples tuples;
    int member;
    uint32_t *key;
};

BODY void tuples_key_at(const struct tuples_key_args *k, int64_t i) {
    if (k->member == k->tuples.width - 1) k->tuples.order[i] = (int32_t)i;
    k->key[i] = k->tuples.member[k->member][k->tuples.order[i]];
}

/* Marks the first of each run of equal tuples. `key` is their first member, sorted. */
struct tuples_mark_args {
    struct tuples tuples;
    const uint32_t *key;
    int64_t *starts_run;
};

BODY void tuples_mark_at(const struct tuples_mark_args *k, int64_t i) {
    bool differs = i == 0 || k->key[i] != k->key[i - 1];
    for (int m = 1; m < k->tuples.width && !differs; m++)
        differs = k->tuples.member[m][k->tuples.order[i]] != k->tuples.member[m][k->tuples.order[i - 1]];
    k->starts_run[i] = differs;
}

/* Pairs become a row and a column. `runs_before` is the marks' running total. There is one more index than
 * pairs. */
struct pairs_sum_args {
    struct tuples tuples;
    const uint32_t *key;
    const int64_t *runs_before;
    struct csr to;
};

BODY void pairs_sum_at(const struct pairs_sum_args *k, int64_t i) {
    int64_t count = k->tuples.count, run = k->runs_before[i];
    for (int64_t row = i ? (int64_t)k->key[i - 1] + 1 : 0, last = i == count ? k->to.rows : k->key[i];
         row <= last; row++)
        k->to.row_start[row] = run;
    if (i == count || k->runs_before[i + 1] == run) return;
    k->to.column[run] = (int32_t)k->tuples.member[1][k->tuples.order[i]];
    if (!k->tuples.value) return;
    double sum = 0;
    for (; i < count && k->runs_before[i + 1] == run + 1; i++) sum += k->tuples.value[k->tuples.order[i]];
    k->to.value[run] = sum;
}

/* ---- Facets, edges and elements. */

/* The node whose unknown a node shares, on a periodic mesh. Others have no `master`. */
BODY int32_t master_of(const int32_t *master, int32_t node) {
    return master ? master[node] : node;
}

/* Facet f is cell f / corners without its corner f % corners, with its nodes rising. */
struct facets_list_args {
    struct simplices cells;
    struct tuples facets;
};

BODY void facets_list_at(const struct facets_list_args *k, int64_t f) {
    const int32_t *nodes = k->cells.nodes + f / k->cells.corners * k->cells.corners;
    int left_out = (int)(f % k->cells.corners);
    for (int a = 0; a < k->cells.corners; a++) {
        int rank = 0;
        for (int b = 0; b < k->cells.corners; b++)
            rank += b != left_out && (nodes[b] < nodes[a] || (nodes[b] == nodes[a] && b < a));
        if (a != left_out) k->facets.member[rank][f] = (uint32_t)nodes[a];
    }
}

/* Marks the facets that one cell alone has. The tally's first sum counts them, and its first maximum finds a
 * facet that three or more cells have. */
struct facets_outer_args {
    struct tuples facets;
    int64_t *starts_run;
    uint8_t *is_outer;
};

BODY void facets_outer_at(const struct facets_outer_args *k, int64_t i, struct tally *t) {
    bool ends_run = i + 1 == k->facets.count || k->starts_run[i + 1];
    bool is_outer = k->starts_run[i] && ends_run;
    k->is_outer[k->facets.order[i]] = is_outer;
    t->sum[0] += is_outer;
    if (!k->starts_run[i] && !ends_run) tally_first(t, 0, k->facets.order[i]);
}

/* Each corner with each other one of its cell. */
struct edges_list_args {
    struct simplices cells;
    const int32_t *master;
    struct tuples pairs;
};

BODY void edges_list_at(const struct edges_list_args *k, int64_t e) {
    int others = k->cells.corners - 1, own = (int)(e / others % k->cells.corners), other = (int)(e % others);
    const int32_t *nodes = k->cells.nodes + e / others - own;
    k->pairs.member[0][e] = (uint32_t)master_of(k->master, nodes[own]);
    k->pairs.member[1][e] = (uint32_t)master_of(k->master, nodes[other + (other >= own)]);
}

/* One number for each simplex, or `usual` for all. */
struct coefficient {
    const double *each;
    double usual;
};

BODY double coefficient_at(struct coefficient c, int64_t i) {
    return c.each ? c.each[i] : c.usual;
}

/* Linear elements: stiffness × ∫ ∇φa·∇φb + mass × ∫ φa φb, and load × ∫ φa in a last column after the nodes'.
 * A simplex lists corners × (corners + 1) entries from `first` on. The tally's first maximum finds a cell
 * with no size. */
struct elements_list_args {
    struct simplices simplices;
    struct points points;
    const int32_t *master;
    int64_t nodes, first;
    struct coefficient stiffness, mass, load;
    struct tuples entries;
};

BODY void elements_list_at(const struct elements_list_args *k, int64_t i, struct tally *t) {
    int corners = k->simplices.corners;
    int32_t nodes[4];
    UNROLL
    for (int a = 0; a < 4; a++)
        nodes[a] = a < corners ? master_of(k->master, k->simplices.nodes[i * corners + a]) : 0;
    struct simplex_shape shape = simplex_shape_of(k->simplices, k->points, i);
    const struct vector3 *g = shape.gradient;
    double size = shape.size, box = shape.box, stiffness = coefficient_at(k->stiffness, i);
    if (stiffness != 0 && shape_is_flat(&shape, 1e-14)) tally_first(t, 0, i);
    double mass = coefficient_at(k->mass, i) * size / (corners * (corners + 1)),
           load = coefficient_at(k->load, i) * size / corners;
    int64_t at = k->first + i;
    UNROLL
    for (int a = 0; a < 4; a++) {
        UNROLL
        for (int b = 0; b <= 4; b++) {
            if (a >= corners || (b >= corners && b < 4)) continue;
            k->entries.member[0][at] = (uint32_t)nodes[a];
            k->entries.member[1][at] = (uint32_t)(b == 4 ? k->nodes : nodes[b % 4]);
            k->entries.value[at] =
                b == 4 ? load
                       : (a == b ? 2 : 1) * mass +
                             (stiffness != 0 ? stiffness * (size / box) * (dot(g[a], g[b % 4]) / box) : 0);
            at += k->simplices.count;
        }
    }
}

/* ---- A graph's Laplacian: an entry for each neighbour, and after those one for each node. */

struct laplacian_list_args {
    struct csr graph;
    struct tuples entries;
};

BODY void laplacian_list_at(const struct laplacian_list_args *k, int64_t e) {
    bool is_diagonal = e >= k->graph.entries;
    int64_t row = is_diagonal ? e - k->graph.entries : 0;
    for (int64_t after = k->graph.rows; !is_diagonal && after - row > 1;) {
        int64_t middle = (row + after) / 2;
        if (k->graph.row_start[middle] <= e)
            row = middle;
        else
            after = middle;
    }
    k->entries.member[0][e] = (uint32_t)row;
    k->entries.member[1][e] = (uint32_t)(is_diagonal ? row : k->graph.column[e]);
    k->entries.value[e] = is_diagonal ? (double)(k->graph.row_start[row + 1] - k->graph.row_start[row]) : -1;
}

/* ---- Connected parts, by union and find. Node i is member i + 1, and all that is held joins member 0. The
 * smaller root wins, so the result does not depend on the order. These bodies do write each other's memory.
 */

struct parts_args {
    struct csr a;
    uint8_t *role;
    int32_t *parent;
};

/* A node that is in no equation keeps its value. There is one more index than nodes. */
#define parts_start_args parts_args
BODY void parts_start_at(const struct parts_args *k, int64_t member) {
    int64_t i = member - 1;
    int64_t length = member > 0 ? k->a.row_start[i + 1] - k->a.row_start[i] : -1;
    if (length == 0 || (length == 1 && k->a.value[k->a.row_start[i]] == 0)) k->role[i] = ROLE_FIXED;
    k->parent[member] = member > 0 && k->role[i] == ROLE_FREE ? (int32_t)member : 0;
}

BODY int32_t root_of(int32_t *parent, int32_t member) {
    for (int32_t above; (above = shared_read(&parent[member])) != member; member = above) {
        int32_t higher = shared_read(&parent[above]);
        if (higher != above) shared_replace(&parent[member], above, higher);
    }
    return member;
}

/* The tally's first two sums are 0 if the free nodes' entries are symmetric, and almost surely not otherwise.
 * They are exact for a graph's whole numbers. */
#define parts_join_args parts_args
BODY void parts_join_at(const struct parts_args *k, int64_t i, struct tally *t) {
    for (int64_t e = k->a.row_start[i]; k->role[i] != ROLE_FIXED && e < k->a.row_start[i + 1]; e++) {
        int64_t j = k->a.column[e];
        if (j == i || j == k->a.rows) continue;
        uint64_t hash = random_mix((uint64_t)(i < j ? i << 32 | j : j << 32 | i));
        double weight = k->role[j] == ROLE_FIXED ? 0 : i < j ? k->a.value[e] : -k->a.value[e];
        t->sum[0] += weight * (double)(hash & 0xfffff), t->sum[1] += weight * (double)(hash >> 44);
        for (int32_t a = (int32_t)i + 1, b = (int32_t)j + 1;
             (a = root_of(k->parent, a)) != (b = root_of(k->parent, b));)
            if (shared_replace(&k->parent[a > b ? a : b], a > b ? a : b, a > b ? b : a)) break;
    }
}

/* Points each member at its root. The tally's first maximum finds a node that nothing holds. */
#define parts_finish_args parts_args
BODY void parts_finish_at(const struct parts_args *k, int64_t i, struct tally *t) {
    int32_t root = root_of(k->parent, (int32_t)i + 1);
    while (!shared_replace(&k->parent[i + 1], shared_read(&k->parent[i + 1]), root)) {
    }
    if (root) tally_first(t, 0, i);
}

/* ---- Moves fixed nodes and the load to the right-hand side. A fixed node's row says that it does not
 * change. With no to.column it only measures the rows. The tally has b's largest magnitude, and a sum that is
 * finite if all is. */

struct eliminate_args {
    struct csr a, to;
    const uint8_t *role;
    const double *values;
    double level; /* the unknowns are measured from it */
    double *b;
};

BODY void eliminate_at(const struct eliminate_args *k, int64_t i, struct tally *t) {
    bool fills = k->to.column != NULL, is_fixed = k->role[i] == ROLE_FIXED;
    int64_t first = fills ? k->to.row_start[i] : 0, at = first + is_fixed;
    double b = 0;
    if (is_fixed && fills) k->to.column[first] = (int32_t)i, k->to.value[first] = 1;
    for (int64_t e = k->a.row_start[i]; !is_fixed && e < k->a.row_start[i + 1]; e++) {
        int32_t j = k->a.column[e];
        t->sum[0] += k->a.value[e] * 0;
        if (j == k->a.rows || k->role[j] == ROLE_FIXED) {
            b += k->a.value[e] * (j == k->a.rows ? 1 : k->level - k->values[j]);
            continue;
        }
        if (fills) k->to.column[at] = j, k->to.value[at] = k->a.value[e];
        at++;
    }
    if (!fills) k->to.row_start[i] = at;
    k->b[i] = b;
    tally_max(t, 0, fabs(b));
    t->sum[0] += b * 0;
}

#define ASSEMBLE_KERNELS(MAP, FOLD)                                                                          \
    MAP(tuples_key)                                                                                          \
    MAP(tuples_mark)                                                                                         \
    MAP(pairs_sum)                                                                                           \
    MAP(facets_list)                                                                                         \
    FOLD(facets_outer)                                                                                       \
    MAP(edges_list)                                                                                          \
    FOLD(elements_list)                                                                                      \
    MAP(laplacian_list)                                                                                      \
    MAP(parts_start)                                                                                         \
    FOLD(parts_join)                                                                                         \
    FOLD(parts_finish)                                                                                       \
    FOLD(eliminate)                                                                                          \
    CONTACT_KERNELS(MAP, FOLD)
