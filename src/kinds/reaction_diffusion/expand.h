/* Turns formulas into terms. Indices are unrolled, and a derivative is its operand expanded at the
 * neighbouring cells. A wall is a choice between a neighbour and its mirror image, so kernels only ever wrap
 * around. Like the graph's, these calls give 0 after a failure, which they leave in the graph's status. */
#pragma once

#include "src/kinds/reaction_diffusion/model.h"

/* What a formula is expanded for. */
struct scope {
    const struct formula *formula;
    int bound[INDICES_MAX]; /* each index's value, or -1 */
    struct offset offset;   /* from the cell that is being computed */
    uint8_t walls;          /* the axes along which arrays and positions do not wrap */
    int8_t face;            /* 1 + the side whose condition this is; or 0 */
    bool is_on_face;        /* fields have their values there, not those of the cell beside it */
    bool is_start;          /* a field stands for its initial value */
    bool may_draw;          /* random() is allowed */
    int32_t sequence;       /* tells this formula's random numbers from those of others */
    uint8_t *walls_met;     /* gathers the walls of the fields that are used, and the MET_ flags */
};

enum { MET_A_FIELD = 1 << AXES, MET_A_DERIVATIVE = 2 << AXES };

term syntax_expand(struct model *model, const struct scope *scope, const struct syntax *tree);

/* One element of what was given; 0 if nothing was. */
term given_expand(struct model *model, const struct scope *scope, struct given *given, int rank,
                  const int *subscripts);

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
    FUNCTION_D_DX,
    FUNCTION_D2_DX2 = FUNCTION_D_DX + AXES,
    FUNCTION_SUM = FUNCTION_D2_DX2 + AXES,
    FUNCTION_PRODUCT,
    FUNCTION_MEAN,
    FUNCTION_RANDOM,
    FUNCTION_NORMAL
};

/* ---- In stencil.c. */

/* One of the functions before FUNCTION_SUM. */
term derivative_expand(struct model *model, const struct scope *scope, const struct syntax *call);

/* A leaf at the scope's offset. A field brings its own conditions, with its subscripts for their formulas. */
term leaf_expand(struct model *model, const struct scope *scope, enum operation op, int32_t which,
                 const struct symbol *field, const int *subscripts);

term coordinate_expand(struct model *model, const struct scope *scope, int axis);

/* Binds the indices of a key, and no others. */
void scope_bind(struct scope *scope, const struct given *given, const int *subscripts);
