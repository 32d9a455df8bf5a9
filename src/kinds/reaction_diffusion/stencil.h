/* What the files share that expand derivatives. `by` is -1 or 1: towards the lower or the upper side of an
 * axis.
 */
#pragma once

#include "src/kinds/reaction_diffusion/expand.h"

static inline int side_of(int axis, int by) {
    return 2 * axis + (by > 0);
}

/* One use of a derivative. */
struct derivative {
    struct model *model;
    struct scope scope; /* for its operands */
    const struct syntax *operand;
    term here;          /* the operand's value */
    struct usage usage; /* the operand's */
    /* If it stands in an equation outside any other derivative, and moves that equation's field: */
    const struct owner *moved;
    uint8_t closed; /* a bit for each side through which it must then pass nothing */
};

/* Which leaves some terms read. */
struct reading {
    bool has_owner, has_others; /* the others are any other field, an array or a position */
};
struct reading reading_of(struct model *model, const struct owner *owner, term value);

/* The operand on the upper side of one of the cell's faces, less that on the lower side. */
term face_difference(const struct derivative *d, int axis, int by);

/* ---- In walls.c. */

/* Whether the scope's cell has a wall on that side. */
term wall_test(struct model *model, const struct scope *scope, int axis, int by);
/* Whether the cell that is being computed is the last on a side that the derivative finds closed. */
term closed_test(const struct derivative *d, int axis, int by);
/* Whether any field has that condition there. */
bool wall_has(const struct model *model, int side, enum condition_kind kind);

/* Whether any field can pass one of the sides whose bits are set. */
bool has_open_wall(const struct model *model, unsigned sides);

/* For coefficients and velocities on the wall itself. */
struct scope scope_on_wall(const struct model *model, const struct scope *scope, int side);
/* For the formulas of a field's condition. They read the fields in the last cell. */
struct scope condition_scope(const struct model *model, const struct scope *scope, int side,
                             const struct symbol *field, const int *subscripts);
/* One of those formulas, or numbers. */
term amount_expand(struct model *model, const struct scope *at_wall, struct given *amount);

/* A formula some cells away, where its fields are mirrored about any wall. */
term neighbour(struct model *model, const struct scope *scope, const struct syntax *tree, int axis,
               int cells);
/* The operand in the next cell, or its mirror image about its own value on a wall. */
term operand_beyond(const struct derivative *d, int axis, int by);
/* What a flow takes out through an open wall, from the values in the last cell and on the wall. */
term outflow_value(const struct derivative *d, int side, term here, term wall);

/* ---- In faces.c: differences of the fluxes through a cell's faces. */

term diffuse_expand(const struct derivative *d, const struct syntax *coefficient);
/* Of an operand that holds a first derivative along the same axis. */
term nested_expand(const struct derivative *d, int axis);
term transport_expand(const struct derivative *d);

/* ---- In slope.c. */

/* How a derivative is best taken may depend on how the whole equation uses it, which is known only later.
 * This gives a placeholder that slope_expand settles: `if_so` if the test holds, and else `otherwise`. */
enum use_test {
    USE_IS_POSITIVE = 1, /* the slope rises with the derivative */
    USE_IS_LINEAR,  /* the slope is the derivative times something that no field changes, plus the rest */
    USE_IS_UNIFORM, /* and that something is the same in every cell */
    USE_IS_BESIDE_A_FLUX, /* linear, in an equation in which another derivative moves the field */
};
term choice_by_use(struct model *model, enum use_test test, term if_so, term otherwise);
/* What diffusion gives while the scope has a `probed_wall`. */
term probe_placeholder(struct model *model);
