/* From cells or lists of neighbours to a linear system. Entries are listed in any order, sorted, and summed.
 */
#pragma once

#include "kernels/average.h"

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

/* ---- Simplices: points, lines, triangles or tetrahedra. */

struct simplices {
    int64_t count;
    int corners;
    const int32_t *nodes;
};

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

struct facets_outer_args {
    struct tuples facets;
    const int64_t *starts_run;
    uint8_t *is_outer;
};

BODY void facets_outer_at(const struct facets_outer_args *k, int64_t i) {
    k->is_outer[k->facets.order[i]] = k->starts_run[i] && (i + 1 == k->facets.count || k->starts_run[i + 1]);
}

/* Each corner with each other one of its cell. */
struct edges_list_args {
    struct simplices cells;
    struct tuples pairs;
};

BODY void edges_list_at(const struct edges_list_args *k, int64_t e) {
    int others = k->cells.corners - 1, own = (int)(e / others % k->cells.corners), other = (int)(e % others);
    const int32_t *nodes = k->cells.nodes + e / others - own;
    k->pairs.member[0][e] = (uint32_t)nodes[own];
    k->pairs.member[1][e] = (uint32_t)nodes[other + (other >= own)];
}

/* One number for each simplex, or `usual` for all. */
struct coefficient {
    const double *each;
    double usual;
};

BODY double coefficient_at(struct coefficient c, int64_t i) {
    return c.each ? c.each[i] : c.usual;
}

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

/* Linear elements: stiffness × ∫ ∇φa·∇φb + mass × ∫ φa φb, and load × ∫ φa in a last column after the nodes'.
 * A simplex lists corners × (corners + 1) entries from `first` on. The tally's first maximum finds a cell
 * with no size. */
struct elements_list_args {
    struct simplices simplices;
    const double *points;
    int axes;
    int64_t nodes, first;
    struct coefficient stiffness, mass, load;
    struct tuples entries;
};

BODY struct vector3 corner_from_first(const struct elements_list_args *k, const int32_t *nodes, int corner) {
    const double *p = k->points + (int64_t)nodes[corner < k->simplices.corners ? corner : 0] * k->axes,
                 *o = k->points + (int64_t)nodes[0] * k->axes;
    struct vector3 v = {p[0] - o[0], p[1] - o[1], k->axes > 2 ? p[2] - o[2] : 0};
    return v;
}

BODY void elements_list_at(const struct elements_list_args *k, int64_t i, struct tally *t) {
    int corners = k->simplices.corners;
    const int32_t *nodes = k->simplices.nodes + i * corners;
    struct vector3 u = corner_from_first(k, nodes, 1), v = corner_from_first(k, nodes, 2),
                   w = corner_from_first(k, nodes, 3), normal = cross(u, v);
    double box = corners == 2   ? sqrt(dot(u, u))
                 : corners == 3 ? sqrt(dot(normal, normal))
                                : fabs(dot(normal, w));
    double size = box / (corners == 4 ? 6 : corners - 1), stiffness = coefficient_at(k->stiffness, i);
    /* A triangle is a prism's base: with a unit normal as the third edge, its gradients have the same form.
     */
    if (corners == 3) w.x = normal.x / box, w.y = normal.y / box, w.z = normal.z / box;
    if (stiffness != 0 && !(box > 1e-14 * sqrt(dot(u, u)) * sqrt(dot(v, v)) * sqrt(dot(w, w))))
        tally_first(t, 0, i);
    struct vector3 g[4] = {{0, 0, 0}, cross(v, w), cross(w, u), normal}; /* gradients × box */
    UNROLL
    for (int a = 1; a < 4; a++)
        if (a < corners) g[0].x -= g[a].x, g[0].y -= g[a].y, g[0].z -= g[a].z;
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
    MAP(facets_outer)                                                                                        \
    MAP(edges_list)                                                                                          \
    FOLD(elements_list)                                                                                      \
    MAP(laplacian_list)                                                                                      \
    MAP(parts_start)                                                                                         \
    FOLD(parts_join)                                                                                         \
    FOLD(parts_finish)                                                                                       \
    FOLD(eliminate)
