#include "src/linalg/operator.h"

#include <float.h>
#include <sys/param.h>

#include "src/linalg/pack.h"

/* Admits matrices that were assembled in float32 or saved with six digits; restarts absorb that much. */
#define SYMMETRY_TOLERANCE 2e-5

double operator_bytes(double rows, double entries) {
    /* Repacking holds at most two copies of the entries; the rest is vectors, orderings and work space. */
    return 24 * entries + 64 * rows + (64 << 10);
}

enum status csr_alloc(struct arena *arena, int64_t rows, int64_t entries, struct csr *a) {
    *a = (struct csr){.rows = rows, .entries = entries};
    TRY(ALLOC(arena, a->row_start, rows + 1));
    TRY(ALLOC(arena, a->column, entries));
    return ALLOC(arena, a->value, entries);
}

static enum status survey_symmetry(struct run *run, const struct survey_rows_args *rows,
                                   struct traits *traits, bool *exact) {
    struct tally found;
    TRY(RUN_FOLD(run, survey_symmetry, howmany(rows->a.entries, SYMMETRY_RUN), &found, rows->a, rows->row_max,
                 rows->pinned, SYMMETRY_TOLERANCE));
    *exact = !(found.bits & SYMMETRY_INEXACT);
    traits->asymmetry.row = tally_found(&found, SYMMETRY_ROW);
    if (traits->asymmetry.row < 0) return OK;
    int32_t column;
    TRY(DOWNLOAD(run, &column, rows->a.column + tally_found(&found, SYMMETRY_ENTRY), 1));
    traits->asymmetry.column = column;
    return OK;
}

enum status operator_build(struct run *run, struct arena *arena, struct csr a, struct linear_operator *op) {
    SCRATCH(scratch, arena);
    struct survey_rows_args rows = {.a = a};
    TRY(ALLOC(&scratch, rows.row_max, a.rows));
    TRY(ALLOC(&scratch, rows.diagonal, a.rows));
    TRY(ALLOC(&scratch, rows.pinned, a.rows));
    struct tally found;
    TRY(run->backend->kernels->survey_rows(run->stream, &rows, a.rows, &found));
    if (tally_found(&found, SURVEY_EMPTY) >= 0)
        return fail(run->err, ERR_INVALID, "row %lld (counting from 0) is empty, so the matrix is singular",
                    (long long)tally_found(&found, SURVEY_EMPTY));

    *op = (struct linear_operator){.exponent = MAX(ilogb(found.max[SURVEY_LARGEST]), DBL_MIN_EXP),
                                   .traits = {.zero_diagonal_row = tally_found(&found, SURVEY_ZERO),
                                              .positive_row = tally_found(&found, SURVEY_POSITIVE),
                                              .negative_row = tally_found(&found, SURVEY_NEGATIVE)}};
    op->sign = op->traits.negative_row >= 0 && op->traits.positive_row < 0 ? -1 : 1;
    struct packing packing = {.a = a,
                              .scale = ldexp(op->sign, -op->exponent),
                              .longest_row = (int64_t)found.max[SURVEY_LONGEST] % ROW_INDEX_END,
                              .longest_length = (int64_t)found.max[SURVEY_LONGEST] / ROW_INDEX_END,
                              .scattered_entries = (int64_t)found.sum[SURVEY_SCATTERED]};
    TRY(survey_symmetry(run, &rows, &op->traits, &packing.symmetric));
    TRY(run_poll(run));
    TRY(pack(run, arena, &packing, &op->a, &op->order));

    TRY(ALLOC(arena, op->row_weight, a.rows));
    TRY(ALLOC(arena, op->inverse_diagonal, a.rows));
    if (found.sum[SURVEY_PINNED] > 0) TRY(ALLOC(arena, op->pinned, a.rows));
    TRY(RUN_FOLD(run, survey_invert, a.rows, &found, op->order, packing.scale, rows.row_max, rows.diagonal,
                 rows.pinned, op->row_weight, op->inverse_diagonal, op->pinned));
    op->diagonal_varies = found.bits & DIAGONAL_VARIES;
    return OK;
}
