/* Turns formulas into terms. Indices are unrolled, and a derivative is its operand expanded at the
 * neighbouring cells. A wall is a choice between a neighbour and its mirror image, so kernels only ever wrap
 * around. Like the graph's, these calls give 0 after a failure, which they leave in the graph's status. */
#pragma once

#include "src/kinds/reaction_diffusion/model.h"

/* What a formula turned out to hold. */
struct usage {
    uint8_t walls; /* of its fields */
    bool has_field, has_array, has_derivative;
    uint8_t gradient_axes; /* along which it takes a first derivative, outside any other */
    term differentiated;   /* the sum of those derivatives' operands */
};

void usage_merge(struct model *model, struct usage *usage, struct usage more);

/* What a formula is expanded for. Sides are given as 1 + their number, or 0 for none. */
struct scope {
    const struct formula *formula;
    int bound[INDICES_MAX]; /* each index's value, or -1 */
    struct offset offset;   /* from the cell that is being computed */
    uint8_t walls;          /* the axes along which arrays and positions do not wrap */
    int8_t face;            /* the side of the wall on which positions lie */
    bool is_on_face;        /* fields have their values there, not those of the cell beside it */
    bool is_start;          /* a field stands for its initial value */
    bool may_draw;          /* random() is allowed */
    int32_t sequence;       /* tells this formula's random numbers from those of others */
    struct usage *usage;    /* gathers it */

    /* The field whose equation this is, with its group and subscripts. NULL outside equations. */
    const struct owner {
        int32_t field;
        const struct symbol *group;
        const int *subscripts;
    } * owner;
    bool is_nested;     /* inside a derivative's operand or a wall's condition */
    bool is_material;   /* on a wall, a formula is read just inside the grid */
    bool extrapolates;  /* on a wall, arrays have their values there, not those of the cell beside it */
    int8_t across;      /* a first derivative towards this side is the difference across the cell's face */
    int8_t probed_wall; /* diffusion through this side is replaced by a placeholder; see slope.c */
    term carried;       /* if not 0, it stands for the owner's own value */
};

term syntax_expand(struct model *model, const struct scope *scope, const struct syntax *tree);

/* One element of what was given; 0 if nothing was. */
term given_expand(struct model *model, const struct scope *scope, struct given *given, int rank,
                  const int *subscripts);

/* Binds the indices of a key, and no others. */
void scope_bind(struct scope *scope, const struct given *given, const int *subscripts);

/* Records a mistake at a place in the scope's formula, and gives 0. */
#define expand_refuse(m, scope, tree, ...)                                                                   \
    ((m)->graph.status = (m)->graph.status                                                                   \
                             ? (m)->graph.status                                                             \
                             : fail_formula((scope)->formula, (tree)->at, (m)->err, __VA_ARGS__),            \
     TERM_ZERO)

enum {
    FUNCTION_LAPLACE,
    FUNCTION_DIFFUSE,
    FUNCTION_ADVECT,
    FUNCTION_TRANSPORT,
    FUNCTION_D_DX,
    FUNCTION_D2_DX2 = FUNCTION_D_DX + AXES,
    FUNCTION_SUM = FUNCTION_D2_DX2 + AXES,
    FUNCTION_PRODUCT,
    FUNCTION_MEAN,
    FUNCTION_TIME_MEAN,
    FUNCTION_RANDOM,
    FUNCTION_NORMAL
};

/* ---- In stencil.c. */

/* One of the functions before FUNCTION_SUM. */
term derivative_expand(struct model *model, const struct scope *scope, const struct syntax *call);

/* ---- In slope.c. */

/* The time derivative of the scope's owner: its equation, and what comes in through its walls. */
term slope_expand(struct model *model, const struct scope *scope, struct given *equation);

/* ---- In walls.c. */

/* A leaf at the scope's offset. A field brings its own conditions, with its subscripts for their formulas. */
term leaf_expand(struct model *model, const struct scope *scope, enum operation op, int32_t which,
                 const struct symbol *field, const int *subscripts);

term coordinate_expand(struct model *model, const struct scope *scope, int axis);
