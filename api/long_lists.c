#include "api/long_lists.h"

#include <math.h>

#include "src/base/number.h"

/* A number that is no longer, with an exponent of up to two digits, cannot overflow. */
enum { SAFE_LENGTH = 100, SAFE_EXPONENT_DIGITS = 2 };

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

/* `at` is at its bracket. The first list at each depth sets the length of the others. */
static const char *list_skip(const char *at, const char *end, struct array *array, int axis) {
    int64_t length = 0;
    do {
        at = spaces_skip(at + 1, end);
        bool is_list = at < end && *at == '[';
        if (array->rank == 0 && !is_list) array->rank = axis + 1;
        if (is_list ? axis + 1 == (array->rank ? array->rank : RANK_MAX) : axis + 1 != array->rank)
            return NULL;
        at = is_list ? list_skip(at, end, array, axis + 1) : number_skip(at, end);
        if (!at) return NULL;
        at = spaces_skip(at, end);
        length++;
    } while (at < end && *at == ',');
    if (array->shape[axis] == 0) array->shape[axis] = length;
    return at < end && *at == ']' && length == array->shape[axis] ? at + 1 : NULL;
}

/* `at` is at its first quote, and the result at its last. */
static const char *string_skip(const char *at, const char *end) {
    for (at++; at < end && *at != '"'; at++) at += *at == '\\' && at + 1 < end;
    return at < end ? at : end - 1;
}

bool long_list_find(struct span *rest, int64_t longer_than, struct long_list *list) {
    for (const char *at = rest->at, *end = rest->end; at < end; at++) {
        if (*at == '"') at = string_skip(at, end);
        const char *first = *at == ':'       ? spaces_skip(at + 1, end)
                            : at == rest->at ? spaces_skip(at, end)
                                             : end;
        if (first == end || *first != '[') continue;
        *list = (struct long_list){.array.dtype = DTYPE_FLOAT64};
        list->text = (struct span){first, list_skip(first, end, &list->array, 0)};
        if (list->text.end && array_count(&list->array) > longer_than) return rest->at = list->text.end, true;
    }
    return false;
}

int64_t long_list_read(struct span *rest, double *values, int64_t room) {
    int64_t count = 0;
    while (count < room && rest->at < rest->end) {
        const char *after = *rest->at == '-' || is_digit(rest->at, rest->end)
                                ? number_parse(rest->at, rest->end, '.', &values[count])
                                : NULL;
        count += after != NULL;
        rest->at = after ? after : rest->at + 1;
    }
    return count;
}
