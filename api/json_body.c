#include "api/intake.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "db/jobs.h"

enum {
    /* Once a request shows this many numbers in lists, only short ones stay in it. */
    NUMBERS_LEFT_IN_MAX = 50000,
    MARK_TEXT_MAX = 64,
};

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
    if (body->content)
        *text = (struct span){.at = body->content, .end = body->content + size};
    else
        TRY(mappings_add(&intake->mappings, body->path, text));
    return text_to_utf8(&intake->arena, text);
}

/* Hands the library a text in which each long list is [MARK, its number], with a mark that no client can
 * know. It stops when the tree has taken too much memory. */
struct feed {
    struct intake *intake;
    struct span text, rest;
    int64_t first_list, next_list; /* the text has those from the first to the intake's last */
    char mark[MARK_TEXT_MAX];
    struct span unsent_mark;
    enum status status;
};

static struct span mark_write(const struct intake *intake, int64_t number, char text[MARK_TEXT_MAX]) {
    int length = snprintf(text, MARK_TEXT_MAX, "[\"%s\", %lld]", intake->mark.text, (long long)number);
    return (struct span){.at = text, .end = text + length};
}

static size_t feed_read(void *bytes, size_t room, void *context) {
    struct feed *feed = context;
    struct intake *intake = feed->intake;
    if (feed->status == OK) feed->status = intake_reserve(intake, 0);
    if (feed->status != OK) return (size_t)-1;
    const struct span *list =
        feed->next_list < intake->list_count ? &intake->lists[feed->next_list].list.text : NULL;
    if (list && feed->rest.at == list->at && span_size(feed->unsent_mark) == 0) {
        feed->unsent_mark = mark_write(intake, feed->next_list++, feed->mark);
        feed->rest.at = list->end;
    }
    bool in_mark = span_size(feed->unsent_mark) > 0;
    struct span *source = in_mark ? &feed->unsent_mark : &feed->rest;
    size_t size = MIN(room, (size_t)((list && !in_mark ? list->at : source->end) - source->at));
    memcpy(bytes, source->at, size);
    source->at += size;
    mappings_note_read(&intake->mappings, (int64_t)size);
    return size;
}

static json_t *feed_parse(struct feed *feed, size_t flags, json_error_t *problem) {
    feed->rest = feed->text;
    feed->next_list = feed->first_list;
    feed->unsent_mark = (struct span){0};
    json_t *json =
        json_load_callback(feed_read, feed, flags | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, problem);
    if (feed->status == OK) return json;
    json_decref(json);
    return NULL;
}

/* From a position in what was fed to one in the text as it was sent. */
static const char *position_unmark(const struct feed *feed, int64_t position) {
    const struct intake *intake = feed->intake;
    char mark[MARK_TEXT_MAX];
    for (int64_t k = feed->first_list; k < intake->list_count; k++) {
        struct span list = intake->lists[k].list.text;
        if (position <= list.at - feed->text.at) break;
        position += span_size(list) - span_size(mark_write(intake, k, mark));
        position = MAX(position, list.at + 1 - feed->text.at);
    }
    return feed->text.at + MIN(position, span_size(feed->text));
}

struct place {
    long long line, column;
};

/* Of the character that ends at `end`. */
static struct place place_of(struct intake *intake, struct span text, const char *end) {
    struct place place = {.line = 1};
    for (const char *at = text.at; at < end; at++) {
        place.line += *at == '\n';
        place.column = *at == '\n' ? 0 : place.column + ((*at & 0xc0) != 0x80); /* UTF-8 */
        mappings_note_read(&intake->mappings, 1);
    }
    return place;
}

/* The text holds the intake's lists from `first_list` on. */
static enum status text_parse(struct intake *intake, struct span text, int64_t first_list, json_t **json) {
    struct error *err = &intake->x->err;
    struct feed feed = {.intake = intake, .text = text, .first_list = first_list};
    json_error_t problem;
    *json = feed_parse(&feed, 0, &problem);
    /* JavaScript writes 1e20 as a whole number, which is beyond jansson's. */
    if (!*json && feed.status == OK && json_error_code(&problem) == json_error_numeric_overflow)
        *json = feed_parse(&feed, JSON_DECODE_INT_AS_REAL, &problem);
    if (*json || feed.status != OK) return feed.status;
    if (span_size(text) == 0)
        return fail(
            err, ERR_UNREADABLE,
            "the body is empty; send a JSON request such as {\"kind\": \"linear\", \"matrix\": [[2]]}");
    struct place place = place_of(intake, text, position_unmark(&feed, problem.position));
    return fail(err, ERR_UNREADABLE, "the JSON is malformed at line %lld, column %lld: %s%s", place.line,
                place.column, problem.text, hint_for(&problem, text));
}

static bool search_goes_on(void *context, int64_t bytes) {
    struct intake *intake = context;
    mappings_note_read(&intake->mappings, bytes);
    return exchange_check(intake->x) == OK;
}

static struct list_search search_of(struct intake *intake, struct span text) {
    return (struct list_search){.rest = text, .goes_on = search_goes_on, .context = intake};
}

static enum status list_mark(struct intake *intake, const struct long_list *list) {
    if (intake->list_count == 0) intake->mark = id_new();
    if (intake->list_count == intake->list_room) {
        int64_t room = 2 * intake->list_room + 1;
        TRY(intake_reserve(intake, room * (int64_t)sizeof *intake->lists));
        struct marked_list *lists = reallocarray(intake->lists, (size_t)room, sizeof *lists);
        if (!lists) return fail_memory(&intake->x->err);
        intake->lists = lists;
        intake->list_room = room;
    }
    intake->lists[intake->list_count++] = (struct marked_list){.list = *list, .file = -1};
    return OK;
}

/* One stray word can make a long list too large to parse, so the refusal says where that is. */
static void misfit_tell(struct intake *intake, struct span text, struct span misfit) {
    if (span_size(misfit) < MEMORY_SMALL) return;
    struct error *err = &intake->x->err;
    struct place place = place_of(intake, text, MIN(misfit.end + 1, text.end));
    size_t used = strlen(err->detail);
    snprintf(err->detail + used, sizeof err->detail - used,
             ". A list stops being a rectangular one of numbers at line %lld, column %lld", place.line,
             place.column);
}

enum status json_body_parse(struct intake *intake, struct span text, json_t **json) {
    int64_t first_list = intake->list_count;
    struct list_search search = search_of(intake, text);
    for (struct long_list list; long_list_find(&search, SHORT_LIST_MAX, &list);) {
        int64_t count = array_count(&list.array);
        if (count <= SHOWN_VALUES_MAX && intake->numbers_left_in + count <= NUMBERS_LEFT_IN_MAX)
            intake->numbers_left_in += count;
        else
            TRY(list_mark(intake, &list));
    }
    int64_t unmarked = span_size(text);
    for (int64_t k = first_list; k < intake->list_count; k++)
        unmarked -= span_size(intake->lists[k].list.text);
    /* Asked for early, so that those who wait for it do not each hold the start of a tree. */
    TRY(memory_claim(intake->x, MIN(JSON_BYTES_PER_CHARACTER * unmarked, MEMORY_MEDIUM)));
    enum status status = text_parse(intake, text, first_list, json);
    if (status == ERR_TOO_LARGE) misfit_tell(intake, text, search.misfit);
    return status;
}

struct marked_list *json_long_list(const struct intake *intake, const json_t *json) {
    const char *mark = json_string_value(json_array_get(json, 0));
    json_int_t number = json_integer_value(json_array_get(json, 1));
    return mark && number >= 0 && number < intake->list_count && strcmp(mark, intake->mark.text) == 0
               ? &intake->lists[number]
               : NULL;
}

static enum status member_restore(struct intake *intake, json_t *object, const char *key, struct span text) {
    json_t *list;
    TRY(text_parse(intake, text, intake->list_count, &list));
    return json_object_set_new(object, key, list) ? fail_memory(&intake->x->err) : OK;
}

enum status json_long_lists_restore(struct intake *intake, json_t *json) {
    const char *key;
    json_t *member;
    json_object_foreach (json, key, member) {
        const struct marked_list *marked = json_long_list(intake, member);
        TRY(marked ? member_restore(intake, json, key, marked->list.text)
                   : json_long_lists_restore(intake, member));
    }
    for (size_t k = 0; k < json_array_size(json); k++)
        TRY(json_long_lists_restore(intake, json_array_get(json, k)));
    return OK;
}

enum status json_long_list_split(struct intake *intake, json_t *object, const char *key) {
    const struct marked_list *marked = json_long_list(intake, json_object_get(object, key));
    if (!marked) return OK;
    struct long_list whole = marked->list, row;
    if (array_count(&whole.array) <= SHORT_LIST_MAX * whole.array.shape[0])
        return member_restore(intake, object, key, whole.text);
    json_auto_t *rows = json_array();
    struct list_search search =
        search_of(intake, (struct span){.at = whole.text.at + 1, .end = whole.text.end});
    while (long_list_row(&search, &row)) {
        TRY(intake_reserve(intake, 0));
        TRY(list_mark(intake, &row));
        if (json_array_append_new(rows,
                                  json_pack("[s I]", intake->mark.text, (json_int_t)intake->list_count - 1)))
            return fail_memory(&intake->x->err);
    }
    TRY(exchange_check(intake->x));
    return json_object_set(object, key, rows) ? fail_memory(&intake->x->err) : OK;
}
