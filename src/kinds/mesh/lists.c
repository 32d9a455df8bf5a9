/* Reads `neighbors` in all its forms. */
#include "src/kinds/mesh/problem.h"

#include "src/formats/dense.h"
#include "src/kinds/input.h"

/* Gives each list's start, from counts or from their running totals. */
static enum status starts_read(struct problem *p, int64_t nodes) {
    struct run *run = p->run;
    bool are_ends = p->params->neighbor_ends;
    const char *field = are_ends ? "neighbor_ends" : "neighbor_counts";
    struct array given;
    char shape[SHAPE_TEXT_MAX];
    TRY(input_dense(p->task, are_ends ? p->params->neighbor_ends : p->params->neighbor_counts, field, -1,
                    &given));
    if (given.rank == 0 ? are_ends || nodes < 0 : !array_is_vector(&given))
        return fail_field(run->err, field, "has shape %s, and must have one number for each node",
                          array_shape_text(&given, shape));
    /* SciPy's indptr has a 0 in front. */
    if (are_ends && nodes < 0 && array_count(&given) > 0 && array_get(&given, 0) == 0)
        return fail_field(run->err, field,
                          "starts with 0, which may be SciPy's indptr or a first node with no neighbours; "
                          "give values, one for each node, to settle it");
    int64_t skipped = are_ends && array_count(&given) == nodes + 1 && array_get(&given, 0) == 0;
    p->lists.rows = given.rank ? array_count(&given) - skipped : nodes;
    TRY(ALLOC(run->host, p->lists.row_start, p->lists.rows + 1));
    int64_t *starts = p->lists.row_start;
    starts[0] = 0;
    for (int64_t i = 0; i < p->lists.rows; i++) {
        double number = array_get(&given, given.rank ? i + skipped : 0),
               length = are_ends ? number - (double)starts[i] : number;
        if (!(length >= 0 && length <= INT32_MAX) || length != floor(length))
            return fail_field(run->err, field, "element [%lld] is %.17g, and %s", (long long)(i + skipped),
                              number,
                              are_ends ? "running totals must be whole numbers that never fall"
                                       : "a count must be a whole number, 0 or more");
        starts[i + 1] = starts[i] + (int64_t)length;
    }
    return OK;
}

static int64_t row_start_of(const struct contents *given, int64_t row) {
    return given->line_starts.data ? ((const int64_t *)given->line_starts.data)[row]
                                   : row * given->dense.shape[1];
}

static int64_t rows_of(const struct contents *given) {
    return given->line_starts.data  ? given->line_starts.shape[0] - 1
           : given->dense.rank == 2 ? given->dense.shape[0]
                                    : -1;
}

/* A blank line of text is a node with no neighbours, or only a blank line; the number of values tells which.
 * Gives the number of nodes, and whether to skip blank lines. */
static enum status blanks_settle(struct problem *p, const struct contents *given, int64_t *nodes,
                                 bool *skips_blanks) {
    int64_t rows = rows_of(given), filled = 0, last_filled = -1, first_blank = -1;
    for (int64_t row = 0; row < rows; row++) {
        bool is_filled = row_start_of(given, row + 1) > row_start_of(given, row) || !given->line_starts.data;
        if (!is_filled && first_blank < 0) first_blank = row;
        if (is_filled) filled++, last_filled = row;
    }
    *skips_blanks = given->line_starts.data && *nodes == filled;
    if (*nodes < 0 && last_filled >= filled)
        return fail_field(p->run->err, "neighbors",
                          "row %lld is blank, which may be a node with no neighbours; give values, one for "
                          "each node, to settle it",
                          (long long)first_blank + 1);
    if (*nodes < 0) *nodes = filled;
    if (*skips_blanks || (*nodes > last_filled && *nodes <= rows)) return OK;
    return fail_field(p->run->err, "neighbors", "has %lld rows%s, and there are %lld nodes%s",
                      (long long)(last_filled + 1), last_filled >= filled ? ", some of them blank" : "",
                      (long long)*nodes,
                      p->lists.row_start ? "" : "; a flat list needs neighbor_counts or neighbor_ends");
}

/* A row ends at its count, or else where only -1 follows. */
static enum status rows_read(struct problem *p, const struct contents *given, int64_t nodes,
                             struct array *flat) {
    struct run *run = p->run;
    bool has_counts = p->lists.row_start, skips_blanks;
    TRY(blanks_settle(p, given, &nodes, &skips_blanks));
    double *kept;
    TRY(ALLOC(run->host, kept, array_count(&given->dense)));
    if (!has_counts) TRY(ALLOC(run->host, p->lists.row_start, nodes + 1));
    int64_t *starts = p->lists.row_start;
    p->lists.rows = nodes;
    starts[0] = 0;
    for (int64_t node = 0, row = 0; node < nodes; node++, row++) {
        while (skips_blanks && row_start_of(given, row + 1) == row_start_of(given, row)) row++;
        int64_t first = row_start_of(given, row), room = row_start_of(given, row + 1) - first,
                length = has_counts ? starts[node + 1] - starts[node] : room;
        if (length > room)
            return fail_field(run->err, "neighbors", "node %lld has %lld, and its count is %lld",
                              node_name(p, node), (long long)room, (long long)length);
        while (!has_counts && length > 0 && array_get(&given->dense, first + length - 1) == -1) length--;
        for (int64_t k = 0; k < length; k++) kept[starts[node] + k] = array_get(&given->dense, first + k);
        starts[node + 1] = starts[node] + length;
    }
    *flat = array_vector(DTYPE_FLOAT64, kept, starts[nodes]);
    return OK;
}

enum status lists_read(struct problem *p, int64_t nodes) {
    struct run *run = p->run;
    struct contents given;
    TRY(input_ragged(p->task, p->params->neighbors, "neighbors", &given));
    if (p->params->neighbor_counts || p->params->neighbor_ends) TRY(starts_read(p, nodes));
    struct array flat = given.dense;
    if (flat.dtype == DTYPE_BOOL)
        return fail_field(run->err, "neighbors", "holds booleans, and must hold the numbers of nodes");
    int64_t total = p->lists.row_start ? p->lists.row_start[p->lists.rows] : -1;
    /* With counts, a table is padded to one width. */
    int64_t rows = p->lists.rows, count = array_count(&flat);
    bool is_table = total < 0 ? rows_of(&given) >= 0
                              : rows > 0 && count % rows == 0 && rows_of(&given) >= rows &&
                                    count > rows_of(&given) &&
                                    (count > total || (!given.line_starts.data && flat.shape[0] == rows));
    if (is_table)
        TRY(rows_read(p, &given, total >= 0 ? p->lists.rows : nodes, &flat));
    else if (total < 0)
        return fail_field(run->err, "neighbors",
                          "must be a list for each node, or come with neighbor_counts or neighbor_ends");
    else if (array_count(&flat) != total)
        return fail_field(run->err, p->params->neighbor_ends ? "neighbor_ends" : "neighbor_counts",
                          "%s %lld, and there are %lld neighbors",
                          p->params->neighbor_ends ? "ends at" : "add up to", (long long)total,
                          (long long)array_count(&flat));
    p->nodes = p->lists.rows;
    p->lists.entries = array_count(&flat);
    if (p->nodes == 0) return fail_field(run->err, "neighbors", "has no nodes");
    const loose_int32 *columns;
    TRY(error_blame(run->err, "neighbors",
                    dense_nodes(run, run->host, &flat, p->params->index_base, p->nodes, &columns)));
    p->lists.column = (int32_t *)columns;
    return OK;
}
