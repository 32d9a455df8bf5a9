/* A multipart form, received as a stream: each part goes into a spool of its own. */
#pragma once

#include "api/intake.h"

/* Leaves x->form NULL unless the Content-Type says that the body is such a form. */
MUST_USE enum status form_open(struct exchange *x);
MUST_USE enum status form_add(struct form *form, const char *bytes, size_t size);
void form_close(struct form **form);

/* The request that the parts spell out. Its files go to `intake`. */
MUST_USE enum status form_request(struct form *form, struct intake *intake, json_t **request);
