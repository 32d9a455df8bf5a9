/* Text whose lines are lists of whole numbers, of any lengths. */
#include "src/formats/contents.h"

#include <math.h>
#include <string.h>

#include "src/base/number.h"
#include "src/formats/lines.h"

enum { POLL_LINES = 1 << 16 };

static bool is_separator(char c, char point) {
    return is_space(c) || (c == ',' && point != ',') || c == ';' || c == '|' || c == '"';
}

/* Gives how many numbers the line has, or -1 with the word that is not one. A comment ends it. */
static int64_t line_read(struct span line, int32_t *numbers, struct span *bad) {
    char point = memchr(line.at, ';', (size_t)span_size(line)) ? ',' : '.';
    for (int64_t count = 0;; count++) {
        while (line.at < line.end && is_separator(*line.at, point)) line.at++;
        if (line.at == line.end || (is_comment_mark(*line.at) && !is_spreadsheet_error(line))) return count;
        for (*bad = (struct span){line.at, line.at}; bad->end < line.end && !is_separator(*bad->end, point);)
            bad->end++;
        double value;
        if (number_parse(bad->at, bad->end, point, &value) != bad->end || !(fabs(value) <= INT32_MAX) ||
            value != floor(value))
            return -1;
        numbers[count] = (int32_t)value;
        line.at = bad->end;
    }
}

static const char *word_start(struct span line) {
    while (line.at < line.end && is_separator(*line.at, '.')) line.at++;
    return line.at;
}

/* Whether a line above the lists is one with a bad value, and not their heading. */
static bool may_be_list(struct span line) {
    const char *first = word_start(line), *mark = first;
    while (mark < line.end && (is_space(*mark) || *mark == '"' || !is_separator(*mark, '.'))) mark++;
    return (first < line.end && strchr("0123456789+-", *first)) ||
           heading_may_be_data(line,
                               (struct heading_context){.separator = (char)(mark < line.end ? *mark : 0)});
}

enum status ragged_read(struct run *run, struct arena *arena, struct span text, struct contents *contents) {
    if (table_has_labels(text)) return table_read(run, arena, text, contents);
    struct lines lines = lines_of(text), counting = lines;
    struct span line, bad;
    while (lines_next(&counting, &line)) {
    }
    int64_t *starts, rows = 0, total = 0;
    int32_t *numbers;
    TRY(ALLOC(arena, starts, counting.number + 1));
    TRY(ALLOC(arena, numbers, span_size(text) / 2 + 1));
    starts[0] = 0;
    while (lines_next(&lines, &line)) {
        int64_t count = line_read(line, numbers + total, &bad);
        const char *first = word_start(line);
        if (count < 0 && (total > 0 || may_be_list(line)))
            return fail(run->err, ERR_INVALID, "line %lld: " QUOTED " is not a node's number",
                        (long long)lines.number, QUOTE(bad));
        if (count < 0) contents->header_line = lines.number, rows = 0;
        if (count > 0 || (count == 0 && first == line.end)) starts[++rows] = total += count;
        if (lines.number % POLL_LINES == 0) TRY(run_poll(run));
    }
    contents->dense = array_vector(DTYPE_INT32, numbers, total);
    contents->line_starts = array_vector(DTYPE_INT64, starts, rows + 1);
    return OK;
}
