/* Pictures of outputs, and the extremes of what they show. */
#pragma once

#include "api/exchange.h"
#include "api/slice.h"
#include "src/formats/field_view.h"

MUST_USE enum status slice_extremes(struct exchange *x, struct slice *slice, struct extremes *extremes);

/* Each is on the scale that the query asks for, and sets `extremes` if the query asks for those. */
MUST_USE enum status reply_slice_picture(struct exchange *x, struct slice *slice, struct extremes *extremes);
MUST_USE enum status reply_mesh_picture(struct exchange *x, const struct mesh_field *field,
                                        struct extremes *extremes);

/* Of a small array in memory. */
MUST_USE enum status reply_array_picture(struct exchange *x, const struct array *array);
