/* A table of fields describes an object once. One walk over it checks a request and fills a struct; others
 * read form parts and query strings by type, and write the schema. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "src/base/error.h"

/* The position of a name in a field's `choices`. */
typedef int choice;

/* An object whose members are each an array field or text. */
struct named_arrays {
    json_t *json;
};

/* Whether they are one array, or text, instead. */
bool named_arrays_are_one(const json_t *json);

/* Whatever was given, for the kind's `check` to judge. */
struct any_json {
    json_t *json;
};

enum field_type {
    FIELD_INTEGER,
    FIELD_REAL,
    FIELD_BOOLEAN,
    FIELD_CHOICE,
    FIELD_TEXT,
    FIELD_ARRAY,
    FIELD_NAMED_ARRAYS,
    FIELD_JSON
};

/* A table ends with a field that has no name. */
struct field {
    const char *name;
    size_t offset;
    enum field_type type;
    bool required;
    bool may_be_one;            /* named arrays may be one array, or text, instead */
    double min, max;            /* of a number, or of a text's length in bytes */
    const char *preset;         /* the default, as it would be typed; without one the member stays zero */
    const char *const *choices; /* ended by NULL */
    const char *doc;
};

/* The name, place and type all come from the member, so they cannot drift apart. */
#define FIELD(structure, member)                                                                             \
    .name = #member, .offset = offsetof(struct structure, member), \
    .type = _Generic(((struct structure *)0)->member, int64_t: FIELD_INTEGER, double: FIELD_REAL, bool: FIELD_BOOLEAN, \
                     choice: FIELD_CHOICE, const char *: FIELD_TEXT, json_t *: FIELD_ARRAY, \
                     struct named_arrays: FIELD_NAMED_ARRAYS, struct any_json: FIELD_JSON)

/* For requests that come as forms. */
#define ATTACHMENT "attachment"
enum { PARTS_MAX = 256 };

/* A macro's value as a `preset`. */
#define PRESET(macro) PRESET_TEXT(macro)
#define PRESET_TEXT(value) #value

enum { FIELDS_MAX = 64 };

/* The choices of a `precision`. */
enum { PRECISION_FLOAT64, PRECISION_FLOAT32 };
extern const char *const precision_names[];

/* Finds `name` in a list of tables that ends with NULL. An unknown name is refused as a `what`, naming the
 * nearest. */
MUST_USE enum status fields_find(const struct field *const *tables, const char *what, const char *name,
                                 const struct field **field, struct error *err);

/* Fills `values` from the members of `object` that the table names. A member that is absent or null takes its
 * preset, which is then added to `defaults`. Texts and arrays in `values` point into those two objects. */
MUST_USE enum status fields_read(const struct field *table, const json_t *object, void *values,
                                 json_t *defaults, struct error *err);

/* What `text` means for this field, as a new reference. Text that does not fit stays a string, for
 * fields_read to refuse. */
json_t *field_from_text(const struct field *field, const char *text);

/* That an object has exactly these members. */
MUST_USE enum status members_check(json_t *object, const char *field, const char *const *members,
                                   struct error *err);
