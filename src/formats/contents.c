#include "src/formats/contents.h"

#include <string.h>
#include <sys/param.h>

#include "src/formats/npy.h"

#define SIGNATURE(bytes, name)                                                                               \
    { bytes, sizeof(bytes) - 1, name }

/* Files that users may well send, named so that they know what to change. */
static const struct {
    const char *bytes;
    size_t length;
    const char *name;
} unsupported[] = {
    SIGNATURE("MATLAB ", "a MATLAB .mat file"),
    SIGNATURE("\x89HDF", "an HDF5 file"),
    SIGNATURE("BZh", "compressed with bzip2"),
    SIGNATURE("\xfd"
              "7zXZ",
              "compressed with xz"),
    SIGNATURE("\x28\xb5\x2f\xfd", "compressed with zstd"),
    SIGNATURE("\x1f\x8b", "gzipped twice"),
    SIGNATURE("\xd0\xcf\x11\xe0", "an Excel workbook"),
};

enum status contents_read(struct run *run, struct arena *arena, struct span file, enum wanted wanted,
                          struct contents *contents) {
    *contents = (struct contents){0};
    TRY(gzip_undo(run, arena, &file));
    if (span_size(file) == 0) return fail(run->err, ERR_INVALID, "the file is empty");
    if (SPAN_STARTS(file, NPY_MAGIC)) return npy_read(file, &contents->dense, run->err);
    if (SPAN_STARTS(file, "PK\3\4")) return npz_read(run, arena, file, contents);
    for (int k = 0; k < COUNT_OF(unsupported); k++)
        if (span_starts(file, unsupported[k].bytes, unsupported[k].length))
            return fail(run->err, ERR_INVALID,
                        "the file is %s; send Matrix Market, .npy, .npz or CSV, plain or gzipped",
                        unsupported[k].name);
    enum { TAR_MAGIC_AT = 257 };
    if (span_size(file) > TAR_MAGIC_AT &&
        SPAN_STARTS(((struct span){file.at + TAR_MAGIC_AT, file.end}), "ustar"))
        return fail(run->err, ERR_INVALID,
                    "the file is a tar archive; unpack it and send the matrix file inside");
    TRY(text_to_utf8(arena, &file));
    if (gmsh_recognise(file)) return gmsh_read(run, arena, file, &contents->mesh);
    if (wanted == WANTED_MESH) return OK;
    if (mtx_recognise(file)) return mtx_read(run, arena, file, contents);
    enum { TEXT_PROOF_BYTES = 4096 };
    for (const char *at = file.at; at < file.end - 1 && at < file.at + TEXT_PROOF_BYTES; at++)
        if ((unsigned char)*at < '\t' || (*at > '\r' && *at < ' '))
            return fail(run->err, ERR_INVALID,
                        "the file is binary, in no format that is known; for a raw array, give its \"dtype\" "
                        "and \"shape\"");
    if (SPAN_STARTS(file, "{") ||
        (SPAN_STARTS(file, "[") && span_size(file) > 1 && strchr("[-0123456789 \r\n", file.at[1])))
        return fail(run->err, ERR_INVALID,
                    "the file is JSON, which belongs in the request itself; in a form, send it with curl -F "
                    "'FIELD=<FILE'");
    if (wanted == WANTED_NUMBERS && esri_recognise(file)) return esri_read(run, arena, file, contents);
    contents->is_table = wanted == WANTED_NUMBERS;
    return (wanted == WANTED_LISTS    ? ragged_read
            : wanted == WANTED_CURVES ? curves_read
                                      : table_read)(run, arena, file, contents);
}

enum status raw_read(struct run *run, struct arena *arena, struct span file, struct array *array) {
    int64_t wanted = array_bytes(array);
    if (span_size(file) != wanted) TRY(gzip_undo(run, arena, &file));
    array->data = file.at;
    if (span_size(file) == wanted) return OK;
    const char *hint = "";
    if (span_size(file) - 8 == wanted)
        hint = "; if Fortran wrote it, open the file with access='stream', which adds no record marks";
    if (SPAN_STARTS(file, NPY_MAGIC)) hint = "; it is a .npy file, which needs neither dtype nor shape";
    char shape[SHAPE_TEXT_MAX];
    return fail(run->err, ERR_INVALID, "%s of shape %s takes %lld bytes, and the file has %lld%s",
                dtype_names[array->dtype], array_shape_text(array, shape), (long long)wanted,
                (long long)span_size(file), hint);
}
