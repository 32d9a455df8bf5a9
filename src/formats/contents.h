/* What a data file holds, and the readers of each format. A reader's result points into the file's bytes
 * or into `arena`, and is checked only as far as reading needs: see sparse.h and dense.h for the rest. */
#pragma once

#include "src/base/run.h"
#include "src/base/text.h"
#include "src/formats/lines.h"
#include "src/formats/mesh.h"

enum sparse_form { SPARSE_COO, SPARSE_CSR, SPARSE_CSC };

/* Indices count from 0, in any order, and repeated entries add up. */
struct sparse {
    enum sparse_form form;
    int64_t rows, columns;
    struct array major, minor; /* SciPy's row and col, or indptr and indices */
    struct array values;       /* one number stands for all */
    int mirror;          /* COO: 1 or -1 if each entry off the diagonal also stands for its mirror image */
    bool may_be_special; /* whoever reads it accepts NaN and infinity */
};

struct contents {
    bool is_sparse;
    struct array dense;
    struct sparse sparse;
    struct mesh mesh;         /* instead, if it has nodes */
    struct array line_starts; /* of ragged text, whose numbers are all in `dense`; blank lines count */
    const char *notes;        /* the text above and below curves; may be NULL */
    bool is_table;            /* it was text in columns */
    /* What a text file leaves open, for whoever knows which shape is wanted. */
    int64_t header_line;    /* the last that was skipped as a header, and may be a bad row; or 0 */
    bool may_be_wrapped;    /* its rows may be one list, broken into lines as Fortran does */
    bool may_be_one_column; /* its commas may be decimal marks, or group thousands */
};

/* What a field takes, which settles how plain text is read. */
enum wanted { WANTED_NUMBERS, WANTED_LISTS, WANTED_CURVES, WANTED_MESH };

/* Tells the format from the bytes, after unzipping them if they are gzipped. */
MUST_USE enum status contents_read(struct run *run, struct arena *arena, struct span file, enum wanted wanted,
                                   struct contents *contents);

MUST_USE enum status unpacked_check(const struct run *run, double bytes);

/* Replaces gzipped bytes by what they hold, and leaves others alone. */
MUST_USE enum status gzip_undo(struct run *run, struct arena *arena, struct span *file);

MUST_USE enum status npz_read(struct run *run, struct arena *arena, struct span file,
                              struct contents *contents);

bool mtx_recognise(struct span text);
MUST_USE enum status mtx_read(struct run *run, struct arena *arena, struct span text,
                              struct contents *contents);

/* Whether its first column names the rows, as pandas and R write it. */
bool table_has_labels(struct span text);
MUST_USE enum status table_read(struct run *run, struct arena *arena, struct span text,
                                struct contents *contents);

/* All the numbers that `lines` has left, as one list, however many each line has. */
MUST_USE enum status table_list_read(struct run *run, struct arena *arena, struct lines lines,
                                     double **values, int64_t *count);

/* The rows below a line that is about to be skipped as their heading. */
struct heading_context {
    char separator;  /* 0 for spaces and tabs */
    int64_t columns; /* 0 if they vary */
    bool has_labels;
};
bool heading_may_be_data(struct span line, struct heading_context below);
MUST_USE enum status heading_refuse(struct span line, int64_t number, struct error *err);

bool esri_recognise(struct span text);
MUST_USE enum status esri_read(struct run *run, struct arena *arena, struct span text,
                               struct contents *contents);

MUST_USE enum status ragged_read(struct run *run, struct arena *arena, struct span text,
                                 struct contents *contents);

/* A table as electronic-structure programs write it, with its header and footer as notes. */
MUST_USE enum status curves_read(struct run *run, struct arena *arena, struct span text,
                                 struct contents *contents);

/* Elements alone, as fwrite leaves them, perhaps gzipped. `array` comes with its dtype and shape. */
MUST_USE enum status raw_read(struct run *run, struct arena *arena, struct span file, struct array *array);

enum { DEFLATE_RATIO_MAX = 1032 }; /* by RFC 1951's longest match */
