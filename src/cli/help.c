/* Help and shell completion, from what the daemon says of its kinds. */
#include "src/cli/cli.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { INDENT = 6, WIDTH_MAX = 100 };

static void paragraph_print(const char *text) {
    int width = MIN(terminal_width(STDOUT_FILENO), WIDTH_MAX), column = 0;
    TEXT(copy, "%s", text ? text : "");
    for (char *rest = copy, *word; (word = strsep(&rest, " ")); column += (int)strlen(word)) {
        if (column && column + 1 + (int)strlen(word) >= width) putchar('\n'), column = 0;
        column += printf("%*s", column ? 1 : INDENT, "");
        text_print(stdout, word);
    }
    putchar('\n');
}

static void list_print(const json_t *list, const char *separator) {
    for (size_t k = 0; k < json_array_size(list); k++) {
        fputs(k ? separator : "", stdout);
        text_print(stdout, json_string_value(json_array_get(list, k)));
    }
}

static bool list_has(const json_t *list, const char *text) {
    for (size_t k = 0; k < json_array_size(list); k++)
        if (names_find((const char *[]){text, NULL}, json_string_value(json_array_get(list, k))) == 0)
            return true;
    return false;
}

static void field_print(const char *name, const json_t *schema, bool is_required) {
    const char *type = json_member_text(schema, "type");
    const json_t *preset = json_object_get(schema, "default");
    bool is_named = type && strcmp(type, "object") == 0;
    TEXT(start, "  %s%s=", name, is_named ? ".NAME" : "");
    text_print(stdout, start);
    if (json_object_get(schema, "enum"))
        list_print(json_object_get(schema, "enum"), "|");
    else
        text_print(stdout, json_object_get(schema, "x-takes-arrays") ? "@FILE|value" : type ? type : "value");
    SCOPED(memory_free) char *text = value_text(preset, true);
    TEXT(remark, "  (%s%s)", is_required ? "required" : "default ", preset ? text : "");
    if (is_required || preset) text_print(stdout, remark);
    putchar('\n');
    paragraph_print(json_member_text(schema, "description"));
}

static void kind_print(const json_t *kind, bool is_whole) {
    text_print(stdout, json_member_text(kind, "name"));
    putchar('\n');
    paragraph_print(json_member_text(kind, "description"));
    if (!is_whole) return;
    puts("\nFields:");
    const char *name;
    json_t *schema;
    json_object_foreach (json_object_get(kind, "fields"), name, schema)
        if (strcmp(name, "kind") != 0)
            field_print(name, schema, list_has(json_object_get(kind, "required"), name));
    fputs("\nOutputs: ", stdout);
    list_print(json_object_get(kind, "outputs"), ", ");
    SCOPED(memory_free) char *example = value_text(json_object_get(kind, "example"), false);
    fputs("\n\nExample, for gpusolve run FILE.json:\n", stdout);
    text_print(stdout, example);
    putchar('\n');
}

enum status command_help(struct cli *cli) {
    const char *name = names_find(command_names, *cli->words) < 0 ? *cli->words : NULL;
    json_t *found;
    if (!name && !cli->json) usage_print(stdout), cli->retry_s = 0;
    enum status status = kinds_get(cli, name, &found);
    if (status != OK && !name && !cli->json)
        return note_print("the kinds are not shown: %s", cli->err.detail), OK;
    TRY(status);
    if (cli->json) return json_print(stdout, found), OK;
    if (name) return kind_print(found, true), OK;
    puts("\nKinds:");
    for (size_t k = 0; k < json_array_size(found); k++) kind_print(json_array_get(found, k), false);
    return OK;
}

static void members_offer(const json_t *list, const char *member) {
    for (size_t k = 0; k < json_array_size(list); k++)
        text_print(stdout, json_member_text(json_array_get(list, k), member)), putchar('\n');
}

static enum status fields_offer(struct cli *cli, const char *kind_name, const char *typed) {
    json_t *kind, *schema;
    const char *name;
    TRY(kinds_get(cli, kind_name, &kind));
    json_object_foreach (json_object_get(kind, "fields"), name, schema) {
        TEXT(start, "%s%s=", strncmp(typed, "sweep.", strlen("sweep.")) == 0 ? "sweep." : "", name);
        TEXT(separator, "\n%s", start);
        if (strcmp(name, "kind") == 0 || (strchr(typed, '=') && strncmp(typed, start, strlen(start)) != 0))
            continue;
        text_print(stdout, start);
        if (strchr(typed, '=')) list_print(json_object_get(schema, "enum"), separator);
        putchar('\n');
    }
    return OK;
}

/* Its words are the command, its first argument and the word being typed. Prints a candidate on each line. */
enum status command_complete(struct cli *cli) {
    char **words = cli->words;
    if (!words[0] || !words[1] || !words[2])
        return fail(&cli->err, ERR_INVALID, "--complete takes three words");
    cli->retry_s = 0;
    json_auto_t *options = option_names();
    if (*words[2] == '-') return list_print(options, "\n"), putchar('\n'), OK;
    for (const char *const *name = command_names; !*words[0] && *name; name++) puts(*name);
    if (names_find((const char *[]){"show", "watch", "get", "cancel", "rm", NULL}, words[0]) >= 0) {
        SCOPED(call_release) struct call call = {"GET", "/v1/jobs"};
        TRY(http_call(cli, &call));
        members_offer(json_object_get(call.reply, "jobs"), "id");
    }
    if (names_find((const char *[]){"run", "submit", "help", NULL}, words[0]) < 0) return OK;
    json_auto_t *request = strpbrk(words[1], "./") ? json_load_file(words[1], 0, NULL) : NULL;
    const char *kind = json_member_text(request, "kind");
    if (*words[1]) return fields_offer(cli, kind ? kind : words[1], words[2]);
    json_t *kinds;
    TRY(kinds_get(cli, NULL, &kinds));
    members_offer(kinds, "name");
    return OK;
}
