#include "kernels/grid/program.h"

#include <math.h>

#define APPLY_CASE(name, operands, value)                                                                    \
    case OP_##name: return value;
double operation_apply(enum operation op, double a, double b, double c) {
    switch (op) {
        OPERATIONS(APPLY_CASE)
    default: return a;
    }
}
