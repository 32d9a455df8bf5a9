/* libFuzzer's entry to each parser. FUZZ_TARGET names one, and tests/fuzz/seeds.py writes its first inputs.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "api/long_lists.h"
#include "api/multipart.h"
#include "api/sweep.h"
#include "src/base/file.h"
#include "src/expr/evaluate.h"
#include "src/formats/sparse.h"
#include "src/kinds/array_spec.h"
#include "src/kinds/eliashberg/columns.h"
#include "src/kinds/kind.h"

enum { MEMORY_BYTES = 64 << 20, SWEPT_JOBS = 4 };

/* Whatever a reader accepts must be safe to use. */
static enum status file_read(struct run *run, struct span bytes, enum wanted wanted) {
    struct contents contents;
    TRY(contents_read(run, run->host, bytes, wanted, &contents));
    if (contents.notes && units_stated(contents.notes)) fermi_energy_stated(contents.notes, UNIT_EV);
    const struct mesh *mesh = &contents.mesh;
    for (int d = 0; d < DIMENSIONS && mesh->nodes; d++) {
        const struct elements *set = &mesh->elements[d];
        for (int64_t k = 0; k < set->count * (d + 1); k++)
            if (set->nodes[k] < 0 || set->nodes[k] >= mesh->nodes) abort();
        for (int64_t k = 0; k < set->member_count; k++)
            if (set->members[k].element < 0 || set->members[k].element >= set->count) abort();
    }
    for (int64_t k = 0; k < mesh->tie_count; k++)
        if ((uint32_t)mesh->ties[k].node >= mesh->nodes || (uint32_t)mesh->ties[k].master >= mesh->nodes)
            abort();
    struct host_csr a;
    if (!contents.is_sparse && contents.dense.rank != 2) return OK;
    TRY(contents_to_csr(run, run->host, &contents, &a));
    for (int64_t k = 0; k < a.row_start[a.rows]; k++)
        if (a.column[k] < 0 || a.column[k] >= a.columns || !isfinite(a.value[k])) abort();
    return OK;
}

static enum status numbers_fuzz(struct run *run, struct span bytes) {
    return file_read(run, bytes, WANTED_NUMBERS);
}

static enum status lists_fuzz(struct run *run, struct span bytes) {
    return file_read(run, bytes, span_size(bytes) % 2 ? WANTED_LISTS : WANTED_CURVES);
}

static enum status request_try(json_t *json, struct error *err) {
    const struct kind *kind;
    if (kind_of(json, &kind, err) == OK && kind->normalise) TRY(kind->normalise(json, err));
    SCOPED(request_release) struct request request;
    return request_read(json, &request, err);
}

/* What is taken for a list must be what the library makes of it. */
static enum status long_lists_compare(struct run *run, struct span bytes) {
    struct list_search search = {.rest = bytes};
    for (struct long_list list; long_list_find(&search, 0, &list);) {
        json_auto_t *json =
            json_loadb(list.text.at, (size_t)span_size(list.text), JSON_DECODE_INT_AS_REAL, NULL);
        struct array array;
        double *values;
        int64_t count = array_count(&list.array);
        if (!json || array_spec_check(json, "list", run->err) != OK) abort();
        TRY(array_spec_inline(run->host, json, &array));
        TRY(ALLOC(run->host, values, count + 1));
        if (long_list_read(&list.text, values, count + 1) != count || array.rank != list.array.rank ||
            array_count(&array) != count || memcmp(values, array.data, (size_t)array_bytes(&array)) != 0)
            abort();
    }
    return OK;
}

static enum status request_fuzz(struct run *run, struct span bytes) {
    TRY(long_lists_compare(run, bytes));
    json_auto_t *json = json_loadb(bytes.at, (size_t)span_size(bytes), 0, NULL);
    json_auto_t *sweep = json_incref(json_object_get(json, "sweep"));
    if (!sweep) return json ? request_try(json, run->err) : OK;
    json_object_del(json, "sweep");
    int64_t count;
    TRY(sweep_count(sweep, &count, run->err));
    for (int64_t k = 0; k < count && k < SWEPT_JOBS; k++) {
        json_auto_t *swept = NULL;
        TRY(sweep_request(json, sweep, k, &swept, run->err));
        TRY(request_try(swept, run->err));
        json_decref(sweep_values(sweep, k, swept));
    }
    return OK;
}

static enum status equation_fuzz(struct run *run, struct span bytes) {
    json_auto_t *text = json_stringn(bytes.at, (size_t)span_size(bytes));
    if (!text) return OK;
    json_auto_t *json = json_pack("{ss s[ii] si s{si} s{s[iii]} s{sO ss}}", "kind", "reaction_diffusion",
                                  "shape", 4, 5, "t_end", 1, "indices", "i", 3, "parameters", "g", 1, 2, 3,
                                  "equations", "u", text, "P[i]", "u");
    if (request_try(json, run->err) != OK) return OK;
    struct formula formula = {"text", json_string_value(text)};
    TRY(formula_parse_in(&formula, (const char *const[]){"x", "y", NULL}, run->host));
    return formula_evaluate(run, &formula, (const double[]){1, 2}, 1, &(double){0});
}

static enum status part_hash_add(void *hash, const char *bytes, size_t size) {
    for (size_t k = 0; k < size; k++) *(uint64_t *)hash = *(uint64_t *)hash * 31 + (unsigned char)bytes[k];
    return OK;
}

static enum status part_hash_begin(void *hash, const char *name, bool is_file) {
    *(uint64_t *)hash += is_file;
    return part_hash_add(hash, name, strlen(name) + 1);
}

/* The first line is the Content-Type. */
static enum status form_hash(struct run *run, struct span bytes, size_t piece, uint64_t *hash) {
    const char *line_end = memchr(bytes.at, '\n', (size_t)span_size(bytes));
    SCOPED(memory_free) char *type = line_end ? strndup(bytes.at, (size_t)(line_end - bytes.at)) : NULL;
    if (!multipart_is_named(type)) return OK;
    struct multipart form = {
        .part_begin = part_hash_begin, .part_add = part_hash_add, .context = hash, .err = run->err};
    TRY(multipart_open(&form, type));
    for (const char *at = line_end + 1; at < bytes.end; at += piece) {
        piece = MIN(piece, (size_t)(bytes.end - at));
        TRY(multipart_add(&form, at, piece));
    }
    return multipart_end(&form);
}

/* A form's parts do not depend on the pieces in which it arrives. */
static enum status form_fuzz(struct run *run, struct span bytes) {
    uint64_t whole = 0, cut = 0;
    enum status status = form_hash(run, bytes, SIZE_MAX, &whole);
    if (form_hash(run, bytes, 1 + (size_t)span_size(bytes) % 11, &cut) != status || cut != whole) abort();
    return status;
}

static enum status frame_fuzz(struct run *run, struct span bytes) {
    SCOPED(file_close) int link = memfd_create("link", 0);
    if (!file_write_all(link, bytes.at, (size_t)span_size(bytes)) || lseek(link, 0, SEEK_SET) != 0) abort();
    SCOPED(frame_release) struct frame frame;
    TRY(frame_receive(&(struct link){link}, &frame, run->err));
    const char *attached = frame_attachment(&frame, frame.body);
    if (attached && (attached < frame.payload || attached > frame.payload + frame.payload_bytes)) abort();
    return OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* A file's format is told from its content, so several targets differ only in their seeds. */
    static const struct {
        const char *name;
        enum status (*fuzz)(struct run *run, struct span bytes);
    } targets[] = {{"mtx", numbers_fuzz},       {"numpy", numbers_fuzz}, {"gmsh", numbers_fuzz},
                   {"table", numbers_fuzz},     {"lists", lists_fuzz},   {"request", request_fuzz},
                   {"equation", equation_fuzz}, {"frame", frame_fuzz},   {"form", form_fuzz}};
    const char *name = getenv("FUZZ_TARGET");
    struct error err;
    struct pool pool = pool_of_host(MEMORY_BYTES, &err);
    SCOPED(arena_release) struct arena host = {.pool = &pool};
    struct run run = {&err, &host, .unpacked_max = MEMORY_BYTES / 4};
    for (int k = 0; name && k < COUNT_OF(targets); k++) {
        if (strcmp(name, targets[k].name) != 0) continue;
        err.detail[0] = 0;
        if (targets[k].fuzz(&run, (struct span){(const char *)data, (const char *)data + size}) != OK &&
            !err.detail[0])
            abort();
        return 0;
    }
    abort();
}
