/* Seeing a solve through for a task, for any kind that has a linear system. */
#pragma once

#include "src/kinds/task.h"
#include "src/linalg/solve.h"

/* Reports as it goes. With `outputs_set`, it also checkpoints. A solve that is cancelled is left `finished`.
 */
MUST_USE enum status solving_run(struct task *task, struct solve *solve,
                                 enum status (*outputs_set)(void *context), void *context);

json_t *solving_result(const struct solve *solve, enum status status);
