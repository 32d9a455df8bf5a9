/* What a run writes: snapshots as it goes, checkpoints, and its outputs and result. */
#include "src/kinds/reaction_diffusion/simulation.h"

#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

#include "src/base/json.h"
#include "src/kinds/input.h"

#define TIMES_OUTPUT "snapshot-times"
#define NOTES_OUTPUT "resume-notes"

struct array simulation_fields(const struct simulation *s, const struct symbol *group) {
    struct array array = model_shape_of(&s->model, group);
    array.dtype = s->march.grid.is_narrow ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
    if (s->march.host)
        array.data =
            (const char *)s->march.host + (int64_t)group->which * s->model.cells * dtype_bytes(array.dtype);
    return array;
}

static const char *series_name(const struct symbol *group, bool is_means, char name[OUTPUT_NAME_MAX]) {
    snprintf(name, OUTPUT_NAME_MAX, "%s-%s", group->name, is_means ? "means" : "snapshots");
    return name;
}

enum status record_plan(struct simulation *s) {
    double bytes = 0;
    for (int k = 0; k < s->model.group_count; k++) {
        struct array fields = simulation_fields(s, &s->model.groups[k]);
        bytes += s->timetable.is_pictured[k]
                     ? (double)array_bytes(&fields) * (double)s->timetable.snapshot_count
                     : 0;
    }
    struct statvfs disk;
    if (bytes == 0 || s->params->steady_tolerance > 0 || statvfs(".", &disk) != 0) return OK;
    double room = (double)disk.f_bavail * (double)disk.f_frsize;
    if (bytes <= room) return OK;
    error_set(
        s->task->run.err, ERR_DISK_FULL, "snapshots",
        "take %.3g GB, and the server has %.3g GB free; ask for fewer, or name the fields in snapshot_fields",
        bytes / 1e9, room / 1e9);
    return ERR_DISK_FULL;
}

static struct array as_one_row(struct array array) {
    memmove(array.shape + 1, array.shape, sizeof *array.shape * (size_t)array.rank++);
    array.shape[0] = 1;
    return array;
}

enum status record_snapshot(struct simulation *s) {
    struct task *task = s->task;
    char name[OUTPUT_NAME_MAX];
    double means[FIELDS_OF_A_MODEL_MAX];
    for (int k = 0; k < s->model.group_count; k++) {
        const struct symbol *group = &s->model.groups[k];
        struct array fields = simulation_fields(s, group), listed = fields;
        for (int field = 0; field < group->count; field++)
            means[field] = s->march.measures[group->which + field].sum / s->model.cells;
        listed.dtype = DTYPE_FLOAT64, listed.rank = group->value.rank, listed.data = means;
        TRY(task->append(task, series_name(group, true, name), as_one_row(listed)));
        if (!s->timetable.is_pictured[k]) continue;
        TRY(march_save(&s->march));
        TRY(task->append(task, series_name(group, false, name), as_one_row(fields)));
    }
    s->snapshots++;
    return task->append(task, TIMES_OUTPUT, array_vector(DTYPE_FLOAT64, &s->march.at.t, 1));
}

static json_t *summary_of(const struct field_measure *measures, int count, int32_t cells) {
    struct field_measure all = measure_empty();
    for (int k = 0; k < count; k++) measure_merge(&all, &measures[k]);
    return json_pack("{so so so}", "min", json_from_double(all.min), "mean",
                     json_from_double(all.sum / count / cells), "max", json_from_double(all.max));
}

static json_t *result_view(const struct simulation *s) {
    const struct march *march = &s->march;
    json_t *fields = json_object();
    for (const struct symbol *group = s->model.groups; group < s->model.groups + s->model.group_count;
         group++) {
        json_t *summary = summary_of(&march->measures[group->which], group->count, s->model.cells),
               *each = group->value.rank ? json_array() : NULL;
        for (int k = 0; each && k < group->count; k++)
            json_array_append_new(each, summary_of(&march->measures[group->which + k], 1, s->model.cells));
        if (each) json_object_set_new(summary, "each", each);
        json_object_set_new(fields, group->name, summary);
    }
    enum stepper stepper = march->stepper != STEPPER_AUTO ? march->stepper
                           : march->at.is_stabilised      ? STEPPER_RKC
                                                          : STEPPER_RK45;
    return json_pack("{sI sf sf ss so* sI sI so* so}", "steps", (json_int_t)march->at.steps, "t", march->at.t,
                     "dt", march->at.last_dt, "stepper", stepper_names[stepper], "tolerance",
                     march->tolerance > 0 ? json_real(march->tolerance) : NULL, "rejected_steps",
                     (json_int_t)march->at.rejected, "evaluations", (json_int_t)march->at.evaluations,
                     "steady", march->steady_tolerance > 0 ? json_boolean(march->is_steady) : NULL, "fields",
                     fields);
}

/* The position, then each field's scale. Their layout is part of the data format. */
static struct array notes_of(const struct simulation *s) {
    size_t bytes = sizeof s->march.at + sizeof *s->march.scales * (size_t)s->model.field_count;
    return array_vector(DTYPE_FLOAT64, s->notes, (int64_t)(bytes / sizeof *s->notes));
}

enum status record_outputs(struct simulation *s, bool is_final) {
    struct task *task = s->task;
    TRY(march_save(&s->march));
    for (int k = 0; k < s->model.group_count; k++)
        TRY(task_output(task, s->model.groups[k].name, simulation_fields(s, &s->model.groups[k])));
    if (is_final) task->result = result_view(s);
    if (s->embellish) TRY(s->embellish(s, task->result));
    if (is_final) return OK;
    if (!s->notes) TRY(ALLOC(task->run.host, s->notes, notes_of(s).shape[0]));
    memcpy(mempcpy(s->notes, &s->march.at, sizeof s->march.at), s->march.scales,
           sizeof *s->march.scales * (size_t)s->model.field_count);
    return task_output(task, NOTES_OUTPUT, notes_of(s));
}

/* The stored file may have grown since the checkpoint. */
static enum status series_resume(struct simulation *s, const char *name) {
    struct array rows;
    TRY(input_checkpoint(s->task, name, &rows));
    if (!rows.data) return OK;
    if (rows.shape[0] < s->snapshots)
        return fail(s->task->run.err, ERR_INTERNAL, "the checkpoint of %s is damaged", name);
    rows.shape[0] = s->snapshots;
    return s->task->append(s->task, name, rows);
}

enum status record_resume(struct simulation *s, bool *resumed) {
    struct array notes, expected = notes_of(s);
    TRY(input_checkpoint(s->task, NOTES_OUTPUT, &notes));
    *resumed = notes.data && array_bytes(&notes) == array_bytes(&expected);
    if (!*resumed) return OK;
    memcpy(&s->march.at, notes.data, sizeof s->march.at);
    memcpy(s->march.scales, (const char *)notes.data + sizeof s->march.at,
           sizeof *s->march.scales * (size_t)s->model.field_count);
    s->snapshots = (int64_t)fmin(s->march.at.stop, (double)s->timetable.snapshot_count);
    for (const struct symbol *group = s->model.groups; group < s->model.groups + s->model.group_count;
         group++) {
        char name[OUTPUT_NAME_MAX];
        struct array saved, fields = simulation_fields(s, group);
        TRY(input_checkpoint(s->task, group->name, &saved));
        if (!saved.data || array_bytes(&saved) != array_bytes(&fields))
            return fail(s->task->run.err, ERR_INTERNAL, "the checkpoint of %s is damaged", group->name);
        memcpy((void *)fields.data, saved.data, (size_t)array_bytes(&fields));
        TRY(series_resume(s, series_name(group, true, name)));
        TRY(series_resume(s, series_name(group, false, name)));
    }
    return series_resume(s, TIMES_OUTPUT);
}
