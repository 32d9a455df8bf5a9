/* An estimate of error cannot see a pulse that falls between a step's stages. So steps end at landmarks:
 * times at which a term in t alone switches, wraps, crosses 0 or peaks. A pulse has one at its edge or top.
 * Those of terms in position too are found before the run, and come as a list.
 */
#include "src/stepping/march.h"

#include <float.h>

double landmark_phase(const struct program *program, int32_t index, const double *values) {
    const struct instruction *now = &program->code[index];
    double value = values[index], a = values[now->in[0]], b = values[now->in[1]];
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
            islessgreater(landmark_phase(program, k, first), landmark_phase(program, k, second)))
            return true;
        for (int operand = 0; operand < operation_operands(now->op); operand++)
            m->uses[now->in[operand]].matters |= !is_muted(m, now, operand);
    }
    return false;
}

/* Those that differ from cell to cell may be very many. A step heeds one only if it could pass over it
 * unseen, or if the last trial was rejected, since landing on a jump is quicker than closing in on it. */
static double pulse_approach(const struct march *m, double end) {
    const struct pulse *pulse = m->pulses.list, *last = pulse + m->pulses.count;
    for (const struct pulse *above = last; pulse < above;) {
        const struct pulse *middle = pulse + (above - pulse) / 2;
        if (middle->after > m->at.t)
            above = middle;
        else
            pulse = middle + 1;
    }
    for (; pulse < last && pulse->before < end; pulse++) {
        if (pulse->before <= m->at.t) return fmin(end, pulse->after);
        if (m->was_rejected || pulse->width < end - m->at.t) return pulse->before;
    }
    return end;
}

double landmark_approach(const struct march *m, double end) {
    if (!m->grid.slopes->uses_clock) return end;
    if (m->pulses.count) end = pulse_approach(m, end);
    program_uniforms(m->grid.slopes, m->at.t, 1, m->uniforms);
    if (!phases_differ(m, end)) return end;
    double before = m->at.t, resolution = 4 * DBL_EPSILON * fmax(fabs(before), fabs(end));
    while (end - before > resolution) {
        double middle = before + (end - before) / 2;
        *(phases_differ(m, middle) ? &end : &before) = middle;
    }
    return before > m->at.t ? before : end;
}
