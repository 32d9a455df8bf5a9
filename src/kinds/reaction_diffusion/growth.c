#include "src/kinds/reaction_diffusion/growth.h"

#include <string.h>

/* The rate of a cycle through two fields is added only for a field that has no more partners than this. */
enum { PARTNERS_MAX = 8 };
enum { LEVELS_TRIED = 8 };

static const double UNIFORM[] = {1, 1, 1, 1}, CHECKERBOARD[] = {1, -1, 1, -1};

/* The states in which one field is absent. */
struct absence {
    const struct landscape *land;
    struct interval times;
    const struct field_traits *traits; /* of the others, or NULL */
    int field;
    bool is_in_one_cell; /* and its neighbours hold anything that the field may */
    double level;        /* the field's value then: 0, or its ceiling */
};

static bool is_beside(const struct instruction *leaf) {
    return leaf->offset.along[0] || leaf->offset.along[1] || leaf->offset.along[2];
}

static struct interval absence_leaf(const void *context, const struct instruction *leaf) {
    const struct absence *absence = context;
    if (leaf->op != OP_FIELD) return landscape_bounds(absence->land, leaf, absence->times);
    if (leaf->which == absence->field && !(absence->is_in_one_cell && is_beside(leaf)))
        return (struct interval){absence->level, absence->level};
    return absence->traits && absence->traits[leaf->which].stays_positive ? (struct interval){0, INFINITY}
                                                                          : ANY_NUMBER;
}

static struct interval bounds_in(const struct absence *absence, term value) {
    return graph_bounds(&absence->land->model->graph, value, (struct leaf_bounds){absence_leaf, absence});
}

bool field_is_fed(const struct landscape *land, int field) {
    return !interval_is_zero(
        bounds_in(&(struct absence){land, ANY_NUMBER, .field = field}, land->model->slopes[field]));
}

/* A field stays at or above 0 if no empty cell can fall, so long as the other such fields stay there too. */
static enum status signs_prove(const struct landscape *land, struct interval times,
                               struct field_traits *traits) {
    const struct model *m = land->model;
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int field = 0; field < m->field_count; field++) {
            struct absence absence = {land, times, traits, field, .is_in_one_cell = true};
            if (!traits[field].stays_positive) continue;
            /* Noise must vanish there too. */
            traits[field].stays_positive =
                bounds_in(&absence, m->slopes[field]).low >= 0 &&
                (!m->normals || interval_is_zero(bounds_in(&absence, m->amplitudes[field])));
            has_changed |= !traits[field].stays_positive;
            TRY(run_poll(land->run));
        }
    }
    return OK;
}

/* Marks in `feeders` the fields that the slope still depends on where its own field is 0, and notes how far
 * it reads that one. */
static enum status feeders_find(const struct absence *absence, struct field_traits *traits, bool *feeders,
                                bool *reaches_far) {
    struct graph *g = &absence->land->model->graph;
    term slope = absence->land->model->slopes[absence->field];
    SCRATCH(scratch, absence->land->run->host);
    SCOPED(closure_free) struct closure closure = graph_closure(g, &slope, 1);
    struct interval *bounds;
    bool *matters;
    TRY(g->status);
    TRY(ALLOC(&scratch, bounds, slope + 1));
    TRY(ALLOC(&scratch, matters, slope + 1));
    memset(matters, 0, (size_t)slope);
    matters[slope] = true;
    closure_bounds(g, closure, (struct leaf_bounds){absence_leaf, absence}, bounds);
    traits->is_fed = !interval_is_zero(bounds[slope]);
    for (int32_t k = closure.count; k-- > 0;) {
        term each = closure.terms[k];
        const struct instruction *now = &g->terms[each];
        const int8_t *by = now->offset.along;
        traits->is_coupled |= now->op == OP_FIELD && is_beside(now);
        *reaches_far |= now->op == OP_FIELD && by[0] * by[0] + by[1] * by[1] + by[2] * by[2] > 1;
        if (!matters[each] || bounds[each].low == bounds[each].high) continue;
        if (now->op == OP_FIELD) feeders[now->which] = true;
        for (int j = 0; j < operation_operands(now->op); j++) matters[now->in[j]] = true;
    }
    return OK;
}

/* A stencil that is wide and keeps no sign may make waves of some middle length grow. */
static bool grows_when_rare(const struct absence *absence, bool reaches_far) {
    struct model *m = absence->land->model;
    int field = absence->field;
    if (reaches_far && !absence->traits[field].stays_positive) return true;
    if (bounds_in(absence, graph_derivative(&m->graph, m->slopes[field], field, UNIFORM)).high > 0)
        return true;
    return !absence->traits[field].stays_positive &&
           bounds_in(absence, graph_derivative(&m->graph, m->slopes[field], field, CHECKERBOARD)).high > 0;
}

/* Whether the field cannot leave that level, and yet a small gap from it may widen. */
static bool is_ceiling(struct absence absence, double level) {
    struct model *m = absence.land->model;
    term slope = m->slopes[absence.field];
    absence.level = level;
    return isnormal(level) && interval_is_zero(bounds_in(&absence, slope)) &&
           bounds_in(&absence, graph_derivative(&m->graph, slope, absence.field, UNIFORM)).high > 0;
}

/* The level that a term such as K − u or u/K hints at, or 0. */
static double level_hinted(const struct graph *g, const struct instruction *now, int field) {
    if (now->op != OP_ADD && now->op != OP_SUBTRACT && now->op != OP_MULTIPLY) return 0;
    int known = graph_knows(g, now->in[1]);
    const struct instruction *other = &g->terms[now->in[!known]];
    if (!graph_knows(g, now->in[known]) || other->op != OP_FIELD || other->which != field || is_beside(other))
        return 0;
    double value = g->terms[now->in[known]].value;
    return now->op == OP_MULTIPLY ? 1 / value : now->op == OP_ADD ? -value : value;
}

static double ceiling_find(const struct absence *absence) {
    struct model *m = absence->land->model;
    if (is_ceiling(*absence, 1)) return 1;
    SCOPED(closure_free) struct closure closure = graph_closure(&m->graph, &m->slopes[absence->field], 1);
    for (int32_t k = 0, tried = 0; k < closure.count && tried < LEVELS_TRIED; k++) {
        double level = level_hinted(&m->graph, &m->graph.terms[closure.terms[k]], absence->field);
        /* A reciprocal may be off by a rounding. */
        const double near[] = {level, nextafter(level, 0), nextafter(level, 2 * level)};
        for (int j = 0; level != 0 && j < COUNT_OF(near); j++)
            if (is_ceiling(*absence, near[j])) return near[j];
        tried += level != 0;
    }
    return 0;
}

/* What can grow back is a field that grows by itself, a cycle of fields that feed each other, and whatever
 * feeds those. The others are peeled off from the downstream end. feeds[i × count + j] says that j feeds i.
 */
static void regrowth_spread(int count, const bool *feeds, int *fed_count, struct field_traits *traits) {
    for (int j = 0; j < count; j++) {
        fed_count[j] = traits[j].may_regrow;
        for (int i = 0; i < count; i++) fed_count[j] += feeds[i * count + j];
        traits[j].may_regrow = true;
    }
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int i = 0; i < count; i++) {
            if (!traits[i].may_regrow || fed_count[i]) continue;
            traits[i].may_regrow = false;
            has_changed = true;
            for (int j = 0; j < count; j++) fed_count[j] -= feeds[i * count + j];
        }
    }
}

static term walls_remove(void *context, term leaf) {
    const struct graph *g = context;
    return g->terms[leaf].op == OP_AT_EDGE ? TERM_ZERO : leaf;
}

/* How one field's slope follows a change of another that is the same all around, and so is not diffused. */
static term reaction_rate(struct model *m, int field, int changed) {
    struct graph *g = &m->graph;
    return graph_substitute(g, graph_derivative(g, m->slopes[field], changed, UNIFORM), walls_remove, g);
}

/* Two fields that feed each other multiply at up to the geometric mean of their two rates. */
static term growth_of(struct model *m, int field, const bool *feeds) {
    struct graph *g = &m->graph;
    int count = m->field_count, partners = 0;
    term own = reaction_rate(m, field, field), cycles = TERM_ZERO;
    for (int j = 0; j < count; j++) partners += feeds[field * count + j] && feeds[j * count + field];
    for (int j = 0; j < count && partners <= PARTNERS_MAX; j++) {
        if (!feeds[field * count + j] || !feeds[j * count + field]) continue;
        term feeding = reaction_rate(m, field, j);
        cycles = ADD(cycles, CALL(ABS, MUL(feeding, reaction_rate(m, j, field))));
    }
    return cycles == TERM_ZERO ? own : ADD(CALL(ABS, own), CALL(SQRT, cycles));
}

enum status traits_find(struct landscape *land, struct interval times, struct field_traits *traits,
                        term *growths) {
    struct model *m = land->model;
    int count = m->field_count, *fed_count;
    SCRATCH(scratch, land->run->host);
    bool *feeds;
    TRY(ALLOC(&scratch, fed_count, count));
    TRY(ALLOC(&scratch, feeds, (int64_t)count * count));
    memset(feeds, 0, (size_t)count * (size_t)count);
    TRY(landscape_range_maps(land));
    TRY(signs_prove(land, times, traits));
    for (int field = 0; field < count; field++) {
        struct absence absence = {land, times, traits, field};
        bool reaches_far = false;
        TRY(feeders_find(&absence, &traits[field], feeds + (ptrdiff_t)field * count, &reaches_far));
        traits[field].ceiling = ceiling_find(&absence);
        traits[field].may_regrow = traits[field].ceiling != 0 || grows_when_rare(&absence, reaches_far);
        TRY(run_poll(land->run));
    }
    regrowth_spread(count, feeds, fed_count, traits);
    for (int field = 0; field < count; field++) {
        growths[field] = traits[field].may_regrow ? growth_of(m, field, feeds) : TERM_ZERO;
        TRY(run_poll(land->run));
    }
    return m->graph.status;
}
