#include "src/base/names.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "src/base/clock.h"

enum { COMPARED_MAX = 64 };

int names_find(const char *const *names, const char *name) {
    for (int k = 0; name && names[k]; k++)
        if (strcmp(names[k], name) == 0) return k;
    return -1;
}

const char *names_join(const char *const *names, char *text, size_t size) {
    size_t used = 0;
    text[0] = 0;
    for (int k = 0; names[k] && used < size; k++)
        used += (size_t)snprintf(text + used, size - used, "%s%s", k ? ", " : "", names[k]);
    return text;
}

/* Levenshtein distance, ignoring case, in which letters left out of `typed` cost a quarter: people
 * abbreviate ("tol", "maxiter") more than they misspell. */
static int edit_cost(const char *typed, const char *known) {
    enum { LEFT_OUT = 1, WRONG = 4 };
    int length = (int)strnlen(known, COMPARED_MAX), row[COMPARED_MAX + 1] = {0};
    for (int j = 0; j <= length; j++) row[j] = j * LEFT_OUT;
    for (int i = 0; typed[i] && i < COMPARED_MAX; i++) {
        int diagonal = row[0];
        row[0] += WRONG;
        for (int j = 1; j <= length; j++) {
            bool same = tolower((unsigned char)typed[i]) == tolower((unsigned char)known[j - 1]);
            int replaced = diagonal + (same ? 0 : WRONG);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j] + WRONG, row[j - 1] + LEFT_OUT));
        }
    }
    return row[length];
}

void names_explain_unknown(struct error *err, const char *field, const char *what, const char *name,
                           const char *const *known) {
    const char *nearest = NULL;
    int least = INT_MAX;
    for (int k = 0; known[k]; k++) {
        int cost = edit_cost(name, known[k]);
        if (cost < least) least = cost, nearest = known[k];
    }
    char all[480];
    if (!nearest)
        error_set(err, ERR_INVALID, field, "unknown %s \"%.60s\"; there is none here", what, name);
    else
        error_set(err, ERR_INVALID, field, "unknown %s \"%.60s\"; did you mean \"%s\"? Known: %s", what, name,
                  nearest, names_join(known, all, sizeof all));
}

void hex_encode(const unsigned char *bytes, size_t size, char *text) {
    static const char digits[] = "0123456789abcdef";
    for (size_t k = 0; k < size; k++) {
        *text++ = digits[bytes[k] >> 4];
        *text++ = digits[bytes[k] & 15];
    }
    *text = 0;
}

bool hex_is(const char *text, size_t length) {
    return text && strspn(text, "0123456789abcdef") == length && !text[length];
}

struct id id_new(void) {
    enum { TIME_BYTES = 6 };
    unsigned char bytes[ID_LENGTH / 2];
    uint64_t milliseconds = (uint64_t)clock_wall_us() / 1000;
    for (int k = 0; k < TIME_BYTES; k++) bytes[k] = (unsigned char)(milliseconds >> 8 * (TIME_BYTES - 1 - k));
    /* Requests this small cannot fail or be cut short (getrandom(2)). */
    if (getrandom(bytes + TIME_BYTES, sizeof bytes - TIME_BYTES, 0) < 0) abort();
    struct id id;
    hex_encode(bytes, sizeof bytes, id.text);
    return id;
}

const char *path_join(const char *path, const char *member, char text[PATH_TEXT_MAX]) {
    snprintf(text, PATH_TEXT_MAX, "%.*s.%s", PATH_TEXT_MAX - 16, path, member);
    return text;
}

enum status members_known_check(json_t *object, const char *field, const char *const *members,
                                struct error *err) {
    char path[PATH_TEXT_MAX];
    const char *key;
    json_t *unused;
    json_object_foreach (object, key, unused)
        if (names_find(members, key) < 0)
            return fail_unknown(err, path_join(field, key, path), "member", key, members);
    return OK;
}
