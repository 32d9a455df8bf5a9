#include "kernels/grid/program.h"

void program_uniforms(const struct program *program, double time, double step_length, double *values) {
    for (int32_t k = 0; k < program->length; k++) {
        const struct instruction *now = &program->code[k];
        values[k] = now->depends & ON_CELL      ? 0
                    : now->op == OP_TIME        ? time
                    : now->op == OP_STEP_LENGTH ? step_length
                    : now->op < OP_OUTPUT       ? now->value
                                          : operation_apply(now->op, values[now->in[0]], values[now->in[1]],
                                                            values[now->in[2]]);
    }
}
