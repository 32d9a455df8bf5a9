/* What scipy.sparse.save_npz writes, or numpy.savez with one array. */
#include "src/formats/contents.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "src/base/names.h"
#include "src/formats/npy.h"
#include "src/formats/sparse.h"
#include "src/formats/zip.h"

struct npz {
    struct run *run;
    struct arena *arena;
    struct zip_member members[ZIP_MEMBERS_MAX];
    int count;
};

static const struct zip_member *member_find(const struct npz *npz, const char *name) {
    size_t length = strlen(name);
    for (int k = 0; k < npz->count; k++) {
        const char *file = npz->members[k].name;
        if (strncmp(file, name, length) == 0 && strcmp(file + length, ".npy") == 0) return &npz->members[k];
    }
    return NULL;
}

static enum status member_read(const struct npz *npz, const char *name, struct array *array) {
    const struct zip_member *member = member_find(npz, name);
    struct error *err = npz->run->err;
    if (!member)
        return fail(err, ERR_INVALID,
                    "the .npz file has no array \"%s\"; write it with scipy.sparse.save_npz", name);
    if (npy_read(member->bytes, array, err) == OK) return OK;
    return fail(err, ERR_INVALID, "%s in the .npz file: %s", member->name, err->detail);
}

static enum status shape_read(const struct npz *npz, struct sparse *sparse) {
    struct array shape;
    TRY(member_read(npz, "shape", &shape));
    int64_t axes = array_count(&shape), *lengths[] = {&sparse->rows, &sparse->columns};
    if (axes != 2)
        return fail(npz->run->err, ERR_INVALID, "the sparse array has %lld axes, not 2", (long long)axes);
    for (int axis = 0; axis < 2; axis++) {
        double length = array_get(&shape, axis);
        if (!(length >= 0 && length < 0x1p53 && length == floor(length)))
            return fail(npz->run->err, ERR_INVALID, "shape[%d] is %g, which is not a length", axis, length);
        *lengths[axis] = (int64_t)length;
    }
    return OK;
}

static enum status sparse_read(const struct npz *npz, struct sparse *sparse) {
    static const char *const formats[] = {"coo", "csr", "csc", "dia", "bsr", NULL};
    enum { FORMAT_DIA = SPARSE_CSC + 1, FORMAT_BSR };
    char name[16];
    snprintf(name, sizeof name, "%s", member_find(npz, "row") ? "coo" : "csr");
    const struct zip_member *stated = member_find(npz, "format");
    if (stated) TRY(npy_read_word(stated->bytes, name, sizeof name, npz->run->err));
    int format = names_find(formats, name);
    if (format < 0) return fail_unknown(npz->run->err, "", "sparse format", name, formats);

    TRY(shape_read(npz, sparse));
    TRY(member_read(npz, "data", &sparse->values));
    if (format == FORMAT_DIA) {
        TRY(member_read(npz, "offsets", &sparse->minor));
        return sparse_from_diagonals(npz->run, npz->arena, sparse);
    }
    sparse->form = format == FORMAT_BSR ? SPARSE_CSR : (enum sparse_form)format;
    TRY(member_read(npz, sparse_major_name(sparse), &sparse->major));
    TRY(member_read(npz, sparse_minor_name(sparse), &sparse->minor));
    return format == FORMAT_BSR ? sparse_from_blocks(npz->run, npz->arena, sparse) : OK;
}

enum status npz_read(struct run *run, struct arena *arena, struct span file, struct contents *contents) {
    struct npz npz = {.run = run, .arena = arena};
    TRY(zip_read(run, arena, file, npz.members, &npz.count));
    contents->is_sparse = npz.count > 1 && member_find(&npz, "data");
    if (contents->is_sparse) return sparse_read(&npz, &contents->sparse);
    if (npz.count == 1 && SPAN_STARTS(npz.members[0].bytes, NPY_MAGIC))
        return npy_read(npz.members[0].bytes, &contents->dense, run->err);
    const char *names[ZIP_MEMBERS_MAX + 1] = {NULL};
    for (int k = 0; k < npz.count; k++) names[k] = npz.members[k].name;
    char all[256];
    return fail(run->err, ERR_INVALID,
                "the zip archive holds %s; send a matrix from scipy.sparse.save_npz, or a single array. Save "
                "a spreadsheet as CSV",
                names_join(names, all, sizeof all));
}
