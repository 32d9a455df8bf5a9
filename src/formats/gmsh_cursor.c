#include "src/formats/gmsh_cursor.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "src/base/number.h"
#include "src/formats/lines.h"

void cursor_fail(struct cursor *c, const char *format, ...) {
    if (c->status) return;
    char message[sizeof c->run->err->detail];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    struct lines lines = lines_of(c->file);
    for (struct span line; !c->is_binary && lines_next(&lines, &line) && line.end < c->at;) {
    }
    c->status = fail(c->run->err, ERR_INVALID, "%s %lld: %s", c->is_binary ? "byte" : "line",
                     (long long)(c->is_binary ? c->at - c->file.at : lines.number), message);
}

struct span cursor_word(struct cursor *c) {
    while (c->at < c->file.end && is_space(*c->at)) c->at++;
    const char *first = c->at;
    while (c->at < c->file.end && !is_space(*c->at)) c->at++;
    return (struct span){first, c->at};
}

struct span cursor_line(struct cursor *c) {
    struct span line = {c->at, c->at};
    while (line.end < c->file.end && *line.end != '\n' && *line.end != '\r') line.end++;
    c->at =
        line.end + (SPAN_STARTS(((struct span){line.end, c->file.end}), "\r\n") ? 2 : line.end < c->file.end);
    return line;
}

static bool has_room(struct cursor *c, int64_t bytes) {
    if (c->file.end - c->at < bytes) cursor_fail(c, "the file is truncated");
    return c->status == OK;
}

static uint64_t binary_read(struct cursor *c, int bytes) {
    uint64_t wide;
    uint32_t narrow;
    if (!has_room(c, bytes)) return 0;
    memcpy(bytes == 8 ? (void *)&wide : &narrow, c->at, bytes == 8 ? sizeof wide : sizeof narrow);
    c->at += bytes;
    if (bytes == 8) return c->is_swapped ? __builtin_bswap64(wide) : wide;
    return c->is_swapped ? __builtin_bswap32(narrow) : narrow;
}

static void word_refuse(struct cursor *c, const char *wanted) {
    struct span word = cursor_word(c);
    if (span_size(word) == 0) cursor_fail(c, "the file is truncated");
    cursor_fail(c, "expected %s, not " QUOTED "%s", wanted, QUOTE(word),
                SPAN_STARTS(word, "$") ? "; the section is shorter than it says" : "");
}

static bool ends_word(const struct cursor *c, const char *end) {
    return end && (end == c->file.end || is_space(*end));
}

static int64_t whole_read(struct cursor *c, int bytes) {
    if (c->is_binary) return bytes == 8 ? (int64_t)binary_read(c, 8) : (int32_t)binary_read(c, 4);
    while (c->at < c->file.end && is_space(*c->at)) c->at++;
    bool is_negative = c->at < c->file.end && *c->at == '-';
    int64_t value;
    const char *end = number_parse_digits(c->at + is_negative, c->file.end, &value);
    if (!ends_word(c, end) || (bytes == 4 && value > INT32_MAX)) word_refuse(c, "a whole number");
    if (c->status) return 0;
    c->at = end;
    return is_negative ? -value : value;
}

int32_t cursor_int(struct cursor *c) {
    return (int32_t)whole_read(c, 4);
}

int64_t cursor_size(struct cursor *c) {
    return whole_read(c, c->is_binary ? c->size_bytes : 8);
}

int64_t cursor_count(struct cursor *c) {
    int64_t count = cursor_size(c);
    if (count < 0 || count > (c->file.end - c->at) / 2 || count >= INT32_MAX)
        cursor_fail(c, "the count %lld is more than the rest of the file can hold; is it truncated?",
                    (long long)count);
    return c->status ? 0 : count;
}

double cursor_real(struct cursor *c) {
    double value = 0;
    if (c->is_binary) {
        uint64_t bits = binary_read(c, sizeof value);
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    while (c->at < c->file.end && is_space(*c->at)) c->at++;
    const char *end = number_parse(c->at, c->file.end, '.', &value);
    if (!ends_word(c, end)) word_refuse(c, "a number");
    if (c->status) return 0;
    c->at = end;
    return value;
}
