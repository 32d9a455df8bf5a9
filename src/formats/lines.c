#include "src/formats/lines.h"

#include <string.h>
#include <sys/param.h>

#include "src/base/parallel.h"

enum { PIECE_BYTES = 256 << 10, END_OF_FILE_MARK = 0x1a };

struct record_piece {
    struct lines lines;
    int64_t first_record;
};

struct lines lines_of(struct span text) {
    /* DOS programs end a file with Ctrl-Z. */
    if (span_size(text) > 0 && text.end[-1] == END_OF_FILE_MARK) text.end--;
    const char *feed = memchr(text.at, '\n', (size_t)span_size(text));
    bool returns_only =
        !feed || (feed + 1 == text.end && memchr(text.at, '\r', (size_t)MAX(0, span_size(text) - 2)));
    return (struct lines){.rest = text, .newline = returns_only ? '\r' : '\n'};
}

bool lines_next(struct lines *lines, struct span *line) {
    if (lines->rest.at == lines->rest.end) return false;
    const char *ending = memchr(lines->rest.at, lines->newline, (size_t)span_size(lines->rest));
    *line = (struct span){lines->rest.at, ending ? ending : lines->rest.end};
    if (line->end > line->at && line->end[-1] == '\r') line->end--;
    lines->rest.at = ending ? ending + 1 : lines->rest.end;
    lines->number++;
    return true;
}

bool is_spreadsheet_error(struct span text) {
    static const char *const values[] = {"#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"};
    for (int k = 0; k < COUNT_OF(values); k++)
        if (span_starts(text, values[k], strlen(values[k]))) return true;
    return false;
}

bool lines_next_record(struct lines *lines, struct span *line) {
    while (lines_next(lines, line)) {
        const char *at = line->at;
        while (at < line->end && (is_space(*at) || *at == ',' || *at == ';' || *at == '"' || *at == '|'))
            at++;
        if (at < line->end && (!is_comment_mark(*at) || is_spreadsheet_error((struct span){at, line->end})))
            return true;
    }
    return false;
}

/* Leaves the piece's own counts in `lines.number` and `first_record`. */
static void count_piece(void *context, int64_t index, int64_t end) {
    for (struct record_piece *piece = (struct record_piece *)context + index; index < end; index++, piece++) {
        struct lines lines = piece->lines;
        struct span line;
        int64_t records = 0;
        while (lines_next_record(&lines, &line)) records++;
        piece->first_record = records;
        piece->lines.number = lines.number;
    }
}

enum status records_count(struct run *run, struct arena *arena, struct lines lines, struct records *records) {
    *records = (struct records){.last_line = lines.number};
    TRY(ALLOC(arena, records->pieces, span_size(lines.rest) / PIECE_BYTES + 1));
    while (span_size(lines.rest) > 0) {
        const char *begin = lines.rest.at;
        struct span cut_line;
        lines.rest.at += MIN(PIECE_BYTES, span_size(lines.rest));
        lines_next(&lines, &cut_line);
        records->pieces[records->piece_count++] =
            (struct record_piece){{{begin, lines.rest.at}, 0, lines.newline}, 0};
    }
    parallel_for(records->piece_count, 1, count_piece, records->pieces);
    for (int64_t k = 0; k < records->piece_count; k++) {
        struct record_piece *piece = &records->pieces[k], counted = *piece;
        piece->lines.number = records->last_line;
        piece->first_record = records->count;
        records->last_line += counted.lines.number;
        records->count += counted.first_record;
    }
    return run_poll(run);
}

struct parsing {
    struct run *run;
    const struct records *records;
    record_parser *parse;
    void *context;
};

static enum status piece_parse(const struct parsing *work, int64_t index, struct error *err) {
    struct record_piece piece = work->records->pieces[index];
    struct span line;
    for (int64_t record = piece.first_record; lines_next_record(&piece.lines, &line); record++)
        if (work->parse(work->context, record, line, err) != OK)
            return fail(err, ERR_INVALID, "line %lld: %s", (long long)piece.lines.number, err->detail);
    return OK;
}

static int64_t bad_piece(void *context, int64_t index, int64_t end) {
    (void)end;
    const struct parsing *work = context;
    struct error unreported;
    return run_is_over(work->run) || piece_parse(work, index, &unreported) != OK ? index : -1;
}

enum status records_parse(struct run *run, const struct records *records, record_parser *parse,
                          void *context) {
    struct parsing work = {run, records, parse, context};
    int64_t bad = parallel_find(records->piece_count, 1, bad_piece, &work);
    TRY(run_poll(run));
    return bad < 0 ? OK : piece_parse(&work, bad, run->err);
}
