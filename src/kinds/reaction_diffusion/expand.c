#include "src/kinds/reaction_diffusion/expand.h"

#include <math.h>
#include <string.h>

#include "src/base/mix.h"
#include "src/kinds/reaction_diffusion/memo.h"

enum { WORK_MAX = 5000000, DEPTH_MAX = 3000, MAPS_MAX = 4096 };
enum { DERIVATIVE_DEPTH = 20 }; /* a derivative takes the stack of this many plain terms */
enum { TIME_MEANS_MAX = 32 };   /* each is a run, with a kernel of its own */

const struct function model_functions[] = {{"laplace", 1, 1},
                                           {"diffuse", 2, 2},
                                           {"advect", 2, 1 + AXES},
                                           {"transport", 2, 1 + AXES},
                                           {"d_dx", 1, 1},
                                           {"d_dy", 1, 1},
                                           {"d_dz", 1, 1},
                                           {"d2_dx2", 1, 1},
                                           {"d2_dy2", 1, 1},
                                           {"d2_dz2", 1, 1},
                                           {"sum", 2, 2},
                                           {"prod", 2, 2},
                                           {"mean", 2, 2},
                                           {"time_mean", 1, 1},
                                           {"random", 0, 0},
                                           {"normal", 0, 0},
                                           {0}};

void usage_merge(struct model *m, struct usage *usage, struct usage more) {
    struct graph *g = &m->graph;
    usage->walls |= more.walls;
    usage->has_field |= more.has_field;
    usage->has_array |= more.has_array;
    usage->has_derivative |= more.has_derivative;
    usage->gradient_axes |= more.gradient_axes;
    if (usage->differentiated != more.differentiated)
        usage->differentiated = ADD(usage->differentiated, more.differentiated);
}

static int32_t sequence_join(int32_t sequence, int64_t part) {
    return (int32_t)(random_mix(random_mix((uint32_t)sequence + 1ULL) + (uint64_t)part) >> 33);
}

/* By Box and Muller. */
static term normal_from(struct graph *g, term first, term second) {
    return MUL(CALL(SQRT, MUL(NUMBER(-2), CALL(LOG, first))), CALL(COS, MUL(NUMBER(2 * M_PI), second)));
}

static term random_expand(struct model *m, const struct scope *scope, const struct syntax *call) {
    if (!scope->may_draw)
        return expand_refuse(
            m, scope, call,
            "random numbers belong in `initial` or `parameters`; for random forcing, use `noise`");
    int32_t sequence = sequence_join(scope->sequence, call->at);
    for (int k = 0; k < m->index_count; k++)
        if (scope->bound[k] >= 0) sequence = sequence_join(sequence, scope->bound[k]);
    term first = leaf_expand(m, scope, OP_RANDOM, sequence, NULL, NULL);
    if (call->which == FUNCTION_RANDOM) return first;
    return normal_from(&m->graph, first,
                       leaf_expand(m, scope, OP_RANDOM, sequence_join(sequence, 0), NULL, NULL));
}

void scope_bind(struct scope *scope, const struct given *given, const int *subscripts) {
    memset(scope->bound, -1, sizeof scope->bound);
    for (int k = 0; k < given->rank; k++) scope->bound[given->indices[k]] = subscripts[k];
}

/* ---- Arrays. */

static term array_refuse(struct model *m, const struct given *given, int rank) {
    char shape[SHAPE_TEXT_MAX], grid[SHAPE_TEXT_MAX];
    struct array cells = model_shape_of(m, NULL);
    if (m->graph.status == OK)
        m->graph.status =
            fail_field(m->err, given->formula.path,
                       "has shape %s, and must be one number%s or have the grid's shape %s%s",
                       array_shape_text(&given->array, shape),
                       rank ? ", one for each value of its indices," : "", array_shape_text(&cells, grid),
                       rank                                       ? " after the axes of its indices"
                       : m->index_count && given->array.rank == 1 ? "; a list by index needs a subscript"
                                                                  : "");
    return TERM_ZERO;
}

/* Whether the axes after the first `skipped` are the grid's, or 1 where the array is the same all along. */
static bool covers_grid(const struct model *m, const struct array *array, int skipped) {
    if (array->rank - skipped != m->axes) return false;
    for (int axis = 0; axis < m->axes; axis++)
        if (array->shape[array->rank - 1 - axis] != m->extent[axis] &&
            array->shape[array->rank - 1 - axis] != 1)
            return false;
    return true;
}

static bool maps_have_room(struct model *m, const char *path, int64_t count) {
    if (m->map_count + count > MAPS_MAX && m->graph.status == OK)
        m->graph.status =
            fail_field(m->err, path, "brings the model past the limit of %d arrays over the grid", MAPS_MAX);
    if (!m->maps && m->graph.status == OK) m->graph.status = ALLOC(m->arena, m->maps, MAPS_MAX);
    return m->graph.status == OK;
}

static term map_expand(struct model *m, const struct scope *scope, struct given *given, int skipped,
                       int64_t element, int64_t elements) {
    if (!given->first_map && maps_have_room(m, given->formula.path, elements)) {
        given->first_map = m->map_count + 1;
        for (int64_t k = 0; k < elements; k++) m->maps[m->map_count++] = (struct map){given, skipped, k};
    }
    return leaf_expand(m, scope, OP_MAP, given->first_map - 1 + (int32_t)element, NULL, NULL);
}

/* The worker integrates the operand before the run, and the mean is then an array like any other. */
static term time_mean_expand(struct model *m, const struct scope *scope, const struct syntax *call) {
    term value = syntax_expand(m, scope, call->arguments);
    if (m->graph.status || !(m->graph.terms[value].depends & (ON_TIME | ON_STATE))) return value;
    if (m->graph.terms[value].depends & ON_STATE)
        return expand_refuse(m, scope, call, "time_mean takes a formula in t and position, and no field");
    struct scope centred = *scope;
    centred.offset = (struct offset){0};
    centred.face = 0;
    centred.is_on_face = false;
    term averaged = syntax_expand(m, &centred, call->arguments);
    int which = 0, earlier = 0;
    for (; which < m->map_count && m->maps[which].averaged != averaged; which++)
        earlier += !m->maps[which].given;
    if (earlier == TIME_MEANS_MAX)
        return expand_refuse(m, scope, call, "the model has more than the limit of %d different time_means",
                             TIME_MEANS_MAX);
    if (which == m->map_count && maps_have_room(m, scope->formula->path, 1))
        m->maps[m->map_count++] = (struct map){.averaged = averaged};
    return leaf_expand(m, scope, OP_MAP, which, NULL, NULL);
}

/* An array has axes for its subscripts, then perhaps the grid's. One that has only the grid's serves all
 * subscripts. */
static term array_expand(struct model *m, const struct scope *scope, struct given *given, int rank,
                         const int *subscripts, const int *lengths) {
    const struct array *array = &given->array;
    if (!array->data) return graph_constant(&m->graph, (double)NAN);
    int64_t element = 0, elements = 1;
    bool is_indexed = array->rank >= rank;
    for (int k = 0; k < rank && is_indexed; k++) {
        is_indexed = lengths[k] ? array->shape[k] == lengths[k] : subscripts[k] < array->shape[k];
        element = element * array->shape[k] + subscripts[k];
        elements *= array->shape[k];
    }
    if (rank == 1 && array->rank == 2 && array->shape[0] == 1 && array->shape[1] == lengths[0] &&
        !covers_grid(m, array, 0))
        is_indexed = true, elements = lengths[0]; /* a row of a table */
    bool is_one = array->rank == 0;
    if (is_one || (is_indexed && array_count(array) == elements && elements > 0)) {
        double value = array_get(array, is_one ? 0 : element);
        if (!isfinite(value) && m->graph.status == OK)
            m->graph.status =
                fail_field(m->err, given->formula.path, "holds %g, and every number must be finite", value);
        return graph_constant(&m->graph, value);
    }
    if (is_indexed && covers_grid(m, array, rank))
        return map_expand(m, scope, given, rank, element, elements);
    /* On a line of cells, a parameter's list of the wrong length must not pass for a map. */
    bool is_map = covers_grid(m, array, 0) && !(rank && m->axes == 1 && given->is_parameter);
    return is_map ? map_expand(m, scope, given, 0, 0, 1) : array_refuse(m, given, rank);
}

/* ---- Names. */

/* Expands each element once for each place, which also shows a formula that needs itself. */
static term remembered(struct model *m, const struct scope *outer, struct given *given, int rank,
                       const int *subscripts, const int *lengths) {
    if (!given->formula.path || m->graph.status) return TERM_ZERO;
    const struct element element = {given, rank, subscripts};
    struct expansion *known = expansion_find(m, outer, element, KEY_ELEMENT);
    if (!known) known = expansion_find(m, outer, element, KEY_PLACE);
    /* A derivative heeds the walls of the field in whose equation it stands. */
    if (known && known->value != UNDER_WAY && known->usage.has_derivative)
        known = expansion_find(m, outer, element, KEY_OWNER);
    if (known && known->value == UNDER_WAY) {
        m->graph.status = fail_field(m->err, given->formula.path, "is defined in terms of itself");
        return TERM_ZERO;
    }
    if (!known) {
        if ((m->graph.status = ALLOC(m->arena, known, 1))) return TERM_ZERO;
        *known = (struct expansion){.value = UNDER_WAY};
        struct scope scope = *outer;
        struct usage usage = {0};
        scope.usage = &usage;
        scope.formula = &given->formula;
        scope_bind(&scope, given, subscripts);
        expansion_note(m, outer, element, KEY_PLACE, known);
        known->value = given->spec ? array_expand(m, &scope, given, rank, subscripts, lengths)
                                   : syntax_expand(m, &scope, given->formula.tree);
        known->usage = usage;
        if (usage.has_derivative) expansion_note(m, outer, element, KEY_OWNER, known);
        if (given->spec && graph_knows(&m->graph, known->value))
            expansion_note(m, outer, element, KEY_ELEMENT, known);
    }
    usage_merge(m, outer->usage, known->usage);
    return known->value;
}

term given_expand(struct model *m, const struct scope *scope, struct given *given, int rank,
                  const int *subscripts) {
    int lengths[SUBSCRIPTS_MAX] = {0};
    for (int k = 0; k < given->rank; k++) lengths[k] = m->index_lengths[given->indices[k]];
    return remembered(m, scope, given, rank, subscripts, lengths);
}

/* A name's random numbers depend on the name, so that editing one formula leaves the others' alone. */
static struct scope scope_drawing(struct scope scope, const struct symbol *symbol, bool may_draw) {
    scope.may_draw = may_draw;
    scope.sequence = 0;
    for (const char *at = symbol->name; *at && may_draw; at++)
        scope.sequence = sequence_join(scope.sequence, (unsigned char)*at);
    return scope;
}

static const struct symbol *bare_index(const struct model *m, const struct syntax *tree) {
    const struct symbol *symbol = tree->kind == SYNTAX_NAME && !tree->count ? &m->symbols[tree->which] : NULL;
    return symbol && symbol->kind == SYMBOL_INDEX ? symbol : NULL;
}

/* An array whose key names no indices takes the length of the index that it is used with. */
static bool subscripts_expand(struct model *m, const struct scope *scope, const struct syntax *tree,
                              int *subscripts, int *lengths) {
    const struct symbol *symbol = &m->symbols[tree->which];
    const struct given *given = &symbol->value;
    bool is_free = symbol->kind == SYMBOL_PARAMETER && given->rank == 0 && tree->count <= SUBSCRIPTS_MAX;
    if (tree->count != given->rank && !is_free)
        return expand_refuse(m, scope, tree, "%s has %d ind%s, and is written here with %d", symbol->name,
                             given->rank, given->rank == 1 ? "ex" : "ices", tree->count);
    int k = 0;
    for (const struct syntax *each = tree->arguments; each; each = each->next, k++) {
        term position = syntax_expand(m, scope, each);
        const struct symbol *index = bare_index(m, each);
        lengths[k] = !is_free ? m->index_lengths[given->indices[k]]
                     : index  ? m->index_lengths[index->which]
                              : 0;
        double value = graph_knows(&m->graph, position) ? m->graph.terms[position].value : 0.5;
        if (isnan(value)) value = 0; /* it is in a file, and the worker will know */
        if (value != floor(value))
            return expand_refuse(m, scope, each,
                                 "a subscript must be a whole number that is the same everywhere");
        int length = lengths[k] ? lengths[k] : FIELDS_OF_A_MODEL_MAX;
        if (value < 0 || value >= length)
            return expand_refuse(m, scope, each, "the subscript of %s is %.0f, and must be from 0 to %d",
                                 symbol->name, value, length - 1);
        subscripts[k] = (int)value;
    }
    return true;
}

static term field_expand(struct model *m, const struct scope *scope, struct symbol *field,
                         const int *subscripts) {
    struct scope drawing = scope_drawing(*scope, field, scope->is_start);
    usage_merge(m, scope->usage, (struct usage){.walls = field->walls, .has_field = true});
    if (scope->is_start) return given_expand(m, &drawing, &field->initial, field->value.rank, subscripts);
    int element = 0;
    for (int k = 0; k < field->value.rank; k++)
        element = element * m->index_lengths[field->value.indices[k]] + subscripts[k];
    if (scope->carried && scope->owner->field == field->which + element) return scope->carried;
    return leaf_expand(m, scope, OP_FIELD, field->which + element, field, subscripts);
}

static term name_expand(struct model *m, const struct scope *scope, const struct syntax *tree) {
    struct graph *g = &m->graph;
    struct symbol *symbol = &m->symbols[tree->which];
    int subscripts[SUBSCRIPTS_MAX] = {0}, lengths[SUBSCRIPTS_MAX] = {0};
    if (!subscripts_expand(m, scope, tree, subscripts, lengths)) return TERM_ZERO;
    switch (symbol->kind) {
    case SYMBOL_COORDINATE: return coordinate_expand(m, scope, symbol->which);
    case SYMBOL_SPACING: return m->spacing_terms[symbol->which];
    case SYMBOL_LENGTH: return MUL(m->spacing_terms[symbol->which], m->extent_terms[symbol->which]);
    case SYMBOL_TIME: return graph_leaf(g, OP_TIME, 0, (struct offset){0}, 0);
    case SYMBOL_INDEX:
        if (scope->bound[symbol->which] >= 0) return NUMBER(scope->bound[symbol->which]);
        return expand_refuse(m, scope, tree,
                             "the index %s has no value here; put it in the key, or use sum(%s, ...)",
                             symbol->name, symbol->name);
    case SYMBOL_FIELD: return field_expand(m, scope, symbol, subscripts);
    default: break;
    }
    struct scope drawing = scope_drawing(*scope, symbol, symbol->kind == SYMBOL_PARAMETER);
    bool ignores_subscripts =
        !symbol->value.rank &&
        (!symbol->value.spec || (symbol->value.array.data && !symbol->value.array.rank));
    return remembered(m, &drawing, &symbol->value, ignores_subscripts ? 0 : tree->count, subscripts, lengths);
}

/* ---- Operations. */

static bool mentions(struct model *m, const struct syntax *tree, int name) {
    bool found = tree->kind == SYNTAX_NAME && tree->which == name;
    for (const struct syntax *each = tree->arguments; each && !found && ++m->work < WORK_MAX;
         each = each->next)
        found = mentions(m, each, name);
    return found;
}

static term reduction_expand(struct model *m, const struct scope *outer, const struct syntax *call,
                             enum operation op) {
    struct graph *g = &m->graph;
    const struct symbol *index = bare_index(m, call->arguments);
    if (!index)
        return expand_refuse(m, outer, call->arguments,
                             "the first argument must be an index, as in sum(i, P[i])");
    struct scope scope = *outer;
    term total = TERM_ZERO;
    int length = m->index_lengths[index->which];
    for (int k = 0; k < length; k++) {
        scope.bound[index->which] = k;
        term part = syntax_expand(m, &scope, call->arguments->next);
        total = k ? graph_apply(g, op, total, part, 0) : part;
    }
    return call->kind == SYNTAX_FUNCTION && call->which == FUNCTION_MEAN ? DIV(total, NUMBER(length)) : total;
}

static term operation_expand(struct model *m, const struct scope *scope, const struct syntax *tree) {
    struct graph *g = &m->graph;
    enum operation op = (enum operation)tree->which;
    const struct syntax *first = tree->arguments, *second = first->next;
    const struct symbol *index =
        (op == OP_MIN || op == OP_MAX) && tree->count == 2 ? bare_index(m, first) : NULL;
    if (index && mentions(m, second, first->which))
        return scope->bound[index->which] < 0
                   ? reduction_expand(m, scope, tree, op)
                   : expand_refuse(m, scope, tree,
                                   "%s already has a value here; to run over an index use a second one, and "
                                   "to compare two numbers swap them",
                                   index->name);
    term value = syntax_expand(m, scope, first);
    if (!second) return graph_apply(g, op, value, 0, 0);
    if (op == OP_WHERE) {
        /* The branch that is never taken may hold a subscript out of range. */
        if (graph_knows(g, value))
            return syntax_expand(m, scope, g->terms[value].value != 0 ? second : second->next);
        term if_true = syntax_expand(m, scope, second);
        return WHERE(value, if_true, syntax_expand(m, scope, second->next));
    }
    for (; second; second = second->next)
        value = graph_apply(g, op, value, syntax_expand(m, scope, second), 0);
    return value;
}

static term function_expand(struct model *m, const struct scope *scope, const struct syntax *call) {
    if (call->which < FUNCTION_SUM) {
        m->depth += DERIVATIVE_DEPTH;
        term value = derivative_expand(m, scope, call);
        m->depth -= DERIVATIVE_DEPTH;
        return value;
    }
    if (call->which == FUNCTION_TIME_MEAN) return time_mean_expand(m, scope, call);
    if (call->which >= FUNCTION_RANDOM) return random_expand(m, scope, call);
    return reduction_expand(m, scope, call, call->which == FUNCTION_PRODUCT ? OP_MULTIPLY : OP_ADD);
}

/* A neighbour's terms are some other cell's own, and need no mark. */
static void forcing_mark(struct model *m, const struct scope *scope, term value) {
    const int8_t *by = scope->offset.along;
    if (m->graph.status || (m->graph.terms[value].depends & ~ON_PARAMETER) != (ON_TIME | ON_PLACE) || by[0] ||
        by[1] || by[2] || scope->is_material)
        return;
    if (!m->is_forcing) {
        if ((m->graph.status = ALLOC(m->arena, m->is_forcing, MODEL_TERMS_MAX))) return;
        memset(m->is_forcing, 0, sizeof *m->is_forcing * MODEL_TERMS_MAX);
    }
    m->is_forcing[value] = true;
}

term syntax_expand(struct model *m, const struct scope *scope, const struct syntax *tree) {
    if (m->graph.status) return TERM_ZERO;
    if (++m->work > WORK_MAX)
        return expand_refuse(
            m, scope, tree,
            "unrolling the model takes more than the limit of %d steps; move what repeats to `define`",
            WORK_MAX);
    if (m->depth >= DEPTH_MAX)
        return expand_refuse(m, scope, tree, "terms and definitions are nested more than %d deep", DEPTH_MAX);
    m->depth++;
    term value = tree->kind == SYNTAX_NUMBER      ? graph_literal(&m->graph, tree->value)
                 : tree->kind == SYNTAX_NAME      ? name_expand(m, scope, tree)
                 : tree->kind == SYNTAX_OPERATION ? operation_expand(m, scope, tree)
                                                  : function_expand(m, scope, tree);
    m->depth--;
    if (tree->kind == SYNTAX_OPERATION) forcing_mark(m, scope, value);
    return value;
}

static void noise_expand(struct model *m, const struct scope *scope, struct symbol *group, int field,
                         const int *subscripts) {
    term drawn[2];
    m->amplitudes[field] = given_expand(m, scope, &group->noise, group->value.rank, subscripts);
    for (int k = 0; k < 2; k++)
        drawn[k] = graph_leaf(&m->graph, OP_NOISE, 2 * field + k, (struct offset){0}, 0);
    m->normals[field] = normal_from(&m->graph, drawn[0], drawn[1]);
}

enum status model_expand(struct model *m) {
    TRY(ALLOC(m->arena, m->slopes, m->field_count));
    TRY(ALLOC(m->arena, m->starts, m->field_count));
    TRY(ALLOC(m->arena, m->amplitudes, m->field_count));
    TRY(ALLOC(m->arena, m->is_carried, m->field_count));
    memset(m->is_carried, 0, sizeof *m->is_carried * (size_t)m->field_count);
    for (int axis = 0; axis < m->axes; axis++) {
        m->spacing_terms[axis] = axis && m->spacing[axis] == m->spacing[0]
                                     ? m->spacing_terms[0]
                                     : graph_constant(&m->graph, m->spacing[axis]);
        m->extent_terms[axis] = graph_constant(&m->graph, m->extent[axis]);
    }
    /* The slopes come first, so that the order of a kernel's instructions does not depend on the start. */
    for (int is_start = 0; is_start < 2; is_start++) {
        struct scope scope = {.is_start = is_start, .usage = &(struct usage){0}};
        for (struct symbol *group = m->groups; group < m->groups + m->group_count; group++) {
            for (int element = 0; element < group->count; element++) {
                int subscripts[SUBSCRIPTS_MAX] = {0}, field = group->which + element;
                for (int k = group->value.rank - 1, rest = element; k >= 0;
                     rest /= m->index_lengths[group->value.indices[k--]])
                    subscripts[k] = rest % m->index_lengths[group->value.indices[k]];
                if (is_start) {
                    m->starts[field] = field_expand(m, &scope, group, subscripts);
                    continue;
                }
                struct scope owned = scope;
                owned.owner = &(struct owner){field, group, subscripts};
                m->slopes[field] = slope_expand(m, &owned, &group->value);
                if (m->normals) noise_expand(m, &scope, group, field, subscripts);
            }
        }
    }
    return m->graph.status;
}
