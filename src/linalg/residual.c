#include "src/linalg/residual.h"

void residual_project(struct run *run, const struct linear_operator *op, real *r, double sum) {
    if (!op->traits.is_floating) return;
    RUN_MAP(run, vector_shift, op->a.rows, .to = r, .by = -sum / op->traits.scale_sum,
            .weight = op->row_weight);
}

enum status residual_compute(struct run *run, const struct linear_operator *op, const real *b, const real *x,
                             real *r, struct residual *measured) {
    struct tally found;
    RUN_MAP(run, multiply, op->a.rows, .a = op->a, .x = x, .columns = 1, .to = r);
    TRY(RUN_FOLD(run, residual, op->a.rows, &found, .b = b, .x = x, .weight = op->row_weight,
                 .pinned = op->pinned, .sign = op->sign, .r = r));
    bool has_one_sign = found.bits != (SOME_POSITIVE | SOME_NEGATIVE);
    *measured = (struct residual){.plain = sqrt(found.sum[NORM_PLAIN]),
                                  .scaled = {sqrt(found.sum[NORM_SCALED]), found.max[LARGEST_R]},
                                  .x = {sqrt(found.sum[NORM_X]), found.max[LARGEST_X]},
                                  .r_share = has_one_sign ? found.max[R_SHARE] : (double)INFINITY,
                                  .x_share = has_one_sign ? found.max[X_SHARE] : (double)INFINITY};
    residual_project(run, op, r, found.sum[PLAIN_SUM]);
    return OK;
}

enum status vector_measure(struct run *run, int64_t rows, const real *vector, const real *weight,
                           struct norms *norms, double *sum) {
    struct tally found;
    TRY(RUN_FOLD(run, vector_norms, rows, &found, .vector = vector, .weight = weight));
    *norms = (struct norms){sqrt(found.sum[NORM_SCALED]), found.max[LARGEST_R]};
    if (sum) *sum = found.sum[PLAIN_SUM];
    return OK;
}

enum status vector_centre(struct run *run, int64_t rows, real *vector) {
    struct norms unused;
    double sum;
    TRY(vector_measure(run, rows, vector, NULL, &unused, &sum));
    RUN_MAP(run, vector_shift, rows, .to = vector, .by = -sum / (double)rows);
    return OK;
}

double residual_floor(const struct linear_operator *op, struct norms x) {
    return ROUNDOFF * op->traits.row_norm * x.two;
}

struct error_bound error_bound_by(const struct condition *condition, const struct linear_operator *op,
                                  const struct residual *measured) {
    if (condition->gain == 0) return (struct error_bound){INFINITY, INFINITY};
    double scale = condition->gain / measured->x.largest;
    double norm = condition->is_of_largest ? measured->scaled.largest : measured->scaled.two;
    double floor = condition->is_of_largest ? ROUNDOFF * op->traits.row_norm * measured->x.largest
                                            : residual_floor(op, measured->x);
    return (struct error_bound){.total = scale * (norm + floor), .rounding = scale * floor};
}

static void bound_keep(struct error_bound *best, struct error_bound other) {
    if (other.total < best->total) *best = other;
}

struct error_bound error_bound_best(const struct condition *condition, const struct linear_operator *op,
                                    const struct residual *measured) {
    struct error_bound best = {INFINITY, INFINITY};
    bound_keep(&best, error_bound_by(condition, op, measured));
    /* Varah's bound, for a diagonal that dominates every row. */
    struct condition dominance = {.gain = op->traits.inverse_margin, .is_of_largest = true};
    bound_keep(&best, error_bound_by(&dominance, op, measured));
    /* An M-matrix has no negative entry in its inverse. So if |r| ≤ s |A x| in every row, and A x has one
     * sign, as with a source everywhere, then |error| ≤ s |x|. */
    double rounding = ROUNDOFF * op->traits.row_norm * fmax(1, measured->x_share);
    if (op->traits.is_m_matrix)
        bound_keep(&best, (struct error_bound){.total = measured->r_share + rounding, .rounding = rounding});
    return best;
}
