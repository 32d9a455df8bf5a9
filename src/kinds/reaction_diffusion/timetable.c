#include "src/kinds/reaction_diffusion/timetable.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/json.h"

enum { SNAPSHOTS_MAX = 1000000 };
#define STEPS_MAX 1e13
#define NARROW_TOLERANCE_MIN 1e-6

/* So that 3 × 0.1 is 0.3. */
static double rounded(double time) {
    char text[32];
    snprintf(text, sizeof text, "%.15g", time);
    return strtod(text, NULL);
}

static enum status stops_read(const struct model *m, const struct grid_params *params,
                              struct timetable *table) {
    const json_t *given = params->snapshots.json,
                 *every = json_object_size(given) == 1 ? json_object_get(given, "every") : NULL;
    double span = params->t_end - params->t_start, count = (double)json_array_size(given),
           interval = json_number_value(every);
    double slack = 1e-14 * fmax(fabs(params->t_start), fabs(params->t_end));
    int64_t whole;
    if (interval > 0)
        count = floor((span + slack) / interval);
    else if (json_to_integer(given, &whole) && whole >= 0)
        count = (double)whole, interval = whole ? span / count : 0;
    else if (given && !json_is_array(given))
        return fail_field(m->err, "snapshots",
                          "must be a count, a list of times, or an interval such as {\"every\": 0.1}");
    if (count > SNAPSHOTS_MAX)
        return fail_field(m->err, "snapshots", "are more than the limit of %d", SNAPSHOTS_MAX);
    table->snapshot_count = (int64_t)count;
    TRY(ALLOC(m->arena, table->stops, table->snapshot_count + 1));
    for (int64_t k = 0; k < table->snapshot_count; k++) {
        const json_t *listed = json_array_get(given, (size_t)k);
        double time =
            listed ? json_number_value(listed) : rounded(params->t_start + (double)(k + 1) * interval);
        if (fabs(time - params->t_end) <= 2 * slack) time = params->t_end;
        if ((listed && !json_is_number(listed)) || time < params->t_start || time > params->t_end ||
            (k && time <= table->stops[k - 1]))
            return fail_field(m->err, "snapshots",
                              "must be times that rise from t_start to t_end, and element [%lld] is not",
                              (long long)k);
        table->stops[k] = time;
    }
    table->stop_count = table->snapshot_count;
    if (!table->stop_count || table->stops[table->stop_count - 1] < params->t_end)
        table->stops[table->stop_count++] = params->t_end;
    return OK;
}

static enum status pictured_read(struct model *m, const json_t *names, struct timetable *table) {
    TRY(ALLOC(m->arena, table->is_pictured, m->group_count));
    memset(table->is_pictured, !names, (size_t)m->group_count);
    for (size_t k = 0; names && k < (json_is_array(names) ? json_array_size(names) : 1); k++) {
        const char *name = json_string_value(json_is_array(names) ? json_array_get(names, k) : names);
        struct symbol *field;
        if (!name) return fail_field(m->err, "snapshot_fields", "must be a list of the names of fields");
        TRY(model_field_find(m, name, "snapshot_fields", &field, &(struct given){0}));
        table->is_pictured[field - m->groups] = true;
    }
    return OK;
}

enum status timetable_read(struct model *m, const struct grid_params *params, struct timetable *table) {
    /* Whether a fixed step keeps a carried field at or above 0 depends on speeds that the run has yet to
     * find. */
    bool has_carried = memchr(m->is_carried, true, (size_t)m->field_count);
    bool must_adapt = params->tolerance > 0 || params->stepper >= STEPPER_RK45 ||
                      (params->stepper == STEPPER_AUTO && has_carried);
    *table = (struct timetable){.is_adaptive = must_adapt || params->dt == 0,
                                .stepper = (enum stepper)params->stepper};
    if (!table->is_adaptive && table->stepper == STEPPER_AUTO) table->stepper = STEPPER_EULER;
    if (params->t_end < params->t_start)
        return fail_field(m->err, "t_end", "is before t_start, %.15g", params->t_start);
    if (m->normals && table->stepper == STEPPER_AUTO) table->stepper = STEPPER_RK45;
    if (m->normals && table->stepper == STEPPER_RKC)
        return fail_field(m->err, "stepper",
                          "rkc takes steps so long that they would smooth `noise` away; use another");
    if (params->precision == PRECISION_FLOAT32 && params->tolerance > 0 &&
        params->tolerance < NARROW_TOLERANCE_MIN)
        return fail_field(m->err, "tolerance", "is below %g, the least that float32 can hold to; use float64",
                          NARROW_TOLERANCE_MIN);
    if (params->dt > 0 && (params->t_end - params->t_start) / params->dt > STEPS_MAX)
        return fail_field(m->err, "dt", "needs more than the limit of %g steps", STEPS_MAX);
    TRY(stops_read(m, params, table));
    return pictured_read(m, params->snapshot_fields.json, table);
}
