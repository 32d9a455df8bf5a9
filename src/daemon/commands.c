#include "src/daemon/commands.h"

#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "db/backup.h"
#include "db/directory.h"
#include "db/tokens.h"
#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/log.h"

/* A token that went to the default directory of the wrong account would seem to work, and let nobody in. */
static enum status directory_find(const struct settings *settings, bool may_make, struct stat *facts,
                                  struct error *err) {
    if (may_make && !settings->data_dir_is_default) directory_make(settings->data_dir);
    if (stat(settings->data_dir, facts) == 0) return OK;
    return fail_errno(err, "cannot use %s (name the daemon's data directory with --data-dir)",
                      settings->data_dir);
}

/* Root becomes the directory's owner, so that the daemon can still use every file afterwards. */
static enum status directory_enter(const char *directory, const struct stat *facts, struct error *err) {
    if (chdir(directory) != 0) return fail_errno(err, "cannot use %s", directory);
    if (geteuid() == facts->st_uid) return OK;
    if (geteuid() != 0)
        return fail(err, ERR_FORBIDDEN, "%s belongs to another user; run this as that user, or as root",
                    directory);
    bool has_changed = setgroups(0, NULL) == 0 && setgid(facts->st_gid) == 0 && setuid(facts->st_uid) == 0;
    return has_changed ? OK : fail_errno(err, "cannot act as the owner of %s", directory);
}

static enum status token_add(struct tokens *tokens, const struct settings *settings, struct error *err) {
    char token[TOKEN_TEXT_MAX];
    TRY(tokens_add(tokens, settings->words[2], settings->admin, token, err));
    if (access(DATABASE_FILE, F_OK) != 0) log_problem("no daemon has used %s yet", settings->data_dir);
    return puts(token) >= 0 && fflush(stdout) == 0 ? OK : fail_errno(err, "cannot print the token");
}

static enum status token_list(struct tokens *tokens, const struct settings *settings, struct error *err) {
    (void)settings;
    json_auto_t *rows = NULL;
    TRY(tokens_list(tokens, &rows, err));
    printf("%-14s%-22s%-7s%s\n", "ID", "ADDED", "ROLE", "USER");
    for (size_t k = 0; k < json_array_size(rows); k++) {
        const json_t *row = json_array_get(rows, k);
        char added[CLOCK_TEXT_MAX];
        clock_format(json_member_integer(row, "created_at"), added);
        printf("%-14s%.19sZ  %-7s%s\n", json_member_text(row, "id"), added,
               json_member_integer(row, "is_admin") ? "admin" : "user", json_member_text(row, "user"));
    }
    return OK;
}

static enum status token_revoke(struct tokens *tokens, const struct settings *settings, struct error *err) {
    int64_t count;
    TRY(tokens_revoke(tokens, settings->words[2], &count, err));
    log_news("revoked %lld token%s", (long long)count, count == 1 ? "" : "s");
    return OK;
}

static enum status token_command(const struct settings *settings, struct error *err) {
    static const struct {
        const char *name;
        int words;
        enum status (*run)(struct tokens *tokens, const struct settings *settings, struct error *err);
    } actions[] = {{"add", 3, token_add}, {"list", 2, token_list}, {"revoke", 3, token_revoke}};
    for (int k = 0; k < COUNT_OF(actions); k++) {
        if (settings->word_count != actions[k].words || strcmp(settings->words[1], actions[k].name) != 0)
            continue;
        struct stat facts;
        SCOPED(tokens_close) struct tokens *tokens = NULL;
        TRY(directory_find(settings, actions[k].run == token_add, &facts, err));
        TRY(directory_enter(settings->data_dir, &facts, err));
        TRY(tokens_open(&tokens, err));
        return actions[k].run(tokens, settings, err);
    }
    return fail(err, ERR_INVALID, "usage: gpusolved token add USER [--admin] | list | revoke ID|USER");
}

static enum status database_find(const struct settings *settings, struct stat *facts, struct error *err) {
    TRY(directory_find(settings, false, facts, err));
    char database[PATH_MAX];
    snprintf(database, sizeof database, "%s/" DATABASE_FILE, settings->data_dir);
    return access(database, F_OK) == 0 ? OK : fail_errno(err, "cannot read %s", database);
}

static enum status backup_command(const struct settings *settings, struct error *err) {
    if (settings->word_count != 2) return fail(err, ERR_INVALID, "usage: gpusolved backup NEW_DIRECTORY");
    struct stat facts;
    SCOPED(backup_close) struct backup backup = {-1};
    struct findings findings = {.report = stderr};
    TRY(database_find(settings, &facts, err));
    TRY(backup_open(settings->words[1], facts.st_uid, facts.st_gid, &backup, err));
    TRY(directory_enter(settings->data_dir, &facts, err));
    TRY(directory_check_database(err));
    TRY(backup_take(&backup, &findings, err));
    log_news("copied the database, the tokens and %lld files to %s", (long long)findings.files,
             settings->words[1]);
    if (findings.damaged) log_problem("the copy has the same damage as the original, which is named above");
    return OK;
}

static enum status check_command(const struct settings *settings, struct error *err) {
    if (settings->word_count != 1) return fail(err, ERR_INVALID, "usage: gpusolved check");
    struct stat facts;
    struct findings findings = {.report = stdout};
    TRY(database_find(settings, &facts, err));
    TRY(directory_enter(settings->data_dir, &facts, err));
    TRY(directory_check_database(err));
    TRY(check_run(&findings, err));
    fflush(stdout);
    if (findings.damaged)
        return fail(err, ERR_INTERNAL, "found %lld fault%s", (long long)findings.damaged,
                    findings.damaged == 1 ? "" : "s");
    log_news("the database, the tokens and %lld files are sound", (long long)findings.files);
    return OK;
}

enum status command_run(const struct settings *settings, struct error *err) {
    if (strcmp(settings->words[0], "token") == 0) return token_command(settings, err);
    if (strcmp(settings->words[0], "backup") == 0) return backup_command(settings, err);
    if (strcmp(settings->words[0], "check") == 0) return check_command(settings, err);
    return fail(err, ERR_INVALID, "unexpected argument \"%s\"; see --help", settings->words[0]);
}
