/* The settings file: a NAME = VALUE on each line. Under [slurm], NAME stands for slurm_NAME. */
#include "src/daemon/settings.h"

#include <ctype.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>

struct reading {
    FILE *file;
    int line, bad_line;
    json_t *found;
    struct error *err;
};

/* A line ends in LF, CR LF or CR. */
static enum status line_read(FILE *file, char *text, int room, struct error *err) {
    int length = 0, next;
    while ((next = getc(file)) != EOF && next != '\n' && next != '\r') {
        if (next == 0) return fail(err, ERR_INVALID, "it is not UTF-8 text; save the file as UTF-8");
        if (length == room - 2) return fail(err, ERR_INVALID, "it is longer than %d bytes", room - 2);
        text[length++] = (char)next;
    }
    text[length] = 0;
    if (next == '\r' && (next = getc(file)) != '\n') ungetc(next, file);
    return OK;
}

/* To the library an indented line continues the one before, and only a semicolon starts a comment after a
 * value. */
static char *line_take(char *text, int room, void *context) {
    struct reading *r = context;
    if (r->bad_line || feof(r->file) || ferror(r->file)) return NULL;
    r->line++;
    if (line_read(r->file, text, room, r->err) != OK) {
        r->bad_line = r->line;
        return NULL;
    }
    for (char *mark = text; *mark && (mark = strchr(mark + 1, '#'));)
        if (isspace((unsigned char)mark[-1])) *mark = ';';
    size_t indent = strspn(text, " \t");
    return memmove(text, text + indent, strlen(text + indent) + 1);
}

static enum status pair_take(const struct reading *r, const char *section, const char *name,
                             const char *value) {
    if (*section && strcasecmp(section, "slurm") != 0)
        return fail(r->err, ERR_INVALID, "there is no section [%s]", section);
    char whole[INI_MAX_LINE];
    snprintf(whole, sizeof whole, "%s%s", *section ? SLURM_PREFIX : "", name);
    const struct field *field;
    if (setting_find(whole, &field, r->err) != OK) {
        bool is_general = *section && setting_find(name, &field, &(struct error){0}) == OK;
        return is_general ? fail_field(r->err, field->name, "belongs above [slurm]") : r->err->status;
    }
    if (json_object_get(r->found, field->name)) return fail_field(r->err, field->name, "is given twice");
    size_t length = strlen(value);
    bool is_quoted = length > 1 && strchr("\"'", value[0]) && value[length - 1] == value[0];
    char bare[INI_MAX_LINE];
    snprintf(bare, sizeof bare, "%.*s", (int)length - 2 * is_quoted, value + is_quoted);
    return setting_put(r->found, field, bare, r->err);
}

static int on_pair(void *context, const char *section, const char *name, const char *value) {
    struct reading *r = context;
    if (pair_take(r, section, name, value) != OK) r->bad_line = r->line;
    return !r->bad_line;
}

enum status settings_file_read(const char *path, json_t *given, struct error *err) {
    json_auto_t *found = json_object();
    struct reading reading = {fopen(path, "re"), .found = found, .err = err};
    if (!reading.file) return fail_errno(err, "cannot read %s", path);
    int bad_line = ini_parse_stream(line_take, &reading, on_pair, &reading);
    enum status status = ferror(reading.file) ? fail_errno(err, "cannot read %s", path) : OK;
    fclose(reading.file);
    TRY(status);
    if (bad_line && bad_line != reading.bad_line)
        return fail(err, ERR_INVALID, "%s, line %d: it must be NAME = VALUE, or a comment that starts with #",
                    path, bad_line);
    if (reading.bad_line)
        return fail(err, ERR_INVALID, "%s, line %d: %s", path, reading.bad_line, err->detail);
    return json_object_update_missing(given, found) ? fail_memory(err) : OK;
}
