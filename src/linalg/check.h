/* Decides on columns whose residual is small, but whose error no bound is yet known for. */
#pragma once

#include "src/linalg/column.h"
#include "src/linalg/correction.h"

/* Finds the matrix's condition with the keeper, or estimates it and leaves it there. The arguments are those
 * of condition_estimate. */
MUST_USE enum status check_prepare(struct corrector *corrector, const struct keeper *keeper, int64_t usual,
                                   struct condition *condition, bool *is_final);

/* For a column that awaits a check, once the condition is known. It leaves it solved, or in need of another
 * pass. */
MUST_USE enum status check_column(struct corrector *corrector, struct column *column, bool *is_final);

/* ERR_INCONSISTENT if it can prove that no x meets the column's tolerance, and otherwise OK. */
MUST_USE enum status check_consistency(struct corrector *corrector, const struct column *column);
