/* The commands that make, follow and end jobs and batches. */
#include "src/cli/cli.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SHORT_WAIT_SECONDS 0.2
#define LONG_WAIT_SECONDS 30.0
enum {
    CHEAP_UPLOAD_BYTES = 1 << 20,
    FOLLOWED_JOBS_MAX = 200, /* of a larger batch only the counts are asked for, until it ends */
};

static bool has_ended(const json_t *work) {
    return !work_status_is(work, "queued") && !work_status_is(work, "running");
}

/* Makes a call on the work's path, and keeps a reply as the newer view. */
static enum status work_call(struct cli *cli, json_t **work, const char *rest, struct call *call) {
    SCOPED(memory_free) char *path = work_path(*work, rest);
    call->path = path;
    enum status status = http_call(cli, call);
    call->path = NULL;
    if (status == OK && call->reply) json_decref(*work), *work = json_incref(call->reply);
    call_release(call);
    return status;
}

static enum status work_find(struct cli *cli, const char *id, json_t **work) {
    if (!id) return fail(&cli->err, ERR_INVALID, "name a job; gpusolve list shows them");
    if (!hex_is(id, ID_LENGTH))
        return fail(&cli->err, ERR_INVALID, "\"%s\" is no id; one has %d hexadecimal digits", id, ID_LENGTH);
    *work = json_pack("{ss}", "id", id);
    enum status status = work_call(cli, work, "", &(struct call){"GET"});
    if (status != ERR_NOT_FOUND) return status;
    json_object_set_new(*work, "jobs", json_array());
    status = work_call(cli, work, "", &(struct call){"GET"});
    return status == ERR_NOT_FOUND ? fail(&cli->err, status, "there is no job or batch %s", id) : status;
}

static void progress_draw(const struct cli *cli, const json_t *work) {
    const json_t *jobs = json_object_get(work, "jobs");
    json_t *figures = json_object_get(work, jobs ? "counts" : "progress"), *figure;
    double done = json_number_value(json_object_get(figures, "fraction")), total = jobs ? 0 : 1;
    for (size_t k = 0; k < json_array_size(jobs); k++)
        if (!has_ended(json_array_get(jobs, k)))
            done += json_number_value(
                json_object_get(json_object_get(json_array_get(jobs, k), "progress"), "fraction"));
    char remark[200] = "";
    const char *name;
    json_object_foreach (figures, name, figure) {
        SCOPED(memory_free) char *text = value_text(figure, true);
        double count = jobs ? json_number_value(figure) : 0;
        total += count;
        done += strcmp(name, "queued") != 0 && strcmp(name, "running") != 0 ? count : 0;
        size_t used = strlen(remark);
        if (strcmp(name, "fraction") != 0 && (!jobs || json_integer_value(figure)))
            snprintf(remark + used, sizeof remark - used, "%s%s %s", used ? ", " : "", name, text);
    }
    bar_draw(cli, json_member_text(work, "status"), done / total, remark);
}

static enum status work_follow(struct cli *cli, json_t **work) {
    bool is_large = !has_ended(*work) && json_array_size(json_object_get(*work, "jobs")) > FOLLOWED_JOBS_MAX;
    json_auto_t *page = is_large ? json_pack("{ss}", "limit", "0") : NULL;
    while (!has_ended(*work)) {
        if (interrupts) return fail(&cli->err, ERR_CANCELLED, "interrupted");
        progress_draw(cli, *work);
        TRY(work_call(cli, work, "",
                      &(struct call){"GET", .query = page,
                                     .wait = bar_is_shown(cli) ? SHORT_WAIT_SECONDS : LONG_WAIT_SECONDS}));
    }
    bar_clear();
    return is_large ? work_call(cli, work, "", &(struct call){"GET"}) : OK;
}

static void failure_note(const json_t *job) {
    const json_t *error = json_object_get(job, "error");
    note_print("job %s: %s (%s)", json_member_text(job, "id"), json_member_text(error, "detail"),
               json_member_text(error, "code"));
}

/* Shows how it ended, and saves what succeeded. */
static enum status work_conclude(struct cli *cli, const json_t *work) {
    if (cli->json || !cli->quiet) work_print(cli, targets_take_stdout(cli) ? stderr : stdout, work);
    const json_t *jobs = json_object_get(work, "jobs"), *failed = jobs ? NULL : work;
    for (size_t k = 0;
         k < json_array_size(jobs) && !json_member_text(json_object_get(failed, "error"), "code"); k++)
        failed = json_array_get(jobs, k);
    cli->work_has_failed |= !work_status_is(work, "succeeded");
    if (json_member_text(json_object_get(failed, "error"), "code")) failure_note(failed);
    return jobs || work_status_is(work, "succeeded") || json_object_get(cli->query, "partial")
               ? targets_save(cli, work)
               : OK;
}

static enum status file_hint_add(struct cli *cli, const char *field) {
    for (char **word = cli->words; field && *word; word++) {
        const char *value = *word + strcspn(*word, "=");
        if (*value && strncmp(*word, field, strlen(field)) == 0 && access(value + 1, F_OK) == 0)
            return fail(&cli->err, ERR_INVALID, "%s: to send the file, write %.*s=@%s", field,
                        (int)(value - *word), *word, value + 1);
    }
    return ERR_INVALID;
}

/* Files that the daemon had are taken to be there still, unless a mistake would cost a large upload. */
static enum status form_send(struct cli *cli, struct call *call) {
    if (form_bytes(call->form) > CHEAP_UPLOAD_BYTES) TRY(form_confirm(cli, call->form));
    for (;;) {
        int64_t sent = form_bytes(call->form);
        enum status status = http_call(cli, call);
        if (status != ERR_INVALID) return status;
        struct error refusal = cli->err;
        TRY(form_confirm(cli, call->form));
        if (form_bytes(call->form) > sent) continue;
        cli->err = refusal;
        return file_hint_add(cli, json_member_text(call->reply, "field"));
    }
}

/* Leaves *work NULL after a dry run. */
static enum status work_submit(struct cli *cli, double wait, json_t **work) {
    SCOPED(form_close) struct form *form = NULL;
    TRY(form_open(cli, &form));
    interrupts_catch();
    json_auto_t *query = json_pack("{sO*}", "dry_run", json_object_get(cli->query, "dry_run"));
    SCOPED(call_release) struct call call = {"POST", "/v1/jobs", query, wait, form};
    TRY(form_send(cli, &call));
    bar_clear();
    if (json_object_size(query)) return json_print(stdout, call.reply), OK;
    *work = json_incref(call.reply);
    form_remember(form, *work);
    return OK;
}

static enum status work_abandon(struct cli *cli, json_t **work) {
    TEXT(id, "%s", json_member_text(*work, "id"));
    if (work_call(cli, work, "/cancel", &(struct call){"POST", .outlasts_interrupt = true}) != OK)
        return fail(&cli->err, ERR_CANCELLED, "%s may go on (%s); gpusolve cancel stops it", id,
                    cli->err.detail);
    return fail(&cli->err, ERR_CANCELLED, "%s: %s", id, json_member_text(*work, "status"));
}

enum status command_run(struct cli *cli) {
    TRY(targets_check(cli));
    json_auto_t *work = NULL;
    TRY(work_submit(cli, SHORT_WAIT_SECONDS, &work));
    if (!work) return OK;
    enum status status = work_follow(cli, &work);
    if (status == ERR_CANCELLED) return work_abandon(cli, &work);
    if (status == OK) status = work_conclude(cli, work);
    if (status == OK) return OK;
    return fail(&cli->err, status, "%s. For gpusolve watch or get, the id is %s", cli->err.detail,
                json_member_text(work, "id"));
}

enum status command_submit(struct cli *cli) {

    json_auto_t *work = NULL;
    TRY(work_submit(cli, 0, &work));
    if (work && interrupts) return work_abandon(cli, &work);
    if (work) made_print(cli, work);
    return OK;
}

static enum status for_each_work(struct cli *cli, enum status (*act)(struct cli *cli, json_t **work)) {
    char **id = cli->words;
    do {
        json_auto_t *work = NULL;
        TRY(work_find(cli, *id, &work));
        TRY(act(cli, &work));
    } while (*++id);
    return OK;
}

static enum status work_show(struct cli *cli, json_t **work) {
    work_print(cli, stdout, *work);
    return OK;
}

static enum status work_watch(struct cli *cli, json_t **work) {
    enum status status = work_follow(cli, work);
    if (status == ERR_CANCELLED)
        return fail(&cli->err, status, "%s goes on; gpusolve cancel stops it", json_member_text(*work, "id"));
    TRY(status);
    return work_conclude(cli, *work);
}

static enum status work_cancel(struct cli *cli, json_t **work) {
    TRY(work_call(cli, work, "/cancel", &(struct call){"POST"}));
    if (cli->json) json_print(stdout, *work);
    if (!cli->json && !cli->quiet)
        printf("%s %s\n", json_member_text(*work, "id"), json_member_text(*work, "status"));
    return OK;
}

/* A try whose reply was lost may have done it. */
static enum status removal_judge(enum status status, const struct call *call) {
    return status == ERR_NOT_FOUND && call->was_repeated ? OK : status;
}

enum status command_show(struct cli *cli) {
    return for_each_work(cli, work_show);
}

enum status command_watch(struct cli *cli) {
    if (json_array_size(cli->targets) && cli->words[0] && cli->words[1])
        return fail(&cli->err, ERR_INVALID, "with -o, name one job or batch");
    TRY(targets_check(cli));
    interrupts_catch();
    return for_each_work(cli, work_watch);
}

enum status command_cancel(struct cli *cli) {
    return for_each_work(cli, work_cancel);
}

enum status command_remove(struct cli *cli) {
    char **id = cli->words;
    do {
        json_auto_t *work = NULL;
        bool is_dataset = hex_is(*id, SHA256_LENGTH);
        if (!is_dataset) TRY(work_find(cli, *id, &work));
        SCOPED(memory_free) char *path = is_dataset ? text_of("/v1/datasets/%s", *id) : work_path(work, "");
        SCOPED(call_release) struct call call = {"DELETE", path, cli->query};
        TRY(removal_judge(http_call(cli, &call), &call));
    } while (*++id);
    return OK;
}

enum status command_get(struct cli *cli) {
    /* x.npy is saved under that name, and x is printed, or saved as the one -o. */
    for (char **word = cli->words + (*cli->words != NULL); *word; word++) {
        const char *target = json_string_value(json_array_get(cli->targets, 0));
        bool is_renamed = target && json_array_size(cli->targets) == 1 && !strchr(target, '=') &&
                          word == cli->words + 1 && !word[1];
        TEXT(named, "%s=%s", *word, is_renamed ? target : strchr(*word, '.') ? *word : "-");
        if (is_renamed) json_array_clear(cli->targets);
        json_array_append_new(cli->targets, json_string_nocheck(named));
    }
    if (json_array_size(cli->targets) == 0) json_array_append_new(cli->targets, json_string("-"));
    TRY(targets_check(cli));
    json_auto_t *work = NULL;
    TRY(work_find(cli, *cli->words, &work));
    interrupts_catch();
    return targets_save(cli, work);
}
