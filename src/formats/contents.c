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

enum status contents_read(struct run *run, struct arena *arena, struct span file, struct contents *contents) {
    *contents = (struct contents){0};
    TRY(gzip_undo(run, arena, &file));
    if (span_size(file) == 0) return fail(run->err, ERR_INVALID, "the file is empty");
    if (SPAN_STARTS(file, NPY_MAGIC)) return npy_read(file, &contents->dense, run->err);
    if (SPAN_STARTS(file, "PK\3\4")) return npz_read(run, arena, file, contents);
    const char *what = "in no format that is known";
    for (int k = 0; k < COUNT_OF(unsupported); k++)
        if (span_starts(file, unsupported[k].bytes, unsupported[k].length)) what = unsupported[k].name;
    enum { TAR_MAGIC_AT = 257 };
    if (span_size(file) > TAR_MAGIC_AT &&
        SPAN_STARTS(((struct span){file.at + TAR_MAGIC_AT, file.end}), "ustar"))
        return fail(run->err, ERR_INVALID,
                    "the file is a tar archive; unpack it and send the matrix file inside");
    TRY(text_to_utf8(arena, &file));
    if (mtx_recognise(file)) return mtx_read(run, arena, file, contents);
    return fail(run->err, ERR_INVALID, "the file is %s; send Matrix Market, .npy or .npz, plain or gzipped",
                what);
}
