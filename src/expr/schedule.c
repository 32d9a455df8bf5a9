/* From a graph to a program: what the roots need, with products fused into sums and slots given out. */
#include "src/expr/graph.h"

#include <string.h>

struct scheduling {
    const struct graph *graph;
    struct hoisted *hoisted;
    struct program *program;
    struct term_use {
        int32_t users, first_output;
        int32_t place; /* in the program */
        int8_t fused;  /* 1 + which operand is a product that it takes in */
        bool is_absorbed;
        bool needs_array; /* it depends on place alone, and is or uses something costly */
    } * uses;
    bool hoists_all;      /* that needs an array, and not only what is costly itself */
    int32_t *next_output; /* of the same term, or -1 */
};

static bool is_costly(const struct instruction *a) {
    return a->op == OP_MAP || a->op == OP_RANDOM || operation_is_costly(a->op);
}

static bool is_hoisted(const struct scheduling *s, term k) {
    return s->uses[k].needs_array && (s->hoists_all || is_costly(&s->graph->terms[k]));
}

/* Whether the program computes it from its operands. */
static bool is_computed(const struct scheduling *s, term k) {
    return s->graph->terms[k].op > OP_OUTPUT && s->graph->terms[k].depends > ON_PARAMETER &&
           !is_hoisted(s, k);
}

static void array_needs_find(struct scheduling *s) {
    for (term k = 0; k < s->graph->count; k++) {
        const struct instruction *a = &s->graph->terms[k];
        if ((a->depends & ~ON_PARAMETER) != ON_PLACE) continue;
        s->uses[k].needs_array = is_costly(a);
        for (int j = 0; j < operation_operands(a->op); j++)
            s->uses[k].needs_array |= s->uses[a->in[j]].needs_array;
    }
}

/* Gives the number of arrays that the program would read. */
static int32_t uses_count(struct scheduling *s) {
    const struct instruction *terms = s->graph->terms;
    int32_t arrays = 0;
    for (term k = 0; k < s->graph->count; k++) s->uses[k].users = s->uses[k].first_output >= 0;
    for (term k = s->graph->count - 1; k >= 0; k--) {
        arrays += s->uses[k].users && is_hoisted(s, k);
        for (int j = 0; s->uses[k].users && is_computed(s, k) && j < operation_operands(terms[k].op); j++)
            s->uses[terms[k].in[j]].users++;
    }
    return arrays;
}

/* Hoisting all leaves one array for a face's coefficient, but would make one for each species' multiple of a
 * map. */
static void hoisting_choose(struct scheduling *s) {
    array_needs_find(s);
    int32_t of_costly = uses_count(s);
    s->hoists_all = true;
    s->hoists_all = uses_count(s) <= of_costly;
}

static void products_fuse(struct scheduling *s) {
    const struct instruction *terms = s->graph->terms;
    for (term k = 0; k < s->graph->count; k++) {
        if (!s->uses[k].users || (terms[k].op != OP_ADD && terms[k].op != OP_SUBTRACT)) continue;
        for (int j = 1; j >= 0 && !s->uses[k].fused; j--) {
            term product = terms[k].in[j];
            if (terms[product].op != OP_MULTIPLY || !(terms[product].depends & ON_STATE) ||
                s->uses[product].users > 1)
                continue;
            s->uses[product].is_absorbed = true;
            s->uses[k].fused = (int8_t)(j + 1);
        }
    }
}

/* Adds the term, unless an earlier program has. */
static int32_t hoisted_place(struct hoisted *hoisted, term k) {
    for (int32_t place = 0; place < hoisted->count; place++)
        if (hoisted->terms[place] == k) return place;
    hoisted->terms[hoisted->count] = k;
    return hoisted->count++;
}

static enum status hoisted_make_room(const struct graph *graph, struct hoisted *hoisted) {
    const term *earlier = hoisted->terms;
    TRY(ALLOC(graph->arena, hoisted->terms, graph->count));
    if (earlier) memcpy(hoisted->terms, earlier, sizeof *earlier * (size_t)hoisted->count);
    arena_free(graph->arena, earlier);
    return OK;
}

static struct instruction instruction_for(struct scheduling *s, term k) {
    struct instruction made = s->graph->terms[k];
    if (made.depends == ON_PARAMETER)
        return (struct instruction){OP_CONSTANT, .which = s->program->constants++, .depends = ON_PARAMETER,
                                    .value = made.value};
    if (is_hoisted(s, k))
        return (struct instruction){OP_MAP, .which = hoisted_place(s->hoisted, k), .depends = ON_PLACE};
    int side = s->uses[k].fused - 1;
    if (side >= 0) {
        const term *factors = s->graph->terms[made.in[side]].in;
        made = (struct instruction){made.op == OP_ADD ? OP_MULTIPLY_ADD
                                    : side            ? OP_SUBTRACT_PRODUCT
                                                      : OP_MULTIPLY_SUBTRACT,
                                    {factors[0], factors[1], made.in[!side]},
                                    .depends = made.depends};
    }
    /* An operand that is not taken repeats the first, so that the interpreter can read all three. */
    int operands = operation_operands(made.op);
    for (int j = 0; j < 3 && operands; j++)
        made.in[j] = j < operands ? s->uses[made.in[j]].place : made.in[0];
    s->program->uses_clock |= made.op == OP_TIME || made.op == OP_NOISE;
    return made;
}

/* A slot is free again after the last use of its value, and never shared by an instruction and its operands.
 */
static enum status slots_assign(struct arena *arena, struct program *program) {
    SCRATCH(scratch, arena);
    int32_t *last_use, *free_slots, free_count = 0;
    TRY(ALLOC(arena, program->slot, program->length));
    TRY(ALLOC(&scratch, last_use, program->length));
    TRY(ALLOC(&scratch, free_slots, program->length));
    for (int32_t k = 0; k < program->length; k++) {
        last_use[k] = k;
        for (int j = 0; j < operation_operands(program->code[k].op); j++)
            last_use[program->code[k].in[j]] = k;
    }
    for (int32_t k = 0; k < program->length; k++) {
        const struct instruction *now = &program->code[k];
        bool varies = now->depends & ON_CELL;
        program->slot[k] = !varies      ? program->uniform_slots++
                           : free_count ? free_slots[--free_count]
                                        : program->cell_slots++;
        for (int j = 0; j <= operation_operands(now->op); j++) {
            int32_t value = j ? now->in[j - 1] : k;
            if (last_use[value] != k || !(program->code[value].depends & ON_CELL)) continue;
            free_slots[free_count++] = program->slot[value];
            last_use[value] = -1;
        }
    }
    return OK;
}

enum status graph_schedule(struct graph *graph, const term *roots, int32_t count, struct hoisted *hoisted,
                           struct program *program) {
    TRY(graph->status);
    SCRATCH(scratch, graph->arena);
    struct scheduling s = {graph, hoisted, program};
    *program = (struct program){.outputs = count};
    TRY(ALLOC(&scratch, s.uses, graph->count));
    TRY(ALLOC(&scratch, s.next_output, count));
    TRY(ALLOC(graph->arena, program->code, graph->count + count));
    if (hoisted) TRY(hoisted_make_room(graph, hoisted));
    for (term k = 0; k < graph->count; k++) s.uses[k] = (struct term_use){.first_output = -1};
    for (int32_t output = count - 1; output >= 0; output--) {
        struct term_use *use = &s.uses[roots[output]];
        s.next_output[output] = use->first_output;
        use->first_output = output;
    }
    if (hoisted) hoisting_choose(&s);
    uses_count(&s);
    products_fuse(&s);
    for (term k = 0; k < graph->count; k++) {
        if (!s.uses[k].users || s.uses[k].is_absorbed) continue;
        int32_t place = s.uses[k].place = program->length++;
        program->code[place] = instruction_for(&s, k);
        for (int32_t output = s.uses[k].first_output; output >= 0; output = s.next_output[output])
            program->code[program->length++] =
                (struct instruction){OP_OUTPUT, {place, place, place}, output, .depends = ON_PLACE};
    }
    return slots_assign(graph->arena, program);
}
