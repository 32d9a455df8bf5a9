/* Job kinds, and requests read by them. A kind is a folder that defines NAME_kind, which both programs link,
 * and NAME_runner (task.h), which only the worker links. */
#pragma once

#include "src/kinds/fields.h"

#define KINDS(X)                                                                                             \
    X(linear)                                                                                                \
    X(mesh)                                                                                                  \
    X(reduce)                                                                                                \
    X(reaction_diffusion)                                                                                    \
    X(vegetation)                                                                                            \
    X(eliashberg)

struct kind {
    const char *name, *doc;
    const struct field *fields;
    size_t params_size;
    const char *const *outputs; /* names, the main one first, ended by NULL */
    const char *example; /* a request as JSON: it needs no file, and takes about a second at most on a CPU */
    const char *views;   /* what clients draw of a job, as a JSON list of the View in api/schemas.json */
    /* Rules that span fields. */
    enum status (*check)(const void *params, struct error *err);
    /* If set, it rewrites forms that are no array fields, before anything else reads the request. */
    enum status (*normalise)(json_t *request, struct error *err);
    /* In place of `check`, a kind may stand for a request of another kind, which it gives as a new reference.
     */
    enum status (*translate)(const void *params, const json_t *request, json_t **translated,
                             struct error *err);
};

#define KIND_ENUMERATOR(name) KIND_##name,
enum { KINDS(KIND_ENUMERATOR) KIND_COUNT };
extern const struct kind *const kinds[KIND_COUNT];
extern const char *const kind_names[KIND_COUNT + 1];

/* What every request may say. */
struct common_params {
    choice kind;
    const char *name;
    int64_t priority;
    double timeout_s, keep_s; /* 0 and -1 if not given */
};
extern const struct field common_fields[];

/* Points into the JSON that it was read from. */
struct request {
    struct common_params common;
    const struct kind *kind;
    void *params; /* the kind's own struct, or that of its translation */
    json_t *translation, *translation_defaults;
    json_t *defaults; /* the fields that were filled in */
};

/* The kind that a request names, whatever else it says. */
MUST_USE enum status kind_of(const json_t *json, const struct kind **kind, struct error *err);

/* Call request_release whatever the result. */
MUST_USE enum status request_read(json_t *json, struct request *request, struct error *err);
/* The same without the kind's `check` or `translate`, which may take long. */
MUST_USE enum status request_read_fields(json_t *json, struct request *request, struct error *err);
void request_release(struct request *request);
