#include "src/linalg/operator.h"

#include <float.h>
#include <sys/param.h>

#include "src/linalg/algebra.h"
#include "src/linalg/pack.h"

/* Admits matrices that were assembled in float32 or saved with six digits; restarts absorb that much. */
#define SYMMETRY_TOLERANCE 2e-5
/* Below this many entries, repacking takes longer than it saves. */
enum { PACKED_ENTRIES_MIN = 2048 };
enum { LONG_ROW = 4 * SURVEY_STRETCH };

double operator_bytes(double rows, double entries) {
    /* Repacking holds at most two copies of the entries; the rest is vectors, orderings and work space. */
    return 24 * entries + 64 * rows + (64 << 10);
}

static enum status pattern_survey(struct run *run, struct packing *packing, struct linear_operator *op) {
    struct tally found;
    TRY(RUN_FOLD(run, survey_pattern, packing->a.rows, &found, packing->a));
    packing->longest_row = (int64_t)found.max[0] % ROW_INDEX_END;
    packing->longest_length = op->longest_row = (int64_t)found.max[0] / ROW_INDEX_END;
    packing->is_scattered = found.sum[PATTERN_SCATTERED] > found.sum[PATTERN_ENTRIES] / 4;
    /* Boundary conditions spoil some nodes; in a system of threes, two pairs of every three look alike. */
    double most = 0.8 * (double)packing->a.rows / PATTERN_STRIDE;
    if (packing->a.rows % 2 == 0 && found.sum[PATTERN_PAIRS] > most) op->traits.unknowns_per_node = 2;
    if (packing->a.rows % 3 == 0 && found.sum[PATTERN_TRIPLES] > most) op->traits.unknowns_per_node = 3;
    return OK;
}

static enum status symmetry_survey(struct run *run, const struct survey_rows_args *rows,
                                   struct traits *traits, uint64_t *flaws) {
    const struct matrix *a = &rows->a;
    struct survey_symmetry_args args = {*a, rows->row_max, rows->pinned, SYMMETRY_TOLERANCE, .only_row = -1};
    for (int d = 0; d < a->diagonals.count; d++) args.mirror[d] = (int8_t)diagonals_mirror(&a->diagonals, d);
    int64_t count = a->layout == LAYOUT_CSR ? howmany(a->entries, SYMMETRY_RUN) : a->rows;
    struct tally found;
    TRY(run->backend->kernels->survey_symmetry(run->stream, &args, count, &found));
    *flaws = found.bits;
    args.only_row = traits->asymmetry.row = tally_found(&found, 0);
    if (args.only_row < 0) return OK;
    TRY(run->backend->kernels->survey_symmetry(run->stream, &args, count, &found));
    traits->asymmetry.column = tally_found(&found, 0);
    return OK;
}

static enum status stretches_survey(struct run *run, struct arena *scratch, struct survey_rows_args *rows) {
    int64_t count = rows->a.entries / SURVEY_STRETCH;
    TRY(ALLOC(scratch, rows->stretches, count));
    run->backend->kernels->survey_stretch(run->stream, rows, count);
    return OK;
}

static enum status rows_survey(struct run *run, struct arena *scratch, struct survey_rows_args *rows,
                               struct traits *traits, struct tally *found) {
    int64_t count = rows->a.rows;
    TRY(ALLOC(scratch, rows->row_max, count));
    TRY(ALLOC(scratch, rows->diagonal, count));
    TRY(ALLOC(scratch, rows->absolute, count));
    TRY(ALLOC(scratch, rows->pinned, count));
    TRY(run->backend->kernels->survey_rows(run->stream, rows, count, found));
    traits->zero_diagonal_row = tally_found(found, SURVEY_ZERO);
    traits->positive_row = tally_found(found, SURVEY_POSITIVE);
    traits->negative_row = tally_found(found, SURVEY_NEGATIVE);
    traits->is_m_matrix =
        !(found->bits & SURVEY_NOT_M_MATRIX) && (traits->positive_row < 0 || traits->negative_row < 0);
    traits->has_empty_row = found->bits & SURVEY_EMPTY_ROW;
    double free_rows = (double)count - found->sum[SURVEY_PINNED];
    traits->excess = free_rows > 0 ? found->sum[SURVEY_EXCESS] / free_rows : 1;
    return OK;
}

/* Diagonals are looked over once they are packed, which is quicker, and other matrices before. */
enum status operator_build(struct run *run, struct arena *arena, struct csr a, struct linear_operator *op) {
    *op =
        (struct linear_operator){.a = {.layout = LAYOUT_CSR, .rows = a.rows, .entries = a.entries, .csr = a},
                                 .traits = {.unknowns_per_node = 1, .digits = DBL_MANT_DIG}};
    struct packing packing = {.a = a};
    bool is_worth_packing = a.entries >= PACKED_ENTRIES_MIN;
    if (is_worth_packing) TRY(pattern_survey(run, &packing, op));
    if (is_worth_packing) TRY(pack_diagonals(run, arena, &packing, &op->a));

    SCRATCH(scratch, arena);
    struct survey_rows_args rows = {.a = op->a};
    if (op->longest_row > LONG_ROW) TRY(stretches_survey(run, &scratch, &rows));
    struct tally found;
    uint64_t flaws;
    TRY(rows_survey(run, &scratch, &rows, &op->traits, &found));
    TRY(symmetry_survey(run, &rows, &op->traits, &flaws));
    op->sign = op->traits.negative_row >= 0 && op->traits.positive_row < 0 ? -1 : 1;
    op->traits.is_own_transpose = !(flaws & SYMMETRY_BEYOND_ROUNDING);
    op->traits.is_floating =
        op->traits.is_own_transpose && found.sum[SURVEY_ANCHORED] + found.sum[SURVEY_PINNED] == 0;
    TRY(run_poll(run));

    bool is_scaled = op->a.layout == LAYOUT_DIAGONALS;
    if (is_scaled && !flaws) diagonals_share(arena, &op->a.diagonals);
    if (!is_scaled) packing_scale(&packing, found.max[SURVEY_LARGEST]);
    if (!is_scaled && is_worth_packing) TRY(pack_slices(run, arena, &packing, &op->a, &op->order));
    if (op->a.layout == LAYOUT_CSR)
        RUN_MAP(run, values_scale, a.entries, a.value, packing.scale);
    else
        op->a.csr = (struct csr){0};
    op->exponent = packing.exponent;

    TRY(ALLOC(arena, op->row_weight, a.rows));
    TRY(ALLOC(arena, op->inverse_diagonal, a.rows));
    if (found.sum[SURVEY_PINNED] > 0) TRY(ALLOC(arena, op->pinned, a.rows));
    TRY(RUN_FOLD(run, survey_invert, a.rows, &found, .order = op->order,
                 .scale = is_scaled ? 1 : packing.scale, .row_max = rows.row_max, .diagonal = rows.diagonal,
                 .absolute = rows.absolute, .was_pinned = rows.pinned, .row_weight = op->row_weight,
                 .inverse_diagonal = op->inverse_diagonal, .pinned = op->pinned));
    op->traits.diagonal_spread = found.max[LARGEST_DIAGONAL] * found.max[LARGEST_INVERSE_DIAGONAL];
    /* A row of entries near float64's limit overflows when it is summed. */
    op->traits.row_norm = fmin(found.max[LARGEST_ROW_NORM], (double)a.rows);
    op->traits.inverse_margin = found.max[LARGEST_INVERSE_MARGIN];
    op->traits.scale_sum = found.sum[0];
    return OK;
}

enum status operator_build_float32(struct run *run, struct arena *arena, struct csr a,
                                   struct linear_operator *op) {
    struct tally unbalanced;
    TRY(RUN_FOLD(run, rows_balance, a.rows, &unbalanced, .a = a));
    if (unbalanced.sum[0] == 0) TRY(RUN_FOLD(run, rows_balance, a.rows, NULL, .a = a, .mends = true));
    TRY(operator_build(run, arena, a, op));
    op->traits.digits = FLT_MANT_DIG;
    return OK;
}

const char *operator_format(const struct linear_operator *op) {
    return op->traits.digits == FLT_MANT_DIG ? "float32" : "float64";
}
