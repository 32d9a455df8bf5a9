/* A request's names, formulas and boundaries, and the terms that they expand to. The daemon builds a model to
 * check a request, without its files; the worker builds it again with them. Axes are x, y, z here. */
#pragma once

#include "src/base/array.h"
#include "src/expr/graph.h"
#include "src/expr/parse.h"
#include "src/kinds/reaction_diffusion/reaction_diffusion.h"

enum {
    MODEL_TERMS_MAX = 60000,
    FIELDS_OF_A_MODEL_MAX = 1024,
    INDICES_MAX = 8,
    SUBSCRIPTS_MAX = 3,
    REACH_MAX = 4
};

/* The first four are built in. */
enum symbol_kind {
    SYMBOL_COORDINATE,
    SYMBOL_SPACING,
    SYMBOL_LENGTH,
    SYMBOL_TIME,
    SYMBOL_INDEX,
    SYMBOL_FIELD,
    SYMBOL_DEFINED,
    SYMBOL_PARAMETER
};

/* What a request gives for a name: text, a number or an array. */
struct given {
    struct formula formula;            /* has a path if anything was given, and a tree if it is text */
    json_t *spec;                      /* otherwise */
    struct array array;                /* once read; has no data while it is in a file that has not been */
    int rank, indices[SUBSCRIPTS_MAX]; /* the indices that its key names */
    bool is_parameter;
    int first_map; /* 1 + the number of its first map, once it has any */
};

enum condition_kind {
    CONDITION_PERIODIC,
    CONDITION_NO_FLUX,
    CONDITION_VALUE,
    CONDITION_DERIVATIVE,
    CONDITION_ROBIN,
    CONDITION_FLUX
};

struct condition {
    enum condition_kind kind;
    struct given *amounts; /* V, G, A and G, or q */
};

struct symbol {
    enum symbol_kind kind;
    char name[NAME_BYTES_MAX + 1];
    int which;          /* an axis; an index's number; a field's first place in the state */
    struct given value; /* for a field, its equation */
    int count;          /* an index's length; how many fields it stands for */
    struct given initial, noise;
    struct condition sides[SIDES];
    uint8_t walls; /* a bit for each axis that is not periodic */
};

/* Reads an array field that is not inline. Without one, such arrays stay unread. */
struct array_source {
    void *context;
    enum status (*read)(void *context, const json_t *spec, const char *path, struct array *array);
};

struct model {
    struct arena *arena;
    struct error *err;
    struct array_source source;
    int axes;
    int32_t extent[AXES], cells;
    double spacing[AXES];

    struct vocabulary vocabulary;
    struct symbol *symbols, *groups; /* the groups are the symbols of the fields, which lie together */
    int symbol_count, group_count, field_count;
    int index_count, index_lengths[INDICES_MAX];
    uint8_t walls; /* of any field */

    struct graph graph;
    term *slopes, *starts;      /* for each field; slopes are without noise */
    term *normals, *amplitudes; /* of noise; `normals` is NULL if there is none */
    bool
        *is_forcing; /* for each term of the expansion: the request wrote it, in time and position; or NULL */
    bool *is_carried; /* for each field: whether `transport` or a drift moves it */
    struct map {
        const struct given *given; /* NULL for a mean over the run's time */
        int subscripts;            /* its leading axes that are not the grid's */
        int64_t element;           /* along those */
        term averaged;             /* what that is a mean of */
    } * maps;
    int map_count;

    json_t *known; /* the terms that names have expanded to */
    term spacing_terms[AXES], extent_terms[AXES];
    bool has_moved_owner; /* a derivative in the equation that is being expanded moves its field */
    int32_t placeholders; /* made so far; see stencil.h */
    int64_t work;
    int depth;
};

/* Call model_close whatever the result. Memory is the arena's, and text stays the request's. */
MUST_USE enum status model_build(struct model *model, const struct grid_params *params, struct arena *arena,
                                 struct array_source source);
void model_close(struct model *model);

/* A group's leading axes, then the grid's. */
struct array model_shape_of(const struct model *model, const struct symbol *group);

enum { FIELD_NAME_MAX = NAME_BYTES_MAX + 40 };
/* Such as "P[2]". Returns `text`. */
const char *model_field_name(const struct model *model, int field, char text[FIELD_NAME_MAX]);

/* ---- Between the files that build a model. */

/* The field that `key` names, with the indices in the key or else those of its equation. */
MUST_USE enum status model_field_find(struct model *model, const char *key, const char *path,
                                      struct symbol **field, struct given *given);
/* Parses or reads a value. */
MUST_USE enum status model_given_read(struct model *model, json_t *json, const char *path,
                                      struct given *given);

MUST_USE enum status boundaries_read(struct model *model, json_t *boundary);

extern const struct function model_functions[];
MUST_USE enum status model_expand(struct model *model);
