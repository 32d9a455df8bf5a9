/* Spectra and densities of states: a table, between a header and a footer that say what it holds. Quantum
 * ESPRESSO and EPW also wrap long rows, which are joined here. */
#include "src/formats/contents.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "src/base/number.h"
#include "src/formats/lines.h"

enum { NOTES_BYTES_MAX = 16 << 10, WRAPS_MAX = 256, LAMBDA_X_WRAP = 10 };

static struct span unindented(struct span line) {
    while (line.at < line.end && (is_space(*line.at) || *line.at == '"')) line.at++;
    return line;
}

/* NaN if it does not start with one. */
static double first_number(struct span line) {
    double value;
    line = unindented(line);
    return number_parse(line.at, line.end, '.', &value) ? value : (double)NAN;
}

static bool starts_with(struct span line, const char *word) {
    line = unindented(line);
    return span_size(line) >= (int64_t)strlen(word) && strncasecmp(line.at, word, strlen(word)) == 0;
}

static int words_in(struct span line) {
    int words = 0;
    for (const char *at = line.at; at < line.end; at++)
        words += !is_space(*at) && (at == line.at || is_space(at[-1]) || (*at == '-' && at[-1] <= '9'));
    return words;
}

/* matdyn.x's starts with lambda, and EPW's with the integrated coupling. */
static enum status footer_find(struct span text, struct span *footer, struct error *err) {
    struct lines lines = lines_of(text);
    *footer = (struct span){text.end, text.end};
    int64_t rows = 0;
    for (struct span line; lines_next_record(&lines, &line);) {
        bool is_row = !isnan(first_number(line));
        if (is_row && span_size(*footer))
            return fail(err, ERR_INVALID,
                        "line %lld: a row of numbers follows the footer; send one spectrum at a time",
                        (long long)lines.number);
        rows += is_row;
        if (rows > 1 && !span_size(*footer) &&
            (starts_with(line, "lambda") || starts_with(line, "Integrated")))
            footer->at = line.at;
    }
    return OK;
}

/* lambda.x wraps its list of smearings too, and marks only the first line of it as a comment. */
static struct lines smearings_skip(struct lines lines) {
    struct lines after = lines;
    struct span line;
    for (int k = 0; k < WRAPS_MAX && lines_next_record(&after, &line); k++) {
        if (words_in(line) > LAMBDA_X_WRAP)
            return first_number(line) == 0
                       ? (struct lines){{line.at, lines.rest.end}, after.number - 1, lines.newline}
                       : lines;
        if (!(first_number(line) > 0)) break;
    }
    return lines;
}

static struct lines title_skip(struct lines lines) {
    struct lines after = lines;
    struct span line;
    return lines_next_record(&after, &line) && isnan(first_number(line)) ? after : lines;
}

/* Whether records of `period` lines all have the same shape, and start with rising numbers. */
static bool repeats_every(struct lines lines, int period) {
    int words[WRAPS_MAX];
    int64_t count = 0;
    double last = -(double)INFINITY;
    for (struct span line; lines_next_record(&lines, &line); count++) {
        if (count < period) words[count] = words_in(line);
        if (words[count % period] != words_in(line)) return false;
        if (count % period) continue;
        if (!(first_number(line) > last)) return false;
        last = first_number(line);
    }
    return count % period == 0 && count > 2 * (int64_t)period;
}

/* Gives a text with the rows of `lines` joined, each at the number of its first line. */
static enum status rows_join(struct arena *arena, struct lines lines, int period, struct span *text) {
    char *to;
    TRY(ALLOC(arena, to, lines.number + 2 * span_size(lines.rest) + 2));
    text->at = to;
    int64_t count = 0, number = 1;
    for (struct span line; lines_next_record(&lines, &line); count++) {
        for (; count % period == 0 && number < lines.number; number++) *to++ = '\n';
        to = mempcpy(to, line.at, (size_t)span_size(line));
        *to++ = ' ';
    }
    text->end = to;
    return OK;
}

static bool mentions(struct span text, const char *words) {
    return memmem(text.at, (size_t)MIN(span_size(text), NOTES_BYTES_MAX), words, strlen(words)) != NULL;
}

static enum status notes_keep(struct arena *arena, struct span header, struct span footer,
                              struct contents *contents) {
    char *notes;
    TRY(ALLOC(arena, notes, 2 * NOTES_BYTES_MAX + 1));
    contents->notes = notes;
    notes = mempcpy(notes, header.at, (size_t)MIN(span_size(header), NOTES_BYTES_MAX));
    *(char *)mempcpy(notes, footer.at, (size_t)MIN(span_size(footer), NOTES_BYTES_MAX)) = 0;
    for (notes = (char *)contents->notes; *notes; notes++)
        if (*notes == '\r' && notes[1] != '\n') *notes = '\n';
    return OK;
}

enum status curves_read(struct run *run, struct arena *arena, struct span text, struct contents *contents) {
    struct span footer, first = {0};
    TRY(footer_find(text, &footer, run->err));
    struct span table = text = (struct span){text.at, footer.at};
    struct lines rows = lines_of(text);
    bool is_lambda_x = mentions(text, "# E(THz)"), is_epw = mentions(text, "a2f and integrated");
    if (is_lambda_x) rows = smearings_skip(rows);
    if (is_epw) rows = title_skip(rows);
    SCRATCH(scratch, arena);
    int period = 1;
    if (is_lambda_x || mentions(text, "# Eliashberg function") || is_epw)
        while (period <= WRAPS_MAX && !repeats_every(rows, period)) period++;
    if (period > 1 && period <= WRAPS_MAX) TRY(rows_join(&scratch, rows, period, &table));
    TRY(table_read(run, arena, table, contents));
    while (rows.number < contents->header_line && lines_next(&rows, &first)) {
    }
    lines_next_record(&rows, &first);
    return notes_keep(arena, (struct span){text.at, first.at}, footer, contents);
}
