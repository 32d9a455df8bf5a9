/* Slurm's commands. Their arguments come from the settings and from ids of ours, and pass through no shell.
 */
#include "src/daemon/cluster/allocation.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/base/clock.h"
#include "src/base/file.h"

/* The program and its ticket come as arguments, so the script never changes. */
#define SCRIPT "#!/bin/sh\nexec \"$1\" " AGENT_ARGUMENT " \"$2\"\n"
#define COMMAND_SECONDS 120.0
enum { POLL_US = 5000 };

static void word_add(json_t *words, const char *format, ...) PRINTF_LIKE(2);
static void word_add(json_t *words, const char *format, ...) {
    char word[PATH_MAX + 100];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(word, sizeof word, format, arguments);
    va_end(arguments);
    json_array_append_new(words, json_string_nocheck(word));
}

/* Slurm's commands wait for a controller that is away. */
static int command_await(struct scheduler *scheduler, pid_t pid) {
    int status = -1;
    for (double began = clock_now(); waitpid(pid, &status, WNOHANG) == 0; usleep(POLL_US))
        if (clock_now() - began > COMMAND_SECONDS || scheduler_is_out_of_time(scheduler)) kill(pid, SIGKILL);
    return status;
}

static bool starts_with_any(const char *text, const char *const *prefixes) {
    while (*prefixes && strncmp(text, *prefixes, strlen(*prefixes)) != 0) prefixes++;
    return *prefixes;
}

/* These would make jobs that we cannot follow. */
enum status slurm_options_check(const char *options, struct error *err) {
    static const char *const refused[] = {"-M", "--cluster=", "--clusters", "-a", "--array",
                                          "-W", "--wait ",    "--wrap",     NULL};
    for (const char *at = options; at && *(at += strspn(at, " \t")); at += strcspn(at, " \t"))
        if (starts_with_any(at, refused) || strcmp(at, "--wait") == 0)
            return fail_field(err, "slurm_options",
                              "%.*s cannot be used; SLURM_CLUSTERS in the environment picks a cluster",
                              (int)strcspn(at, " \t"), at);
    return OK;
}

/* The daemon's, without what would do the same, change the output of squeue or narrow scancel. */
static char **environment_make(void) {
    static const char *const dropped[] = {
        "SQUEUE_", "SCANCEL_", "SBATCH_CLUSTERS=", "SBATCH_ARRAY_INX=", "SBATCH_WAIT=", NULL};
    size_t count = 0;
    while (environ[count]) count++;
    char **kept = calloc(count + 1, sizeof *kept), **next = kept;
    for (size_t k = 0; kept && k < count; k++)
        if (!starts_with_any(environ[k], dropped)) *next++ = environ[k];
    return kept;
}

static char *text_read(int file) {
    off_t size = lseek(file, 0, SEEK_END);
    char *text = size < 0 ? NULL : calloc((size_t)size + 1, 1);
    if (text && pread(file, text, (size_t)size, 0) != size) *text = 0;
    return text;
}

static enum status command_run(const struct cluster *cluster, const json_t *words, const char *input,
                               char **output, struct error *err) {
    SCOPED(memory_free) char **arguments = calloc(json_array_size(words) + 1, sizeof *arguments);
    SCOPED(memory_free) char **environment = environment_make();
    if (!arguments || !environment) return fail_memory(err);
    for (size_t k = 0; k < json_array_size(words); k++)
        arguments[k] = (char *)json_string_value(json_array_get(words, k));
    SCOPED(file_close) int given = memfd_create("input", MFD_CLOEXEC);
    SCOPED(file_close) int said = memfd_create("output", MFD_CLOEXEC);
    SCOPED(file_close) int complained = memfd_create("errors", MFD_CLOEXEC);
    if (!arguments[0] || given < 0 || said < 0 || complained < 0 ||
        pwrite(given, input, strlen(input), 0) < 0)
        return fail_errno(err, "cannot run Slurm's commands");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, given, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, said, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, complained, STDERR_FILENO);
    pid_t pid;
    int failure = posix_spawnp(&pid, arguments[0], &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    if ((errno = failure)) return fail_errno(err, "cannot run %s", arguments[0]);
    int status = command_await(cluster->scheduler, pid);
    SCOPED(memory_free) char *complaint = text_read(complained);
    if (status != 0)
        return fail(err, ERR_UNAVAILABLE, "%s %s: %.500s", arguments[0],
                    WIFSIGNALED(status) ? "did not answer" : "failed", complaint ? complaint : "");
    *output = text_read(said);
    return *output ? OK : fail_memory(err);
}

enum status slurm_submit(const struct cluster *cluster, const char *ticket, char slurm_id[SLURM_ID_MAX],
                         struct error *err) {
    const struct settings *s = cluster->scheduler->settings;
    json_auto_t *words = json_pack("[s s s s]", "sbatch", "--parsable", "--nodes=1", "--no-requeue");
    if (s->slurm_partition) word_add(words, "--partition=%s", s->slurm_partition);
    if (s->slurm_account) word_add(words, "--account=%s", s->slurm_account);
    word_add(words, "--time=%s", s->slurm_time_limit);
    word_add(words, "--gres=gpu:%s%s%lld", s->slurm_gpu_type ? s->slurm_gpu_type : "",
             s->slurm_gpu_type ? ":" : "", (long long)s->slurm_gpus);
    for (const char *at = s->slurm_options; at && *(at += strspn(at, " \t")); at += strcspn(at, " \t"))
        word_add(words, "%.*s", (int)strcspn(at, " \t"), at);
    /* Last, since we depend on them. */
    word_add(words, "--job-name=%s", cluster->name);
    word_add(words, "--chdir=%s", cluster->path);
    word_add(words, "--output=" TICKETS_DIRECTORY "/%s.log", ticket);
    word_add(words, "/dev/stdin");
    word_add(words, "%s", s->slurm_worker ? s->slurm_worker : cluster->scheduler->worker_program);
    word_add(words, "%s", ticket);
    SCOPED(memory_free) char *output = NULL;
    TRY(command_run(cluster, words, SCRIPT, &output, err));
    /* A site's wrapper may speak first. The id is followed by the cluster's name where there are several. */
    slurm_id[0] = 0;
    for (char *rest = output, *line; (line = strsep(&rest, "\n"));) {
        size_t digits = strspn(line, "0123456789");
        if (digits && digits < SLURM_ID_MAX && (!line[digits] || line[digits] == ';'))
            *(char *)mempcpy(slurm_id, line, digits) = 0;
    }
    return slurm_id[0] ? OK : fail(err, ERR_UNAVAILABLE, "sbatch printed no job id");
}

static json_t *words_for_ours(const struct cluster *cluster, const char *program) {
    json_t *words = json_pack("[s]", program);
    word_add(words, "--name=%s", cluster->name);
    word_add(words, "--user=%u", geteuid());
    return words;
}

enum status slurm_list(const struct cluster *cluster, json_t **states, struct error *err) {
    json_auto_t *words = words_for_ours(cluster, "squeue");
    word_add(words, "--all"); /* hidden partitions too */
    word_add(words, "--noheader");
    word_add(words, "--format=%%i %%T %%r");
    SCOPED(memory_free) char *output = NULL;
    TRY(command_run(cluster, words, "", &output, err));
    *states = json_object();
    for (char *rest = output, *line, id[SLURM_ID_MAX], state[32], reason[64]; (line = strsep(&rest, "\n"));)
        if (sscanf(line, "%31[0-9] %31[A-Z_] %63[ -~]", id, state, reason) == 3)
            json_object_set_new(*states, id, json_pack("{ss ss}", "state", state, "reason", reason));
    return OK;
}

enum status slurm_cancel(const struct cluster *cluster, const char *slurm_id, struct error *err) {
    json_auto_t *words =
        slurm_id ? json_pack("[s s]", "scancel", slurm_id) : words_for_ours(cluster, "scancel");
    SCOPED(memory_free) char *output = NULL;
    return command_run(cluster, words, "", &output, err);
}
