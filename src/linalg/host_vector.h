/* Vectors on the host. The reference BLAS, which many systems have, does not vectorise these. */
#pragma once

#include <stdint.h>

double host_dot(const double *a, const double *b, int64_t count);
/* to += factor × from */
void host_add(double *to, double factor, const double *from, int64_t count);
