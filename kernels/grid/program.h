/* A straight-line program that gives some numbers for each cell of a grid. src/expr makes it; the CPU
 * interprets it, and for a GPU it is printed as CUDA. No text of a request is left in it. */
#pragma once

#include "kernels/body.h"
#include "kernels/grid/stage.h"

/* Enumerator, operands, and the value in terms of a, b and c. The interpreter compiles that, and the CUDA
 * printer quotes it. A comparison gives 0 or 1; MIN and MAX pass a NaN on, as NumPy's do. UPWIND is a
 * velocity times one of two values, by its sign. FACE takes three cells in a row, and gives the value on the
 * face between the last two. */
// clang-format off
#define CHEAP_OPERATIONS(X) \
    X(ADD, 2, a + b) X(SUBTRACT, 2, a - b) X(MULTIPLY, 2, a * b) X(NEGATE, 1, -a) \
    X(MULTIPLY_ADD, 3, fused(a, b, c)) X(MULTIPLY_SUBTRACT, 3, fused(a, b, -c)) \
    X(SUBTRACT_PRODUCT, 3, fused(-a, b, c)) \
    X(LESS, 2, a < b ? 1 : 0) X(LESS_EQUAL, 2, a <= b ? 1 : 0) X(EQUAL, 2, a == b ? 1 : 0) \
    X(UNEQUAL, 2, a != b ? 1 : 0) X(WHERE, 3, a != 0 ? b : c) \
    X(MIN, 2, ((a < b) | (a != a)) ? a : b) X(MAX, 2, ((a > b) | (a != a)) ? a : b) \
    X(ABS, 1, fabs(a)) X(SIGN, 1, a > 0 ? 1 : a < 0 ? -1 : a) \
    X(UPWIND, 3, a * (a > 0 ? b : c)) X(FACE, 3, b + LIMITED_HALF_SLOPE(b - a, c - b))
#define COSTLY_OPERATIONS(X) \
    X(RECIPROCAL, 1, reciprocal(a)) X(DIVIDE, 2, a / b) X(SQRT, 1, sqrt(a)) X(FLOOR, 1, floor(a)) \
    X(CEIL, 1, ceil(a)) X(ROUND, 1, rint(a)) X(MOD, 2, a - b * floor(a / b)) X(POW, 2, pow(a, b)) \
    X(CBRT, 1, cbrt(a)) X(HYPOT, 2, hypot(a, b)) X(EXP, 1, exp(a)) X(EXPM1, 1, expm1(a)) X(LOG, 1, log(a)) \
    X(LOG1P, 1, log1p(a)) X(LOG2, 1, log2(a)) X(LOG10, 1, log10(a)) X(SIN, 1, sin(a)) X(COS, 1, cos(a)) \
    X(TAN, 1, tan(a)) X(ASIN, 1, asin(a)) X(ACOS, 1, acos(a)) X(ATAN, 1, atan(a)) X(ATAN2, 2, atan2(a, b)) \
    X(SINH, 1, sinh(a)) X(COSH, 1, cosh(a)) X(TANH, 1, tanh(a)) X(ASINH, 1, asinh(a)) X(ACOSH, 1, acosh(a)) \
    X(ATANH, 1, atanh(a)) X(ERF, 1, erf(a)) X(ERFC, 1, erfc(a)) X(GAMMA, 1, tgamma(a))
#define OPERATIONS(X) CHEAP_OPERATIONS(X) COSTLY_OPERATIONS(X)
// clang-format on

#define OPERATION_ENUMERATOR(name, operands, value) OP_##name,
enum operation {
    OP_LITERAL,     /* `value`, which is part of the kernel */
    OP_CONSTANT,    /* `value`, which is an argument of the kernel */
    OP_TIME,        /* of the stage */
    OP_STEP_LENGTH, /* of the step that the stage is part of */
    OP_FIELD,       /* field `which` at `offset`; offsets wrap around the grid */
    OP_MAP,         /* likewise, for an array that does not change */
    OP_POSITION,    /* the cell's number along axis `which`, at `offset` */
    OP_AT_EDGE,     /* whether it is `value` cells from side `which` (2 × axis, plus 1 for the far side) */
    OP_RANDOM,      /* uniform in (0, 1), from sequence `which`, at `offset`; the same at all times */
    OP_NOISE,       /* likewise, but drawn anew for each step */
    OP_OUTPUT,      /* its operand is output `which` */
    OPERATIONS(OPERATION_ENUMERATOR) OP_COUNT
};

#define OPERANDS_CASE(name, operands, value) op == OP_##name ? operands:
static inline int operation_operands(enum operation op) {
    return OPERATIONS(OPERANDS_CASE) op == OP_OUTPUT;
}

static inline bool operation_is_costly(enum operation op) {
    return op >= OP_RECIPROCAL;
}

/* What the text of operations and stages means outside generated kernels. */
#define fused(a, b, c) ((a) * (b) + (c))
#define reciprocal(a) (1 / (a))

#define OPERATION_CASE(name, operands, value)                                                                \
    case OP_##name: return value;
/* In float64. */
SHARED double operation_apply(enum operation op, double a, double b, double c) {
    switch (op) {
        OPERATIONS(OPERATION_CASE)
    default: return a;
    }
}

/* What a value changes with. One that is the same in every cell is computed in float64 at any precision. */
enum { ON_PARAMETER = 1, ON_TIME = 2, ON_PLACE = 4, ON_STATE = 8, ON_CELL = ON_PLACE | ON_STATE };

/* Axes are x, y, z, and x runs fastest in memory. */
enum { AXES = 3, SIDES = 2 * AXES };
struct offset {
    int8_t along[AXES];
};

struct instruction {
    enum operation op;
    int32_t in[3]; /* earlier instructions */
    int32_t which;
    struct offset offset;
    uint8_t depends;
    double value;
};

struct program {
    struct instruction *code;
    int32_t length, outputs;
    int32_t constants; /* each OP_CONSTANT has its number in `which` */
    bool uses_clock;   /* it has OP_TIME or OP_NOISE */
    /* For the interpreter. Values that vary by cell share a few slots; each other one has its own. */
    int32_t *slot, cell_slots, uniform_slots;
};

/* The value of each instruction that is the same in every cell, and 0 for the others. */
void program_uniforms(const struct program *program, double time, double step_length, double *values);
