/* Text as numbered lines, ended by LF, CRLF or a bare CR. A record is a line that is neither blank (nothing
 * but spaces and separators) nor a comment (starting with %, # or !). Records are counted, then parsed, on
 * all cores. */
#pragma once

#include "src/base/run.h"
#include "src/base/text.h"

struct lines {
    struct span rest;
    int64_t number; /* of the last line taken, from 1 */
    char newline;
};

struct lines lines_of(struct span text);
/* Each returns false at the end. A line comes without its ending. */
bool lines_next(struct lines *lines, struct span *line);
bool lines_next_record(struct lines *lines, struct span *line);

struct records {
    int64_t count, last_line;
    int64_t piece_count;
    struct record_piece *pieces;
};

/* Counts the records that `lines` has left. */
MUST_USE enum status records_count(struct run *run, struct arena *arena, struct lines lines,
                                   struct records *records);

/* Called from many threads, with `err` the thread's own. */
typedef enum status record_parser(void *context, int64_t record, struct span line, struct error *err);

/* Reports the first bad line, with its number. */
MUST_USE enum status records_parse(struct run *run, const struct records *records, record_parser *parse,
                                   void *context);

/* For messages: printf(QUOTED, QUOTE(span)). */
#define QUOTED "\"%.*s\""
#define QUOTE(span) (int)(span_size(span) < 60 ? span_size(span) : 60), (span).at

/* Whether the text starts with #N/A, #DIV/0! or the like, which is a bad value and not a comment. */
bool is_spreadsheet_error(struct span text);

static inline bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool is_comment_mark(char c) {
    return c == '%' || c == '#' || c == '!';
}
