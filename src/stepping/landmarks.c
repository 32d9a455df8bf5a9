/* An estimate of error cannot see a pulse that falls between a step's stages. So steps end at landmarks:
 * times at which a term in t alone switches, wraps, crosses 0 or peaks. A pulse has one at its edge or top.
 */
#include "src/stepping/march.h"

#include <float.h>

/* A number that changes at each landmark of the instruction, and at no other time. */
static double phase_of(const struct instruction *now, const double *values, double value) {
    double a = values[now->in[0]], b = values[now->in[1]];
    switch (now->op) {
    case OP_LESS:
    case OP_LESS_EQUAL:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND: return value;
    case OP_MIN:
    case OP_MAX: return a < b;
    case OP_MOD: return floor(a / b);
    case OP_SIN:
    case OP_COS: return floor(a / M_PI_2);
    default: return value < 0;
    }
}

/* Whether an operand has no effect at either time, as in a wave that has been switched off. The landmarks of
 * the switch then suffice. */
static bool is_muted(const struct march *m, const struct instruction *now, int operand) {
    const struct program *program = m->grid.slopes;
    const int32_t *in = now->in;
    switch (now->op) {
    case OP_MULTIPLY:
    case OP_MULTIPLY_ADD:
    case OP_MULTIPLY_SUBTRACT:
    case OP_SUBTRACT_PRODUCT:
        return operand < 2 && m->uses[in[1 - operand]].vanishes && !m->uses[in[operand]].vanishes;
    case OP_WHERE:
        if (operand == 0 || program->code[in[0]].depends & ON_CELL) return false;
        if (operand == 1) return m->uses[in[0]].vanishes;
        return m->uniforms[in[0]] != 0 && m->uniforms[program->length + in[0]] != 0;
    default: return false;
    }
}

static bool phases_differ(const struct march *m, double time) {
    const struct program *program = m->grid.slopes;
    const double *first = m->uniforms;
    double *second = m->uniforms + program->length;
    program_uniforms(program, time, 1, second);
    for (int32_t k = 0; k < program->length; k++) {
        const struct instruction *now = &program->code[k];
        m->uses[k].matters = now->op == OP_OUTPUT;
        m->uses[k].vanishes =
            now->depends & ON_CELL
                ? now->op == OP_MULTIPLY && (m->uses[now->in[0]].vanishes || m->uses[now->in[1]].vanishes)
                : first[k] == 0 && second[k] == 0;
    }
    for (int32_t k = program->length; k-- > 0;) {
        const struct instruction *now = &program->code[k];
        if (!m->uses[k].matters) continue;
        if ((now->depends & (ON_TIME | ON_CELL)) == ON_TIME &&
            islessgreater(phase_of(now, first, first[k]), phase_of(now, second, second[k])))
            return true;
        for (int operand = 0; operand < operation_operands(now->op); operand++)
            m->uses[now->in[operand]].matters |= !is_muted(m, now, operand);
    }
    return false;
}

double landmark_approach(const struct march *m, double end) {
    if (!m->grid.slopes->uses_clock) return end;
    program_uniforms(m->grid.slopes, m->at.t, 1, m->uniforms);
    if (!phases_differ(m, end)) return end;
    double before = m->at.t, resolution = 4 * DBL_EPSILON * fmax(fabs(before), fabs(end));
    while (end - before > resolution) {
        double middle = before + (end - before) / 2;
        *(phases_differ(m, middle) ? &end : &before) = middle;
    }
    return before > m->at.t ? before : end;
}
