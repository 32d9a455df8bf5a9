/* Lists of names, each ended by NULL, and the ids that the daemon gives out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "src/base/error.h"

/* The position of `name`, or -1. */
int names_find(const char *const *names, const char *name);

/* "a, b, c", cut to fit. Returns `text`. */
const char *names_join(const char *const *names, char *text, size_t size);

/* Blames `field` for an unknown `what` (such as "field" or "kind"), naming the nearest known and the rest. */
void names_explain_unknown(struct error *err, const char *field, const char *what, const char *name,
                           const char *const *known);
#define fail_unknown(...) (names_explain_unknown(__VA_ARGS__), ERR_INVALID)

enum { PATH_TEXT_MAX = 128 };
/* "path.member". Returns `text`. */
const char *path_join(const char *path, const char *member, char text[PATH_TEXT_MAX]);
/* That an object has no members but these. */
MUST_USE enum status members_known_check(json_t *object, const char *field, const char *const *members,
                                         struct error *err);

enum { ID_LENGTH = 24, SHA256_LENGTH = 64 };
struct id {
    char text[ID_LENGTH + 1];
};

/* Hexadecimal: the time, so that new rows land together in an index, then 48 random bits. */
struct id id_new(void);

/* Writes 2 × size digits and a terminator. */
void hex_encode(const unsigned char *bytes, size_t size, char *text);
bool hex_is(const char *text, size_t length);
