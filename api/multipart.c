#include "api/multipart.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "src/base/names.h"
#include "src/base/text.h"

#define LINE_END "\r\n"
#define SPACES " \t"

static bool starts_with(const char *text, const char *prefix) {
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* Reads a value with or without quotes, and returns what follows it. One that does not fit is left empty. */
static const char *value_read(const char *at, char *value, size_t room) {
    bool is_quoted = *at == '"';
    size_t length = 0;
    for (at += is_quoted; *at && !strchr(is_quoted ? "\"\r" : ";,\r" SPACES, *at); at++) {
        if (is_quoted && *at == '\\' && (at[1] == '"' || at[1] == '\\')) at++;
        if (length < room) value[length++] = *at;
    }
    value[length < room ? length : 0] = 0;
    return at;
}

/* Finds `; key=value` in the header line that `at` points into. */
static bool parameter_find(const char *at, const char *key, char *value, size_t room) {
    for (at += strcspn(at, ";\r"); *at == ';'; at += strcspn(at, ";\r")) {
        const char *name = at + 1 + strspn(at + 1, SPACES);
        size_t length = strcspn(name, "=;\r" SPACES);
        at = name + length + strspn(name + length, SPACES);
        if (*at != '=') continue;
        at = value_read(at + 1 + strspn(at + 1, SPACES), value, room);
        if (length == strlen(key) && starts_with(name, key)) return true;
    }
    return false;
}

static bool parameter_is_given(const char *header, const char *key) {
    char unused[1];
    return parameter_find(header, key, unused, sizeof unused);
}

bool multipart_is_named(const char *content_type) {
    return content_type && starts_with(content_type, "multipart/form-data") &&
           parameter_is_given(content_type, "boundary");
}

/* The first boundary, and the one after an empty part, need no line end of their own. */
static void line_end_imply(struct multipart *m) {
    m->matched = strlen(LINE_END);
    m->implied = m->matched;
}

enum status multipart_open(struct multipart *m, const char *content_type) {
    char boundary[DELIMITER_MAX - sizeof LINE_END "--"];
    if (!parameter_find(content_type, "boundary", boundary, sizeof boundary) || !*boundary)
        return fail(m->err, ERR_UNREADABLE, "the form's Content-Type has a malformed boundary");
    m->delimiter_size = (size_t)snprintf(m->delimiter, sizeof m->delimiter, LINE_END "--%s", boundary);
    m->state = IN_PREAMBLE;
    line_end_imply(m);
    return OK;
}

static enum status content_add(const struct multipart *m, const char *bytes, size_t size) {
    return m->state == IN_CONTENT && size > 0 ? m->part_add(m->context, bytes, size) : OK;
}

/* Goes on with a delimiter that has begun. Its only CR is its first byte, so no other begins inside it. */
static enum status delimiter_read(struct multipart *m, struct span *rest) {
    size_t size = MIN(m->delimiter_size - m->matched, (size_t)span_size(*rest));
    if (memcmp(rest->at, m->delimiter + m->matched, size) == 0) {
        rest->at += size;
        m->matched += size;
        if (m->matched < m->delimiter_size) return OK;
        m->state = IN_HEADERS;
        m->headers_size = 0;
    } else {
        TRY(content_add(m, m->delimiter + m->implied, m->matched - m->implied));
    }
    m->matched = 0;
    m->implied = 0;
    return OK;
}

/* The next delimiter, or what may be the start of one at the end. NULL if there is neither. */
static const char *delimiter_find(const struct multipart *m, struct span text) {
    for (const char *at = text.at; (at = memchr(at, '\r', (size_t)(text.end - at))); at++) {
        size_t size = MIN(m->delimiter_size, (size_t)(text.end - at));
        if (at[size - 1] == m->delimiter[size - 1] && memcmp(at, m->delimiter, size) == 0) return at;
    }
    return NULL;
}

static enum status content_read(struct multipart *m, struct span *rest) {
    const char *found = delimiter_find(m, *rest);
    TRY(content_add(m, rest->at, (size_t)((found ? found : rest->end) - rest->at)));
    rest->at = found ? found + 1 : rest->end;
    m->matched = found ? 1 : 0;
    return OK;
}

static enum status part_begin(struct multipart *m) {
    if (!starts_with(m->headers + strspn(m->headers, SPACES), LINE_END))
        return fail(m->err, ERR_UNREADABLE, "the multipart form is malformed: text follows a boundary");
    /* A line that starts with a space continues the one before. */
    for (char *end = m->headers; (end = strstr(end, LINE_END)); end++)
        if (strspn(end + strlen(LINE_END), SPACES) > 0) memset(end, ' ', strlen(LINE_END));
    const char *disposition = strcasestr(m->headers, LINE_END "Content-Disposition:");
    if (disposition) disposition += strlen(LINE_END);
    char name[PATH_TEXT_MAX];
    if (!disposition || !parameter_find(disposition, "name", name, sizeof name) || !*name)
        return fail(m->err, ERR_UNREADABLE, "a part of the form has no usable name");
    m->state = IN_CONTENT;
    line_end_imply(m);
    bool is_file =
        parameter_is_given(disposition, "filename") || parameter_is_given(disposition, "filename*");
    return m->part_begin(m->context, name, is_file);
}

/* Takes a byte of what follows a boundary: two hyphens, or the rest of its line and a part's headers. */
static enum status headers_read(struct multipart *m, struct span *rest) {
    static const char empty_line[] = LINE_END LINE_END;
    if (m->headers_size == PART_HEADERS_MAX)
        return fail(m->err, ERR_UNREADABLE,
                    "the multipart form is malformed: a part's headers do not end within %d bytes",
                    PART_HEADERS_MAX);
    m->headers[m->headers_size++] = *rest->at++;
    m->headers[m->headers_size] = 0;
    if (strcmp(m->headers, "--") == 0) m->state = IN_EPILOGUE;
    bool has_ended = m->headers_size >= strlen(empty_line) &&
                     strcmp(m->headers + m->headers_size - strlen(empty_line), empty_line) == 0;
    return has_ended ? part_begin(m) : OK;
}

enum status multipart_add(struct multipart *m, const char *bytes, size_t size) {
    struct span rest = {.at = bytes, .end = bytes + size};
    while (rest.at < rest.end && m->state != IN_EPILOGUE) {
        if (m->state == IN_HEADERS)
            TRY(headers_read(m, &rest));
        else
            TRY(m->matched ? delimiter_read(m, &rest) : content_read(m, &rest));
    }
    return OK;
}

enum status multipart_end(const struct multipart *m) {
    if (m->state == IN_EPILOGUE) return OK;
    return fail(m->err, ERR_UNREADABLE, "the multipart form is truncated: its closing boundary is missing");
}
