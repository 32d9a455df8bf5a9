#include "api/long_lists.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/number.h"

/* A number that is no longer, with an exponent of up to two digits, cannot overflow. */
enum { SAFE_LENGTH = 100, SAFE_EXPONENT_DIGITS = 2 };
enum { TOLD_BYTES = 1 << 20 };

static const char *spaces_skip(const char *at, const char *end) {
    while (at < end && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')) at++;
    return at;
}

static bool is_digit(const char *at, const char *end) {
    return at < end && *at >= '0' && *at <= '9';
}

/* NULL if there is none. */
static const char *digits_skip(const char *at, const char *end) {
    if (!is_digit(at, end)) return NULL;
    while (is_digit(at, end)) at++;
    return at;
}

/* By RFC 8259. NULL unless it is a finite number. */
static const char *number_skip(const char *first, const char *end) {
    const char *at = first + (first < end && *first == '-');
    at = at < end && *at == '0' ? at + 1 : digits_skip(at, end);
    if (at && at < end && *at == '.') at = digits_skip(at + 1, end);
    const char *exponent = at;
    if (at && at < end && (*at == 'e' || *at == 'E')) {
        exponent = at + 1 + (at + 1 < end && (at[1] == '+' || at[1] == '-'));
        at = digits_skip(exponent, end);
    }
    if (!at || (at - first <= SAFE_LENGTH && at - exponent <= SAFE_EXPONENT_DIGITS)) return at;
    double value;
    return number_parse(first, at, '.', &value) == at && isfinite(value) ? at : NULL;
}

/* The strings that stand for numbers that are not finite. NULL for any other text. */
static const char *special_skip(const char *at, const char *end) {
    static const char *const specials[] = {"\"NaN\"", "\"Infinity\"", "\"-Infinity\""};
    for (int k = 0; k < COUNT_OF(specials); k++)
        if (span_starts((struct span){.at = at, .end = end}, specials[k], strlen(specials[k])))
            return at + strlen(specials[k]);
    return NULL;
}

static inline bool search_goes_on(struct list_search *search, const char *at) {
    if (at - search->told < TOLD_BYTES || !search->goes_on) return true;
    if (!search->goes_on(search->context, at - search->told)) return false;
    search->told = at;
    return true;
}

/* Moves *at from the list's bracket to after it, or else to where it goes wrong. The first list at each depth
 * sets the length of the others. */
static bool list_skip(struct list_search *search, const char **at, struct array *array, int axis) {
    const char *end = search->rest.end;
    int64_t length = 0;
    do {
        *at = spaces_skip(*at + 1, end);
        bool is_list = *at < end && **at == '[';
        if (array->rank == 0 && !is_list) array->rank = axis + 1;
        if (is_list ? axis + 1 == (array->rank ? array->rank : RANK_MAX) : axis + 1 != array->rank)
            return false;
        if (is_list && !list_skip(search, at, array, axis + 1)) return false;
        const char *after = is_list ? *at : number_skip(*at, end);
        if (!after) after = special_skip(*at, end);
        if (!after || !search_goes_on(search, after)) return false;
        *at = spaces_skip(after, end);
        length++;
    } while (*at < end && **at == ',');
    if (array->shape[axis] == 0) array->shape[axis] = length;
    if (*at == end || **at != ']' || length != array->shape[axis]) return false;
    ++*at;
    return true;
}

static bool list_take(struct list_search *search, const char *bracket, struct long_list *list) {
    *list = (struct long_list){.text = {.at = bracket, .end = bracket}, .array.dtype = DTYPE_FLOAT64};
    if (list_skip(search, &list->text.end, &list->array, 0)) return true;
    if (span_size(list->text) > span_size(search->misfit)) search->misfit = list->text;
    search->told = MIN(search->told, bracket); /* the search goes over this text again */
    return false;
}

bool long_list_find(struct list_search *search, int64_t longer_than, struct long_list *list) {
    if (!search->told) search->told = search->rest.at;
    bool in_string = false;
    for (const char *at = search->rest.at, *end = search->rest.end; at < end && search_goes_on(search, at);
         at++) {
        in_string ^= *at == '"';
        at += in_string && *at == '\\' && at + 1 < end;
        if (in_string || (*at != ':' && at != search->rest.at)) continue;
        const char *first = spaces_skip(at + (*at == ':'), end);
        if (first == end || *first != '[' || !list_take(search, first, list)) continue;
        if (array_count(&list->array) > longer_than) {
            search->rest.at = list->text.end;
            return true;
        }
        at = list->text.end - 1;
    }
    return false;
}

bool long_list_row(struct list_search *search, struct long_list *row) {
    if (!search->told) search->told = search->rest.at;
    const char *bracket = memchr(search->rest.at, '[', (size_t)span_size(search->rest));
    if (!bracket || !list_take(search, bracket, row)) return false;
    search->rest.at = row->text.end;
    return true;
}

int64_t long_list_read(struct span *rest, double *values, int64_t room) {
    int64_t count = 0;
    while (count < room && rest->at < rest->end) {
        const char *after =
            is_digit(rest->at, rest->end) || *rest->at == '-' || *rest->at == 'N' || *rest->at == 'I'
                ? number_parse(rest->at, rest->end, '.', &values[count])
                : NULL;
        count += after != NULL;
        rest->at = after ? after : rest->at + 1;
    }
    return count;
}
