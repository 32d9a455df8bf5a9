#include "api/form.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/multipart.h"
#include "src/base/json.h"
#include "src/base/protocol.h"
#include "src/base/text.h"
#include "src/kinds/array_spec.h"
#include "src/kinds/kind.h"

struct part {
    char name[PATH_TEXT_MAX];
    bool is_file;
    struct spool *spool;
    struct new_file content;
};

struct form {
    struct error *err;
    struct multipart parser;
    int count;
    struct part parts[PARTS_MAX];
};

/* ---- Receiving. */

static enum status part_begin(void *context, const char *name, bool is_file) {
    struct form *form = context;
    if (form->count) spool_end(form->parts[form->count - 1].spool);
    if (form->count == PARTS_MAX)
        return fail(form->err, ERR_TOO_LARGE, "the form has more than %d parts", PARTS_MAX);
    struct part *part = &form->parts[form->count++];
    snprintf(part->name, sizeof part->name, "%s", name);
    part->is_file = is_file;
    return spool_open(&part->spool, form->err);
}

static enum status part_add(void *context, const char *bytes, size_t size) {
    struct form *form = context;
    return spool_add(form->parts[form->count - 1].spool, bytes, size, form->err);
}

enum status form_open(struct exchange *x) {
    const char *type = exchange_header(x, MHD_HTTP_HEADER_CONTENT_TYPE);
    if (!multipart_is_named(type)) return OK;
    struct form *form = x->form = calloc(1, sizeof *form);
    if (!form) return fail_memory(&x->err);
    form->err = &x->err;
    form->parser =
        (struct multipart){.part_begin = part_begin, .part_add = part_add, .context = form, .err = &x->err};
    return multipart_open(&form->parser, type);
}

enum status form_add(struct form *form, const char *bytes, size_t size) {
    return multipart_add(&form->parser, bytes, size);
}

void form_close(struct form **closing) {
    struct form *form = *closing;
    if (!form) return;
    for (int k = 0; k < form->count; k++) spool_close(&form->parts[k].spool);
    free(form);
    *closing = NULL;
}

/* ---- From parts to a request. */

/* Objects merge, so that rhs=@b.bin and rhs.dtype=float32 meet. Takes the reference to `value`. */
static enum status member_merge(json_t *object, const char *key, json_t *value, const char *name,
                                struct error *err) {
    json_auto_t *owned = value;
    json_t *present = json_object_get(object, key), *member;
    if (!present) return json_object_set(object, key, value) ? fail_memory(err) : OK;
    if (!json_is_object(present) || !json_is_object(value)) return fail_field(err, name, "is given twice");
    json_object_foreach (owned, key, member) TRY(member_merge(present, key, json_incref(member), name, err));
    return OK;
}

static enum status field_set(json_t *request, const char *name, json_t *value, struct error *err) {
    char path[PATH_TEXT_MAX];
    snprintf(path, sizeof path, "%s", name);
    /* The keys of a sweep are themselves dotted names. */
    bool is_swept = strncmp(path, "sweep.", strlen("sweep.")) == 0;
    for (char *dot; (dot = is_swept ? strchr(path, '.') : strrchr(path, '.')); *dot = 0)
        value = json_pack("{so}", dot + 1, value);
    return value ? member_merge(request, path, value, name, err)
                 : fail_field(err, "", "a part's name is not UTF-8");
}

/* The declared field that a part sets, or sets a member of. NULL for a sweep. */
static enum status field_of(const json_t *request, const char *name, const struct field **field,
                            struct error *err) {
    char first[PATH_TEXT_MAX];
    snprintf(first, sizeof first, "%.*s", (int)strcspn(name, "."), name);
    *field = NULL;
    if (strcmp(first, "sweep") == 0) return OK;
    static const struct field attachment = {ATTACHMENT, .type = FIELD_NAMED_ARRAYS};
    if (strcmp(first, ATTACHMENT) == 0) return *field = &attachment, OK;
    const struct field *tables[] = {common_fields, NULL, NULL};
    if (strcmp(first, "kind") != 0) {
        const struct kind *kind;
        TRY(kind_of(request, &kind, err));
        tables[1] = kind->fields;
    }
    return fields_find(tables, "field", first, field, err);
}

/* The last part of a dotted name, if it is a member of an array field; otherwise "". */
static const char *array_member(const struct field *field, const char *name) {
    const char *dot = strrchr(name, '.');
    bool is_member = field && dot &&
                     (field->type == FIELD_ARRAY || field->may_be_one ||
                      (field->type == FIELD_NAMED_ARRAYS && dot != strchr(name, '.')));
    return is_member ? dot + 1 : "";
}

static json_t *text_value(const struct field *field, const char *name, const char *text) {
    const char *member = array_member(field, name);
    bool is_shape = strcmp(*member ? member : name, "shape") == 0;
    if (array_spec_member_is_text(member)) return json_from_text(text);
    if (is_shape && strspn(text, "0123456789, ") == strlen(text)) {
        json_auto_t *bracketed = json_sprintf("[%s]", text);
        return field_from_text(&(struct field){.type = FIELD_ARRAY},
                               bracketed ? json_string_value(bracketed) : "");
    }
    return field_from_text(field && !strchr(name, '.') ? field : &(struct field){.type = FIELD_ARRAY}, text);
}

static enum status part_blame(const struct part *part, struct error *err) {
    error_set(err, err->status, part->name, "%s", err->detail);
    return err->status;
}

static enum status part_value(struct intake *intake, const struct field *field, struct part *part,
                              json_t **value) {
    struct error *err = &intake->x->err;
    const char *member = array_member(field, part->name);
    bool is_array = field && (field->type == FIELD_ARRAY || field->may_be_one ||
                              (field->type == FIELD_NAMED_ARRAYS && strchr(part->name, '.')));
    bool takes_files = is_array && !array_spec_member_is_text(member) && strcmp(member, "shape") != 0;
    struct span text;
    if (!takes_files || !part->is_file) {
        TRY(json_body_text(intake, &part->content, &text));
        struct span whole = text;
        while (text.at < text.end && strchr("\r\n ", *text.at) && (!field || field->type != FIELD_TEXT))
            text.at++;
        while (text.at < text.end && strchr("\r\n", text.end[-1])) text.end--;
        bool is_json =
            (!field || field->type >= FIELD_ARRAY) && (SPAN_STARTS(text, "[") || SPAN_STARTS(text, "{"));
        if (is_json && json_body_parse(intake, whole, value) != OK) return part_blame(part, err);
        if (is_json) return OK;
        /* Several lines, or a very long one, are a file's content, as curl -F 'matrix=<A.mtx' sends it. */
        if (!takes_files ||
            (part->content.bytes <= INLINE_FILE_MAX && !memchr(text.at, '\n', (size_t)span_size(text)))) {
            if (intake_reserve(intake, JSON_BYTES_PER_CHARACTER * span_size(text)) != OK)
                return part_blame(part, err);
            json_auto_t *terminated = json_stringn_nocheck(text.at, (size_t)span_size(text));
            *value = terminated ? text_value(field, part->name, json_string_value(terminated)) : NULL;
            return *value ? OK : fail_memory(err);
        }
    }
    if (part->content.bytes == 0) return fail_field(err, part->name, "the file is empty");
    return intake_attach(intake, &part->spool, &part->content, value);
}

/* Replaces each {"attachment": NAME} by the file of the part attachment.NAME, and notes NAME in `used`. */
static enum status attachments_place(json_t *json, const json_t *attachments, json_t *used,
                                     struct error *err) {
    const char *key, *name = json_member_text(json, ATTACHMENT);
    json_t *member, *file = name ? json_object_get(attachments, name) : NULL;
    if (file)
        return json_object_set_new(used, name, json_true()) || json_object_del(json, ATTACHMENT) ||
                       json_object_update(json, file)
                   ? fail_memory(err)
                   : OK;
    json_object_foreach (json, key, member) TRY(attachments_place(member, attachments, used, err));
    for (size_t k = 0; k < json_array_size(json); k++)
        TRY(attachments_place(json_array_get(json, k), attachments, used, err));
    return OK;
}

static enum status attachments_resolve(json_t *request, struct error *err) {
    json_auto_t *attachments = json_incref(json_object_get(request, ATTACHMENT));
    json_auto_t *used = json_object();
    if (!json_is_object(attachments)) return OK;
    json_object_del(request, ATTACHMENT);
    TRY(attachments_place(request, attachments, used, err));
    const char *name;
    json_t *file;
    json_object_foreach (attachments, name, file)
        if (!json_object_get(used, name))
            return fail_field(err, ATTACHMENT, "nothing in the request is {\"attachment\": \"%s\"}", name);
    return OK;
}

static enum status part_apply(struct intake *intake, struct part *part, json_t *request) {
    struct error *err = &intake->x->err;
    if (strcmp(part->name, "job") == 0) {
        json_auto_t *job = NULL;
        struct span text;
        TRY(json_body_text(intake, &part->content, &text));
        TRY(json_body_parse(intake, text, &job));
        if (!json_is_object(job))
            return fail_field(err, "job", "must be a JSON object, not %s", json_type_name(job));
        const char *key;
        json_t *value;
        json_object_foreach (job, key, value) TRY(member_merge(request, key, json_incref(value), key, err));
        return OK;
    }
    const struct field *field;
    json_t *value = NULL;
    TRY(field_of(request, part->name, &field, err));
    TRY(part_value(intake, field, part, &value));
    return field_set(request, part->name, value, err);
}

enum status form_request(struct form *form, struct intake *intake, json_t **request) {
    TRY(multipart_end(&form->parser));
    if (form->count) spool_end(form->parts[form->count - 1].spool);
    for (struct part *part = form->parts; part < form->parts + form->count; part++)
        TRY(spool_finish(part->spool, true, &part->content, form->err));
    *request = json_object();
    /* The kind comes first, since it gives the other fields their types. */
    for (int round = 0; round < 2; round++)
        for (struct part *part = form->parts; part < form->parts + form->count; part++)
            if ((strcmp(part->name, "job") == 0 || strcmp(part->name, "kind") == 0) == (round == 0))
                TRY(part_apply(intake, part, *request));
    return attachments_resolve(*request, form->err);
}
