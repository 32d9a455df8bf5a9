/* The JSON forms that an array field takes. `path` names the field, with dots for its members. */
#pragma once

#include "src/base/arena.h"
#include "src/base/array.h"
#include "src/base/names.h"

enum array_form {
    FORM_NUMBER,
    FORM_LIST,
    FORM_CSR,
    FORM_COO,
    FORM_PATTERN,
    FORM_DATASET,
    FORM_OUTPUT,
    FORM_GENERATED,
    FORM_NONE
};

enum array_form array_spec_form(const json_t *spec);

/* Checks all that needs no file to be opened, apart from the values of numbers. */
MUST_USE enum status array_spec_check(json_t *spec, const char *path, struct error *err);

/* Whether a member of this name is text in every form that has it. */
bool array_spec_member_is_text(const char *member);

/* Fills in rank and shape, if a checked spec states them. */
bool array_spec_shape(const json_t *spec, struct array *array);

/* A checked number or nested list, as float64. */
MUST_USE enum status array_spec_inline(struct arena *arena, const json_t *spec, struct array *array);

/* Calls `visit` with the object and key of a checked spec, or of each of its members that is an array. */
typedef enum status array_visitor(void *context, json_t *holder, const char *key, const char *path);
MUST_USE enum status array_spec_walk(json_t *holder, const char *key, const char *path, array_visitor *visit,
                                     void *context);
