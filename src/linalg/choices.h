/* What a request can choose. The daemon needs these names, but none of the solver. */
#pragma once

enum method { METHOD_AUTO, METHOD_CG, METHOD_MINRES, METHOD_BICGSTAB, METHOD_GMRES, METHOD_DIRECT };
enum preconditioner {
    PRECONDITIONER_AUTO,
    PRECONDITIONER_NONE,
    PRECONDITIONER_JACOBI,
    PRECONDITIONER_AMG,
    PRECONDITIONER_ILU
};

static const char *const method_names[] = {"auto", "cg", "minres", "bicgstab", "gmres", "direct", 0};
static const char *const preconditioner_names[] = {"auto", "none", "jacobi", "amg", "ilu", 0};
