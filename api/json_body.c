#include "api/intake.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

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

enum status json_body_parse(struct intake *intake, const struct new_file *body, json_t **json) {
    struct error *err = &intake->x->err;
    struct span text;
    TRY(json_body_text(intake, body, &text));
    json_error_t problem;
    tree_bytes_left = TREE_BYTES_MAX;
    *json = json_loadb(text.at, (size_t)span_size(text), JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &problem);
    /* JavaScript writes 1e20 as a whole number, which is beyond jansson's. */
    if (!*json && tree_bytes_left >= 0 && json_error_code(&problem) == json_error_numeric_overflow) {
        tree_bytes_left = TREE_BYTES_MAX;
        *json = json_loadb(text.at, (size_t)span_size(text),
                           JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &problem);
    }
    bool exhausted = tree_bytes_left < 0;
    tree_bytes_left = INT64_MAX;
    if (*json) return OK;
    if (exhausted)
        return fail(err, ERR_TOO_LARGE,
                    "the JSON has more than about 40 million values; upload large arrays as files");
    if (body->bytes == 0)
        return fail(
            err, ERR_UNREADABLE,
            "the body is empty; send a JSON request such as {\"kind\": \"linear\", \"matrix\": [[2]]}");
    return fail(err, ERR_UNREADABLE, "the JSON is malformed at line %d, column %d: %s%s", problem.line,
                problem.column, problem.text, hint_for(&problem, text));
}
