/* Saves outputs where -o says: [OUTPUT[.FORMAT]=]FILE, in which FILE may be a directory, or "-". */
#include "src/cli/cli.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct target {
    char *output; /* empty unless it was named */
    char *format;
    const char *path, *name, *extension; /* each is the end of the one before */
    bool is_directory;
};

static void target_release(struct target *target) {
    free(target->output);
    free(target->format);
}

static struct target target_read(const char *text) {
    size_t named = strcspn(text, "=/"), dot = strcspn(text, "=/.");
    if (text[named] != '=') named = dot = 0;
    struct target target = {text_of("%.*s", (int)dot, text), .path = text + named + (named > 0)};
    target.name = basename(target.path);
    target.extension = strrchr(target.name, '.') ? strrchr(target.name, '.') : strchr(target.name, 0);
    struct stat facts;
    target.is_directory = !*target.name || (stat(target.path, &facts) == 0 && S_ISDIR(facts.st_mode));
    if (dot < named)
        target.format = text_of("%.*s", (int)(named - dot - 1), text + dot + 1);
    else
        target.format =
            text_of("%s", target.is_directory             ? "npy"
                          : strcmp(target.path, "-") == 0 ? "json"
                                                          : target.extension + (*target.extension == '.'));
    for (char *at = target.format; *at; at++) *at = (char)tolower((unsigned char)*at);
    return target;
}

bool targets_take_stdout(const struct cli *cli) {
    for (size_t k = 0; k < json_array_size(cli->targets); k++) {
        SCOPED(target_release)
        struct target target = target_read(json_string_value(json_array_get(cli->targets, k)));
        if (strcmp(target.path, "-") == 0) return true;
    }
    return false;
}

enum status targets_check(struct cli *cli) {
    for (size_t k = 0; k < json_array_size(cli->targets); k++) {
        SCOPED(target_release)
        struct target target = target_read(json_string_value(json_array_get(cli->targets, k)));
        if (!*target.path || !*target.format)
            return fail(
                &cli->err, ERR_INVALID,
                "-o %s: the name must end in a format, as x.npy or x.csv does, or in / for a directory",
                target.path);
        if (target.is_directory && mkdir(target.path, 0777) != 0 && errno != EEXIST)
            return fail_errno(&cli->err, "cannot make %s", target.path);
        TEXT(directory, "%.*s/.",
             (int)((target.is_directory ? strchr(target.path, 0) : target.name) - target.path), target.path);
        bool is_here = target.name == target.path && !target.is_directory;
        if (strcmp(target.path, "-") != 0 && access(is_here ? "." : directory, W_OK) != 0 &&
            access(target.path, W_OK) != 0)
            return fail_errno(&cli->err, "cannot write %s", target.path);
    }
    return OK;
}

/* A file appears whole or not at all. Whatever else has the name, such as a pipe or a link, is written
 * through. */
static enum status file_fetch(struct cli *cli, const char *route, const json_t *query, const char *path) {
    struct stat facts;
    bool is_stdout = strcmp(path, "-") == 0, exists = lstat(path, &facts) == 0,
         is_direct = is_stdout || (exists && !S_ISREG(facts.st_mode));
    TEXT(temporary, "%s.%s.part", path, id_new().text);
    fflush(stdout);
    SCOPED(file_close)
    int file = is_stdout ? dup(STDOUT_FILENO)
                         : open(is_direct ? path : temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                                exists ? facts.st_mode & 0777 : 0666);
    if (file < 0) return fail_errno(&cli->err, "cannot write %s", path);
    SCOPED(call_release) struct call call = {"GET", route, query, .download = &(struct download){file, path}};
    unfinished_path = temporary;
    enum status status = http_call(cli, &call);
    bar_clear();
    if (status == OK && !is_direct && rename(temporary, path) != 0)
        status = fail_errno(&cli->err, "cannot write %s", path);
    if (status != OK && !is_direct) unlink(temporary);
    unfinished_path = NULL;
    return status;
}

static enum status output_fetch(struct cli *cli, const json_t *job, const char *output, const char *format,
                                const char *path) {
    TEXT(file, "%s.%s", output, format);
    char *escaped = curl_easy_escape(cli->curl, file, 0);
    TEXT(rest, "/outputs/%s", escaped);
    curl_free(escaped);
    SCOPED(memory_free) char *route = work_path(job, rest);
    return file_fetch(cli, route, cli->query, path);
}

static bool is_output(const json_t *job, const char *name) {
    return json_object_get(json_object_get(job, "outputs"), name);
}

/* In a kind's list, capitals stand for any text, as in FIELD-means. */
static bool kind_may_give(const json_t *kind, const char *name) {
    const json_t *outputs = json_object_get(kind, "outputs");
    for (size_t k = 0; k < json_array_size(outputs); k++) {
        const char *listed = json_string_value(json_array_get(outputs, k)), *end = listed;
        while (end && isupper((unsigned char)*end)) end++;
        if (end && *end &&
            (end == listed ? strcmp(name, end) == 0
                           : strlen(name) > strlen(end) && strcmp(strchr(name, 0) - strlen(end), end) == 0))
            return true;
    }
    return false;
}

/* The one that was named; else the one that the file is named after; else the kind's main one. */
static enum status output_choose(struct cli *cli, const json_t *job, const struct target *target,
                                 char **output) {
    *output = *target->output ? text_of("%s", target->output)
                              : text_of("%.*s", (int)(target->extension - target->name), target->name);
    json_t *outputs = json_object_get(job, "outputs"), *kind, *unused;
    if (is_output(job, *output)) return OK;
    if (json_object_size(outputs) == 0 && work_status_is(job, "succeeded"))
        return fail(&cli->err, ERR_INVALID,
                    "there is no output for %s; the whole answer is in the result, which --json prints",
                    target->path);
    TRY(kinds_get(cli, json_member_text(job, "kind"), &kind));
    const char *main = json_string_value(json_array_get(json_object_get(kind, "outputs"), 0));
    if (json_object_size(outputs) == 1) main = json_object_iter_key(json_object_iter(outputs));
    if (*target->output || kind_may_give(kind, *output))
        return OK; /* for the daemon to say why the job has none */
    if (is_output(job, main) || (main && json_object_size(outputs) == 0)) {
        if (json_object_size(outputs) > 1 && !cli->quiet && !cli->has_named_main &&
            strcmp(target->path, "-") != 0)
            note_print("%s gets the output %s", target->path, main), cli->has_named_main = true;
        return free(*output), *output = text_of("%s", main), OK;
    }
    char names[400] = "";
    const char *name;
    json_object_foreach (outputs, name, unused)
        snprintf(strchr(names, 0), sizeof names - strlen(names), "%s%s", *names ? ", " : "", name);
    return fail(&cli->err, ERR_INVALID, "say which output goes to %s, as in -o OUTPUT=%s; the job has %s",
                target->path, target->path, names);
}

/* `suffix` tells the jobs of a batch apart. */
static enum status job_save(struct cli *cli, const json_t *job, const struct target *target,
                            const char *suffix) {
    json_auto_t *names =
        target->is_directory && !*target->output ? json_copy(json_object_get(job, "outputs")) : NULL;
    if (json_object_size(names) == 0) {
        SCOPED(memory_free) char *output = NULL;
        TRY(output_choose(cli, job, target, &output));
        json_decref(names);
        names = json_object();
        json_object_set_new_nocheck(names, output, json_null());
    }
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        SCOPED(memory_free)
        char *path = target->is_directory
                         ? text_of("%s/%s%s.%s", target->path, basename(name), suffix, target->format)
                         : text_of("%.*s%s%s", (int)(target->extension - target->path), target->path,
                                   strcmp(target->path, "-") == 0 ? "" : suffix, target->extension);
        TRY(output_fetch(cli, job, name, target->format, path));
    }
    return OK;
}

static long long position_of(const json_t *job) {
    return json_member_integer(job, "position");
}

static enum status batch_save(struct cli *cli, const json_t *batch, const struct target *target) {
    const json_t *jobs = json_object_get(batch, "jobs");
    TEXT(stem, "%.*s", (int)(target->extension - target->name), target->name);
    bool is_table =
        !*target->output && (strcmp(target->format, "csv") == 0 || strcmp(target->path, "-") == 0);
    for (size_t k = 0; k < json_array_size(jobs); k++) is_table &= !is_output(json_array_get(jobs, k), stem);
    SCOPED(memory_free) char *route = work_path(batch, ".csv");
    if (is_table) return file_fetch(cli, route, NULL, target->path);
    int digits = snprintf(NULL, 0, "%lld", position_of(json_array_get(jobs, json_array_size(jobs) - 1)));
    for (size_t k = 0; k < json_array_size(jobs); k++) {
        const json_t *job = json_array_get(jobs, k);
        TEXT(suffix, "-%0*lld", digits, position_of(job));
        if (work_status_is(job, "succeeded") ||
            (json_object_get(cli->query, "partial") && json_object_size(json_object_get(job, "outputs"))))
            TRY(job_save(cli, job, target, suffix));
        else
            cli->work_has_failed = true,
            note_print("job %lld of the batch has not succeeded; any file with its number is from before",
                       position_of(job));
    }
    return OK;
}

enum status targets_save(struct cli *cli, const json_t *work) {
    for (size_t k = 0; k < json_array_size(cli->targets); k++) {
        SCOPED(target_release)
        struct target target = target_read(json_string_value(json_array_get(cli->targets, k)));
        TRY(work_is_batch(work) ? batch_save(cli, work, &target) : job_save(cli, work, &target, ""));
    }
    return OK;
}
