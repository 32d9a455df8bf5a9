/* The eigenvalue of largest real part, by Arnoldi's method on the host. The caller applies the operator. */
#pragma once

#include <stdbool.h>

#include "src/base/arena.h"

enum { ARNOLDI_SIZE = 32 };

struct arnoldi {
    int64_t length;
    double *vector; /* the start; on return from a step that ends the search, the eigenvector */
    double *basis;
    int size;
    double hessenberg[ARNOLDI_SIZE][ARNOLDI_SIZE + 1]; /* by column */
    double value;                                      /* NaN if the operator gave one */
    double residual;                                   /* of a unit vector */
};

MUST_USE enum status arnoldi_open(struct arnoldi *search, struct arena *host, double *vector, int64_t length);

/* What the operator must be applied to next. */
const double *arnoldi_operand(const struct arnoldi *search);

/* Takes that product. Returns whether the search is over. */
bool arnoldi_step(struct arnoldi *search, const double *product, double tolerance);
