/* A formula with no derivatives, evaluated on the host at a list of points. */
#pragma once

#include "src/base/run.h"
#include "src/expr/parse.h"

/* Each name becomes an OP_MAP. */
MUST_USE enum status formula_compile(struct arena *arena, const struct formula *formula,
                                     struct program *program);

/* `columns` has `count` values for each name, one name after another. */
MUST_USE enum status formula_evaluate(struct run *run, const struct formula *formula, const double *columns,
                                      int32_t count, double *values);
