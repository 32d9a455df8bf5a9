/* JSON Schema, written from the field tables. */
#pragma once

#include "src/kinds/kind.h"

json_t *field_schema(const struct field *field);

/* Each field of a request of this kind → its schema. */
json_t *kind_properties(const struct kind *kind);
json_t *kind_required(const struct kind *kind);
