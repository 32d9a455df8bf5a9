/* From the words of a command to a multipart form. The daemon reads each part by its field's type. */
#include "src/cli/cli.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "src/base/text.h"
#include "src/kinds/fields.h"

struct part {
    char *name, *text; /* with no text, it is its input */
    struct input input;
    bool is_json; /* the daemon takes a part with a file's name for data */
};

struct form {
    struct id key;
    int count;
    struct part parts[PARTS_MAX];
};

/* Takes over both texts. */
static enum status text_add(struct form *form, char *name, char *text, struct error *err) {
    if (form->count == PARTS_MAX) {
        free(name), free(text);
        return fail(err, ERR_TOO_LARGE, "a request has at most %d fields and files", PARTS_MAX);
    }
    form->parts[form->count++] = (struct part){name, text, {.file = -1}};
    return OK;
}

static enum status file_add(struct form *form, char *name, const char *path, struct error *err) {
    TRY(text_add(form, name, NULL, err));
    struct input *input = &form->parts[form->count - 1].input;
    TRY(input_open(path, input, err));
    const char *ending = strrchr(path, '.');
    form->parts[form->count - 1].is_json = ending && strcasecmp(ending, ".json") == 0;
    if (form->parts[form->count - 1].is_json) return OK;
    /* The reply does not say plainly which file of a sweep has which id. */
    input_recall(input, strncmp(name, ATTACHMENT, strlen(ATTACHMENT)) == 0);
    return OK;
}

/* 1e-6,1e-9 or cg,minres or @a.mtx,@b.mtx */
static enum status swept_add(struct form *form, const char *name, const char *items, struct error *err) {
    json_auto_t *list = json_array();
    TEXT(copy, "%s", items);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        if (*item == '@') {
            json_array_append_new(list, json_pack("{so}", ATTACHMENT, json_sprintf("%d", form->count)));
            TRY(file_add(form, text_of(ATTACHMENT ".%d", form->count), item + 1, err));
        } else
            json_array_append_new(list, field_from_text(&(struct field){.type = FIELD_JSON}, item));
    }
    return text_add(form, text_of("%s", name), json_dumps(list, JSON_COMPACT), err);
}

static enum status field_add(struct form *form, const char *word, struct error *err) {
    const char *value = strchr(word, '=');
    if (!value || value == word)
        return fail(err, ERR_INVALID, "\"%s\" must be FIELD=VALUE or FIELD=@FILE", word);
    TEXT(name, "%.*s", (int)(value++ - word), word);
    if (strncmp(name, "sweep.", strlen("sweep.")) == 0 && *value != '[')
        return swept_add(form, name, value, err);
    if (value[0] == '@' && value[1] != '@') return file_add(form, text_of("%s", name), value + 1, err);
    return text_add(form, text_of("%s", name), text_of("%s", value + (*value == '@')), err);
}

/* Deletes what a dotted name would set. A sweep's own keys have dots in them. */
static void member_delete(json_t *object, const char *name) {
    if (json_object_del(object, name) == 0 || !strchr(name, '.')) return;
    TEXT(first, "%.*s", (int)strcspn(name, "."), name);
    json_t *member = json_object_get(object, first);
    member_delete(member, strchr(name, '.') + 1);
}

static json_t *request_parse(const struct input *input) {
    size_t size = (size_t)input->facts.st_size;
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, input->file, 0);
    if (bytes == MAP_FAILED) return NULL;
    struct error unreported;
    struct pool pool = pool_of_host(INT64_MAX, &unreported);
    SCOPED(arena_release) struct arena arena = {.pool = &pool};
    struct span text = {bytes, bytes + size};
    json_t *json = text_to_utf8(&arena, &text) == OK
                       ? json_loadb(text.at, (size_t)span_size(text), JSON_REJECT_DUPLICATES, NULL)
                       : NULL;
    munmap(bytes, size);
    return json;
}

/* Words override the file. One that does not parse goes as it is, for the daemon to say why. */
static void request_override(struct part *request, char **words) {
    json_auto_t *json = *words ? request_parse(&request->input) : NULL;
    if (!json_is_object(json)) return;
    for (; *words; words++) {
        TEXT(name, "%.*s", (int)strcspn(*words, "="), *words);
        member_delete(json, name);
        json_t *sweep = json_object_get(json, "sweep");
        if (json_object_del(sweep, name) == 0 && json_object_size(sweep) == 0) json_object_del(json, "sweep");
        for (size_t k = 0; k < json_array_size(sweep); k++) member_delete(json_array_get(sweep, k), name);
    }
    request->text = json_dumps(json, JSON_COMPACT);
}

enum status form_open(struct cli *cli, struct form **opened) {
    struct form *form = *opened = calloc(1, sizeof *form);
    if (!form) abort();
    form->key = id_new();
    char **words = cli->words;
    if (!*words)
        return fail(&cli->err, ERR_INVALID, "name a kind or a JSON file; gpusolve help lists the kinds");
    if (!strchr(*words, '=') && (strpbrk(*words, "./") || strcmp(*words, "-") == 0)) {
        TRY(text_add(form, text_of("job"), NULL, &cli->err));
        TRY(input_open(*words++, &form->parts->input, &cli->err));
        request_override(form->parts, words);
    } else if (!strchr(*words, '='))
        TRY(text_add(form, text_of("kind"), text_of("%s", *words++), &cli->err));
    for (; *words; words++) TRY(field_add(form, *words, &cli->err));
    return OK;
}

void form_close(struct form **closing) {
    struct form *form = *closing;
    for (int k = 0; form && k < form->count; k++) {
        free(form->parts[k].name);
        free(form->parts[k].text);
        input_close(&form->parts[k].input);
    }
    free(form);
}

const char *form_key(const struct form *form) {
    return form->key.text;
}

curl_mime *form_mime(struct form *form, CURL *curl) {
    curl_mime *mime = curl_mime_init(curl);
    for (struct part *part = form->parts; part < form->parts + form->count; part++) {
        curl_mimepart *made = curl_mime_addpart(mime);
        if (!made) abort();
        curl_mime_name(made, part->name);
        TEXT(reference, "{\"dataset\": \"%s\"}", part->input.id);
        if (part->text || part->input.id[0]) {
            curl_mime_data(made, part->text ? part->text : reference, CURL_ZERO_TERMINATED);
            continue;
        }
        part->input.position = 0;
        if (!part->is_json) curl_mime_filename(made, "file");
        curl_mime_data_cb(made, part->input.facts.st_size, input_read, input_seek, NULL, &part->input);
    }
    return mime;
}

int64_t form_bytes(const struct form *form) {
    int64_t bytes = 0;
    for (const struct part *part = form->parts; part < form->parts + form->count; part++)
        bytes += part->text || part->input.id[0] ? 0 : part->input.facts.st_size;
    return bytes;
}

enum status form_confirm(struct cli *cli, struct form *form) {
    for (struct part *part = form->parts; part < form->parts + form->count; part++) {
        json_auto_t *file = NULL;
        TRY(input_confirm(cli, &part->input, &file));
    }
    return OK;
}

/* Whether a sweep has set the field, a member of it, or what it is a member of. */
static bool is_swept(const json_t *job, const char *field) {
    const char *name;
    json_t *unused;
    json_object_foreach (json_object_get(job, "swept"), name, unused)
        if (strncmp(name, field, MIN(strlen(name), strlen(field))) == 0) return true;
    return false;
}

void form_remember(const struct form *form, const json_t *work) {
    const json_t *job = work_is_batch(work) ? json_array_get(json_object_get(work, "jobs"), 0) : work;
    for (const struct part *part = form->parts; part < form->parts + form->count; part++) {
        const json_t *value = json_object_get(job, "request");
        TEXT(path, "%s", part->name);
        for (char *rest = path, *name; (name = strsep(&rest, "."));) value = json_object_get(value, name);
        if (part->text || part->is_json || is_swept(job, part->name)) continue;
        input_remember(&part->input, part->input.id[0] ? part->input.id : json_member_text(value, "dataset"));
    }
}
