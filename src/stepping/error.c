/* What a step's error is measured against. It is the field's largest magnitude, and for whatever can grow
 * back also each cell's own, since growth would raise an error along with the value. */
#include "src/stepping/march.h"

/* A field that cannot grow back is followed in relative terms only down to this share of its peak. */
#define PEAK_SHARE 1e-6
/* A field counts as having one sign if its values of the other sign are smaller than this share. */
#define ONE_SIGN_SHARE 1e-3
/* Clipping adds to a field's total, so it may take off only this share of the tolerance. */
#define CLIPPED_SHARE 1e-3

/* Below this size, differences between values are lost to underflow. */
static double size_min(const struct march *m) {
    return m->grid.is_narrow ? 1e-31 : 1e-290;
}

/* Terms that cancel leave rounding errors of their own size. So a field of either sign that others feed is
 * followed only as far down as all such fields have fallen together. Gives that share of their peaks. */
static double common_decline(const struct march *m) {
    double share = 0;
    for (int field = 0; field < m->grid.slopes->outputs; field++) {
        struct field_traits traits = march_traits(m, field);
        if (traits.may_regrow && !traits.stays_positive && m->scales[field].peak > 0)
            share = fmax(share, m->scales[field].now / m->scales[field].peak);
    }
    return share;
}

/* Cells near a line on which the field changes sign are small, but not rare. */
static bool has_rare_cells(struct field_traits traits, const struct field_measure *trial) {
    bool has_one_sign = fmin(-trial->min, trial->max) <= ONE_SIGN_SHARE * measure_magnitude(trial);
    return traits.may_regrow && (has_one_sign || !traits.is_coupled);
}

static double field_ratio(const struct march *m, int field, double decline, double length) {
    const struct field_measure *trial = &m->trial[field];
    const struct field_scale *scale = &m->scales[field];
    struct field_traits traits = march_traits(m, field);
    if (!isfinite(trial->sum + trial->error_sum)) return INFINITY;
    /* If a field rises from 0 as a high power of t, no step is short enough to start it. */
    if (scale->peak == 0 && length <= 1e-13 * fmin(m->span, 1 / m->rate)) return 0;
    double kept_share = !traits.may_regrow ? 1 : traits.is_fed && !traits.stays_positive ? decline : 0;
    double size = fmax(scale->now, measure_magnitude(trial));
    double least = fmax(size_min(m), kept_share * PEAK_SHARE * scale->peak);
    double error = trial->error_max;
    if (traits.is_clipped) error = fmax(error, -trial->min / CLIPPED_SHARE);
    error /= fmax(size, least);
    if (size > least && has_rare_cells(traits, trial)) error = fmax(error, trial->relative_error_max);
    return fmin(error / m->tolerance, DBL_MAX);
}

/* Leaves each cell's growth in the first slope's place. Where that depends on time, it is the mean of both
 * ends of the step. */
static enum status growth_evaluate(struct march *m, double length) {
    bool uses_both_ends = m->growth.slopes->uses_clock;
    struct stage stages[] = {{.slope.wide = 0.5}, {.slope.wide = uses_both_ends ? 0.5 : 1, .at = 1}};
    stages[1].extra[EXTRA_RUNNING].wide = uses_both_ends;
    struct grid_step step = {stages, 2, length, {m->at.t}};
    for (int end = !uses_both_ends; end < 2; end++) {
        struct grid_launch launch =
            grid_launch_for(&m->growth, &step, end, 1, &m->buffers, end ? m->buffers.next : m->buffers.state,
                            march_extra(m, end ? EXTRA_FIRST_SLOPE : EXTRA_RUNNING));
        TRY(m->run->backend->grid->stage(m->run->stream, &m->growth, &launch));
    }
    return OK;
}

/* The device measures all fields against one ceiling. That of the field that is nearest to its own serves
 * best. */
static double nearest_ceiling(const struct march *m) {
    double nearest = 0, least = INFINITY;
    for (int field = 0; field < m->grid.slopes->outputs; field++) {
        double ceiling = march_traits(m, field).ceiling;
        if (ceiling == 0) continue;
        double gap =
            fmin(fabs(1 - m->measures[field].max / ceiling), fabs(1 - m->measures[field].min / ceiling));
        if (gap < least) nearest = ceiling;
        least = fmin(least, gap);
    }
    return nearest;
}

enum status error_judge(struct march *m, enum stepper stepper, double length, double *worst) {
    double ceiling = nearest_ceiling(m);
    if (m->growth_program) TRY(growth_evaluate(m, length));
    struct measure_args args = {.values = m->buffers.next,
                                .before = m->buffers.state,
                                .error = m->buffers.spare,
                                .growth = m->growth_program ? march_extra(m, EXTRA_FIRST_SLOPE) : NULL,
                                .is_narrow = m->grid.is_narrow,
                                .error_order = schemes[stepper].error_order,
                                .error_constant = schemes[stepper].error_constant,
                                .length = length,
                                .size_min = size_min(m),
                                .ceiling = ceiling,
                                .gap_min = 4 * march_epsilon(m) * fabs(ceiling) / m->tolerance};
    TRY(m->run->backend->grid->measure(m->run->stream, &m->grid, &args, m->trial));
    double decline = common_decline(m);
    *worst = 0;
    for (int field = 0; field < m->grid.slopes->outputs; field++) {
        double ratio = field_ratio(m, field, decline, length);
        /* Of several that are not finite, the largest has likely spoilt the others. */
        if (ratio > *worst || (isinf(ratio) && m->scales[field].now > m->scales[m->failed_field].now)) {
            *worst = ratio;
            m->failed_field = field;
        }
    }
    return OK;
}

/* A small quantity that may grow back: a field, or its gap from its ceiling. */
struct remnant {
    double size;    /* of the cell that is lost first: any, if cells do not touch, and else the last */
    double largest; /* of any cell */
    double least;   /* that the precision can follow */
    double visible; /* in a result */
    bool is_fed;
};

static struct remnant field_remnant(const struct march *m, int field) {
    struct field_traits traits = march_traits(m, field);
    const struct field_scale *scale = &m->scales[field];
    bool stand_alone = traits.stays_positive && !traits.is_coupled;
    return (struct remnant){.size = stand_alone ? fabs(m->measures[field].min) : scale->now,
                            .largest = scale->now,
                            .least = size_min(m),
                            .visible = fmax(PEAK_SHARE * m->tolerance * scale->peak, 1e3 * size_min(m)),
                            .is_fed = traits.is_fed};
}

static struct remnant gap_remnant(const struct march *m, int field) {
    struct field_traits traits = march_traits(m, field);
    double upper = fabs(traits.ceiling - m->measures[field].max),
           lower = fabs(traits.ceiling - m->measures[field].min);
    double least = 4096 * march_epsilon(m) * fabs(traits.ceiling);
    return (struct remnant){.size = traits.is_coupled ? fmax(upper, lower) : fmin(upper, lower),
                            .largest = fmax(upper, lower),
                            .least = least,
                            .visible = 100 * least};
}

/* A remnant may fall below what the precision holds. That does no harm while it stays away. What is left of
 * it must not grow back, since it would come at the wrong time. Where nothing feeds it, its logarithm is
 * followed too, from the growth in its best cell, since it may have become 0 and never come back. */
static enum status underflow_follow(struct march *m, int field, struct remnant now,
                                    struct underflow *underflow, bool *has_growth) {
    double before = underflow->size, length = m->last_length;
    bool has_level = !now.is_fed && now.largest < now.least;
    bool begins = !underflow->has_happened && now.size > 0 && now.size < fmin(now.least, before);
    underflow->size = now.size;
    /* A leap comes from a source, which makes the past unimportant. */
    underflow->has_happened = (underflow->has_happened || begins) && now.size < 1e3 * fmax(before, now.least);
    if (!underflow->has_happened) return OK;
    if (has_level && !*has_growth) TRY(march_measure(m, march_extra(m, EXTRA_FIRST_SLOPE), NULL, m->trial));
    *has_growth |= has_level;
    if (!has_level) {
        underflow->level = -(double)INFINITY;
    } else if (isfinite(underflow->level) && !begins) {
        underflow->level += (m->trial[field].max + underflow->offset) * length;
    } else if (now.size > 0 && before > now.size) {
        underflow->level = log(now.size);
        underflow->offset = log(now.size / before) / length - m->trial[field].max;
    }
    if (underflow->level < log(now.visible) && now.size < now.visible) return OK;
    m->failure = underflow == &m->underflows[field] ? FAILURE_UNDERFLOW : FAILURE_GAP_LOST;
    m->failed_field = field;
    m->failed_at = m->at.t;
    return ERR_DIVERGED;
}

enum status scales_update(struct march *m) {
    int fields = m->grid.slopes->outputs;
    bool has_growth = false;
    for (int field = 0; field < fields; field++) {
        struct field_scale *scale = &m->scales[field];
        struct field_traits traits = march_traits(m, field);
        scale->now = measure_magnitude(&m->measures[field]);
        scale->peak = fmax(scale->peak, scale->now);
        /* Noise can really kill a field. */
        if (!traits.may_regrow || m->has_kicks) continue;
        TRY(underflow_follow(m, field, field_remnant(m, field), &m->underflows[field], &has_growth));
        if (traits.ceiling != 0)
            TRY(underflow_follow(m, field, gap_remnant(m, field), &m->underflows[fields + field],
                                 &has_growth));
    }
    return OK;
}
