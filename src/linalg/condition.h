/* Estimates the norm of A⁻¹ by solving a test system whose right-hand side excites every mode. Nothing that
 * the user's own solve leaves behind could do that: a region that is nearly cut off shows neither in its
 * residual nor in its Ritz values. */
#pragma once

#include "src/linalg/correction.h"

/* `usual` is how many iterations the user's system took. *is_final says that after this failure no other
 * method could do better. */
MUST_USE enum status condition_estimate(struct corrector *corrector, int64_t usual,
                                        struct condition *condition, bool *is_final);
