#include "api/intake.h"

#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "db/jobs.h"
#include "src/base/file.h"

/* Room for 40 million numbers. */
#define TREE_BYTES_MAX (INT64_C(2) << 30)
enum { BYTES_PER_ALLOCATION = 16 };

static pthread_mutex_t large_body = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int64_t tree_bytes_left = INT64_MAX;

static void *counted_malloc(size_t bytes) {
    if (tree_bytes_left != INT64_MAX) tree_bytes_left -= (int64_t)bytes + BYTES_PER_ALLOCATION;
    return tree_bytes_left < 0 ? NULL : malloc(bytes);
}

__attribute__((constructor)) static void allocator_install(void) {
    json_set_alloc_funcs(counted_malloc, free);
}

void json_turn_end(struct intake *intake) {
    if (!intake->has_turn) return;
    malloc_trim(0);
    pthread_mutex_unlock(&large_body);
    intake->has_turn = false;
}

static const char *hint_for(const json_error_t *problem, struct span text) {
    if (strstr(problem->text, "'NaN'") || strstr(problem->text, "'Infinity'"))
        return ". Write it as a string: \"NaN\", \"Infinity\"";
    if (json_error_code(problem) == json_error_duplicate_key) return ". A field may be given only once";
    if (SPAN_STARTS(text, "%%") || SPAN_STARTS(text, "\x1f\x8b") || SPAN_STARTS(text, "PK") ||
        SPAN_STARTS(text, "\x93NUMPY"))
        return ". This looks like a data file: upload it to /v1/datasets";
    if (SPAN_STARTS(text, "kind=")) return ". Send fields as a form with curl -F, not -d";
    if (json_error_code(problem) == json_error_invalid_utf8) return ". Save it as UTF-8";
    return "";
}

enum status json_body_text(struct intake *intake, const struct new_file *body, struct span *text) {
    int64_t size = body->bytes;
    if (size > JSON_BODY_MAX)
        return fail(&intake->x->err, ERR_TOO_LARGE, "a part that is not a file has more than %lld bytes",
                    (long long)JSON_BODY_MAX);
    text->at = body->content;
    if (!body->content) {
        if (!intake->has_turn) pthread_mutex_lock(&large_body);
        intake->has_turn = true;
        TRY(arena_map_file(&intake->arena, body->path, &text->at, &size));
    }
    text->end = text->at + size;
    return text_to_utf8(&intake->arena, text);
}

static enum status text_parse(struct intake *intake, struct span text, json_t **json) {
    struct error *err = &intake->x->err;
    json_error_t problem;
    size_t flags = JSON_REJECT_DUPLICATES | JSON_DECODE_ANY;
    tree_bytes_left = TREE_BYTES_MAX - intake->tree_bytes;
    *json = json_loadb(text.at, (size_t)span_size(text), flags, &problem);
    /* JavaScript writes 1e20 as a whole number, which is beyond jansson's. */
    if (!*json && tree_bytes_left >= 0 && json_error_code(&problem) == json_error_numeric_overflow) {
        tree_bytes_left = TREE_BYTES_MAX - intake->tree_bytes;
        *json = json_loadb(text.at, (size_t)span_size(text), flags | JSON_DECODE_INT_AS_REAL, &problem);
    }
    bool exhausted = tree_bytes_left < 0;
    if (*json) intake->tree_bytes = TREE_BYTES_MAX - tree_bytes_left;
    tree_bytes_left = INT64_MAX;
    if (*json) return OK;
    if (exhausted)
        return fail(err, ERR_TOO_LARGE,
                    "the JSON has more than about 40 million values; upload large arrays as files");
    if (span_size(text) == 0)
        return fail(
            err, ERR_UNREADABLE,
            "the body is empty; send a JSON request such as {\"kind\": \"linear\", \"matrix\": [[2]]}");
    return fail(err, ERR_UNREADABLE, "the JSON is malformed at line %d, column %d: %s%s", problem.line,
                problem.column, problem.text, hint_for(&problem, text));
}

/* A long list stands in the tree as [MARK, its number], with a mark that no client can know. */
static enum status marks_write(struct intake *intake, struct span text, FILE *marked) {
    struct long_list list;
    for (struct span rest = text; long_list_find(&rest, SHOWN_VALUES_MAX, &list); text = rest) {
        struct long_list *lists = reallocarray(intake->lists, (size_t)intake->list_count + 1, sizeof *lists);
        if (!lists) return fail_memory(&intake->x->err);
        if (intake->list_count == 0) intake->mark = id_new();
        intake->lists = lists;
        lists[intake->list_count] = list;
        fwrite(text.at, 1, (size_t)(list.text.at - text.at), marked);
        fprintf(marked, "[\"%s\", %d]", intake->mark.text, intake->list_count++);
    }
    fwrite(text.at, 1, (size_t)span_size(text), marked);
    return OK;
}

enum status json_body_parse(struct intake *intake, const struct new_file *body, json_t **json) {
    struct span text;
    TRY(json_body_text(intake, body, &text));
    if (span_size(text) <= SHOWN_VALUES_MAX) return text_parse(intake, text, json);
    SCOPED(memory_free) char *marked = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&marked, &size);
    if (!stream) return fail_memory(&intake->x->err);
    enum status status = marks_write(intake, text, stream);
    if (fclose(stream) != 0) return fail_memory(&intake->x->err);
    TRY(status);
    status = text_parse(intake, (struct span){marked, marked + size}, json);
    /* A fault is named by its place in the text as it was sent. */
    return status == ERR_UNREADABLE && (int64_t)size != span_size(text) ? text_parse(intake, text, json)
                                                                        : status;
}

const struct long_list *json_long_list(const struct intake *intake, const json_t *json) {
    const char *mark = json_string_value(json_array_get(json, 0));
    json_int_t number = json_integer_value(json_array_get(json, 1));
    return mark && number >= 0 && number < intake->list_count && strcmp(mark, intake->mark.text) == 0
               ? &intake->lists[number]
               : NULL;
}

enum status json_long_lists_restore(struct intake *intake, json_t *json) {
    const char *key;
    json_t *member;
    json_object_foreach (json, key, member) {
        const struct long_list *list = json_long_list(intake, member);
        TRY(list ? text_parse(intake, list->text, &member) : json_long_lists_restore(intake, member));
        if (list && json_object_set_new(json, key, member)) return fail_memory(&intake->x->err);
    }
    for (size_t k = 0; k < json_array_size(json); k++)
        TRY(json_long_lists_restore(intake, json_array_get(json, k)));
    return OK;
}
