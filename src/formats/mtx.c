/* Matrix Market: a banner, comments, a size line, then one entry a line, counted from 1. */
#include "src/formats/contents.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/names.h"
#include "src/base/number.h"
#include "src/formats/lines.h"
#include "src/formats/sparse.h"

enum { BANNER_SEARCH_BYTES = 4096, WORD_MAX = 24, SIZES_MAX = 5 };

struct mtx {
    bool vector, dense, pattern;
    struct sparse shape; /* rows, columns and mirror */
    int64_t entries;
    int64_t appended; /* lines of vectors that Lis writes after the matrix */
    struct triplets read;
};

static inline bool is_separator(char c) {
    return is_space(c) || c == ',' || c == ';' || c == '"';
}

static inline const char *separators_skip(const char *at, const char *end) {
    while (at < end && is_separator(*at)) at++;
    return at;
}

/* Takes the next word in lower case, without the % signs before it; empty at the end of the line. */
static void word_take(struct span *line, char word[WORD_MAX]) {
    while (line->at < line->end && (is_separator(*line->at) || *line->at == '%')) line->at++;
    int length = 0;
    for (; line->at < line->end && !is_separator(*line->at); line->at++)
        if (length < WORD_MAX - 1) word[length++] = (char)tolower((unsigned char)*line->at);
    word[length] = 0;
}

/* Leaves `rest` holding the banner's words after the first. */
static bool banner_find(struct lines *lines, struct span *rest) {
    for (const char *start = lines->rest.at;
         lines->rest.at - start < BANNER_SEARCH_BYTES && lines_next(lines, rest);) {
        char word[WORD_MAX];
        word_take(rest, word);
        if (strcmp(word, "matrixmarket") == 0) return true;
    }
    return false;
}

/* A spoiled banner counts too: read as a table, the file would give other numbers or a puzzling message. */
bool mtx_recognise(struct span text) {
    char start[BANNER_SEARCH_BYTES + 1];
    *(char *)mempcpy(start, text.at, (size_t)MIN(span_size(text), BANNER_SEARCH_BYTES)) = 0;
    return strcasestr(start, "MatrixMarket") != NULL;
}

static enum status banner_word(struct span *line, const char *what, const char *const *known, int *choice,
                               struct error *err) {
    char word[WORD_MAX];
    word_take(line, word);
    *choice = names_find(known, word);
    return *choice >= 0 ? OK : fail_unknown(err, "", what, word, known);
}

static enum status banner_read(struct span line, struct mtx *mtx, struct error *err) {
    static const char *const objects[] = {"matrix", "vector", NULL}, *const formats[] = {"coordinate",
                                                                                         "array", NULL};
    static const char *const fields[] = {"pattern", "complex",          "real", "double",
                                         "integer", "unsigned-integer", NULL};
    static const char *const symmetries[] = {"general", "symmetric", "hermitian", "skew-symmetric", "", NULL};
    static const int mirrors[] = {0, 1, 1, -1, 0};
    int object, format, field, symmetry;
    TRY(banner_word(&line, "Matrix Market object", objects, &object, err));
    TRY(banner_word(&line, "Matrix Market format", formats, &format, err));
    TRY(banner_word(&line, "Matrix Market field", fields, &field, err));
    TRY(banner_word(&line, "Matrix Market symmetry", symmetries, &symmetry, err));
    if (field == 1)
        return fail(err, ERR_INVALID, "the matrix is complex, and only real numbers are supported");
    *mtx = (struct mtx){.vector = object == 1,
                        .dense = format == 1,
                        .pattern = field == 0,
                        .shape.mirror = mirrors[symmetry]};
    return mtx->dense && mtx->pattern ? fail(err, ERR_INVALID, "an array file cannot be a pattern") : OK;
}

/* Takes a whole number, which numpy.savetxt and spreadsheets may have written as 3.0 or 3.000e+00. */
static inline bool whole_take(struct span *line, int64_t *value) {
    const char *start = separators_skip(line->at, line->end),
               *after = number_parse_digits(start, line->end, value);
    if (!after || (after < line->end && !is_separator(*after))) {
        double real;
        after = number_parse(start, line->end, '.', &real);
        if (!after || (after < line->end && !is_separator(*after)) || !(fabs(real) < 0x1p53) ||
            real != floor(real))
            return false;
        *value = (int64_t)real;
    }
    line->at = after;
    return true;
}

static inline bool is_finished(struct span line) {
    const char *at = separators_skip(line.at, line.end);
    return at == line.end || is_comment_mark(*at);
}

static enum status sizes_read(struct span line, struct mtx *mtx, struct error *err) {
    int64_t size[SIZES_MAX] = {0};
    int count = 0;
    struct span rest = line;
    while (count < SIZES_MAX && whole_take(&rest, &size[count]) && size[count] >= 0) count++;
    int axes = mtx->vector ? 1 : 2, wanted = axes + !mtx->dense;
    bool from_lis = !mtx->dense && count == (mtx->vector ? 1 : SIZES_MAX);
    if (!is_finished(rest) || (count != wanted && !from_lis) || size[MIN(count, SIZES_MAX - 1)] < 0)
        return fail(err, ERR_INVALID, "the size line should be %d whole numbers, and is " QUOTED, wanted,
                    QUOTE(line));
    int64_t rows = mtx->shape.rows = size[0];
    mtx->shape.columns = mtx->vector ? 1 : size[1];
    TRY(sparse_check_shape(&mtx->shape, err));
    if (mtx->shape.mirror && rows != mtx->shape.columns)
        return fail(err, ERR_INVALID, "a symmetric matrix must be square, and the size line is " QUOTED,
                    QUOTE(line));
    if (mtx->dense)
        mtx->entries = mtx->shape.mirror ? rows * (rows + mtx->shape.mirror) / 2 : rows * mtx->shape.columns;
    else
        mtx->entries = count == 1 ? rows : size[axes];
    mtx->appended = rows * ((size[3] != 0) + (size[4] != 0));
    return OK;
}

static enum status malformed(const struct mtx *mtx, struct span line, struct error *err) {
    const char *indices = mtx->vector ? "an index" : "a row, a column";
    const char *value =
        mtx->pattern ? " and no value, as the banner says pattern" : " and a number with a decimal point";
    return fail(err, ERR_INVALID, "expected %s%s, and found " QUOTED,
                mtx->dense ? "one number with a decimal point" : indices, mtx->dense ? "" : value,
                QUOTE(line));
}

static enum status entry_read(void *context, int64_t entry, struct span line, struct error *err) {
    const struct mtx *mtx = context;
    if (entry >= mtx->entries + mtx->appended)
        return fail(err, ERR_INVALID, "the size line announces %lld entries, and there are more: " QUOTED,
                    (long long)mtx->entries, QUOTE(line));
    if (entry >= mtx->entries) return OK;
    struct span rest = line;
    int64_t row = 1, column = 1;
    double value = 1;
    if (!mtx->dense && (!whole_take(&rest, &row) || (!mtx->vector && !whole_take(&rest, &column))))
        return malformed(mtx, line, err);
    if (!mtx->pattern) rest.at = number_parse(separators_skip(rest.at, rest.end), rest.end, '.', &value);
    if (!rest.at || !is_finished(rest)) return malformed(mtx, line, err);
    if (!isfinite(value))
        return fail(err, ERR_INVALID, "the value is %s, and every number must be finite",
                    number_special_name(value));
    mtx->read.value[entry] = value;
    if (mtx->dense) return OK;
    if (row < 1 || row > mtx->shape.rows || column < 1 || column > mtx->shape.columns)
        return fail(err, ERR_INVALID,
                    "entry (%lld, %lld) is out of range: the matrix is %lld x %lld, and indices count from 1",
                    (long long)row, (long long)column, (long long)mtx->shape.rows,
                    (long long)mtx->shape.columns);
    if (mtx->shape.mirror < 0 && row == column && value != 0)
        return fail(err, ERR_INVALID, "a skew-symmetric matrix cannot have a nonzero diagonal entry");
    mtx->read.row[entry] = (int32_t)(row - 1);
    mtx->read.column[entry] = (int32_t)(column - 1);
    return OK;
}

/* An array file runs down the columns; a symmetric one holds only the lower triangle. */
static enum status dense_finish(struct arena *arena, const struct mtx *mtx, struct array *dense) {
    int64_t rows = mtx->shape.rows;
    *dense = (struct array){.rank = 2, .shape = {rows, mtx->shape.columns}, .data = mtx->read.value};
    dense->column_major = !mtx->shape.mirror && !array_is_vector(dense);
    if (!mtx->shape.mirror) return OK;
    double *full;
    TRY(ALLOC(arena, full, rows * rows));
    const double *next = mtx->read.value;
    for (int64_t j = 0; j < rows; j++) {
        full[j * rows + j] = mtx->shape.mirror > 0 ? *next++ : 0;
        for (int64_t i = j + 1; i < rows; i++)
            full[j * rows + i] = mtx->shape.mirror * (full[i * rows + j] = *next++);
    }
    dense->data = full;
    return OK;
}

static enum status header_read(struct lines *lines, struct mtx *mtx, struct error *err) {
    struct span line;
    if (!banner_find(lines, &line)) {
        lines->number = 1;
        return fail(err, ERR_INVALID,
                    "the banner should read like \"%%%%MatrixMarket matrix coordinate real general\", with "
                    "plain spaces");
    }
    TRY(banner_read(line, mtx, err));
    if (!lines_next_record(lines, &line))
        return fail(err, ERR_INVALID, "the file is truncated before its size line");
    return sizes_read(line, mtx, err);
}

enum status mtx_read(struct run *run, struct arena *arena, struct span text, struct contents *contents) {
    struct lines lines = lines_of(text);
    struct mtx mtx;
    enum status status = header_read(&lines, &mtx, run->err);
    if (status != OK)
        return fail(run->err, status, "line %lld: %s", (long long)lines.number, run->err->detail);

    SCRATCH(scratch, arena);
    struct records records;
    TRY(records_count(run, &scratch, lines, &records));
    if (records.count < mtx.entries)
        return fail(run->err, ERR_INVALID,
                    "the file is truncated: it ends at line %lld, after %lld of the %lld entries that its "
                    "size line announces",
                    (long long)records.last_line, (long long)records.count, (long long)mtx.entries);
    TRY(mtx.dense ? ALLOC(arena, mtx.read.value, mtx.entries)
                  : triplets_alloc(arena, mtx.entries, &mtx.read));
    TRY(records_parse(run, &records, entry_read, &mtx));
    if (mtx.dense) return dense_finish(arena, &mtx, &contents->dense);
    contents->is_sparse = true;
    contents->sparse = mtx.shape;
    triplets_into(&mtx.read, mtx.entries, &contents->sparse);
    return OK;
}
