#include "src/cli/cli.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config.h"

enum { EXIT_WORK_FAILED = 1, EXIT_REFUSED, EXIT_UNREACHABLE, EXIT_INTERRUPTED = 128 + SIGINT };
enum { QUERY = 256, URL, CA_FILE, RETRY_S, JSON, VERSION_OPTION };

#define SAVING " output partial index vmin vmax size "

/* Each one's name, its function, and the options that only some commands take. */
#define COMMANDS(X)                                                                                          \
    X("run", command_run, SAVING "dry_run ")                                                                 \
    X("submit", command_submit, " dry_run ")                                                                 \
    X("list", command_list, " status kind batch owner limit ")                                               \
    X("show", command_show, "")                                                                              \
    X("watch", command_watch, SAVING)                                                                        \
    X("get", command_get, SAVING)                                                                            \
    X("cancel", command_cancel, "")                                                                          \
    X("rm", command_remove, " owner ")                                                                       \
    X("upload", command_upload, "")                                                                          \
    X("help", command_help, "")
#define COMMAND_NAME(name, function, options) name,
#define COMMAND_ROW(name, function, options) {function, options},
const char *const command_names[] = {COMMANDS(COMMAND_NAME) NULL};
static const struct {
    command *run;
    const char *options;
} commands[] = {COMMANDS(COMMAND_ROW)};

static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                        {"json", no_argument, NULL, JSON},
                                        {"quiet", no_argument, NULL, 'q'},
                                        {"url", required_argument, NULL, URL},
                                        {"ca-file", required_argument, NULL, CA_FILE},
                                        {"retry-s", required_argument, NULL, RETRY_S},
                                        {"help", no_argument, NULL, 'h'},
                                        {"version", no_argument, NULL, VERSION_OPTION},
                                        {"dry-run", no_argument, NULL, QUERY},
                                        {"partial", no_argument, NULL, QUERY},
                                        {"index", required_argument, NULL, QUERY},
                                        {"vmin", required_argument, NULL, QUERY},
                                        {"vmax", required_argument, NULL, QUERY},
                                        {"size", required_argument, NULL, QUERY},
                                        {"status", required_argument, NULL, QUERY},
                                        {"kind", required_argument, NULL, QUERY},
                                        {"batch", required_argument, NULL, QUERY},
                                        {"owner", required_argument, NULL, QUERY},
                                        {"limit", required_argument, NULL, QUERY},
                                        {0}};

json_t *option_names(void) {
    json_t *names = json_array();
    for (const struct option *option = options; option->name; option++)
        json_array_append_new(names, json_sprintf("--%s", option->name));
    return names;
}

void usage_print(FILE *to) {
    fputs("usage: gpusolve run KIND|FILE.json [FIELD=VALUE|FIELD=@FILE]... [-o FILE]...\n"
          "       gpusolve submit KIND|FILE.json [FIELD=VALUE]...     print the id, and do not wait\n"
          "       gpusolve list [--status S] [--kind K] [--batch ID] [--owner USER] [--limit N]\n"
          "       gpusolve show|watch|cancel|rm ID...\n"
          "       gpusolve get ID [OUTPUT[.FORMAT]]... [-o FILE]...\n"
          "       gpusolve upload FILE...                             keep as datasets\n"
          "       gpusolve help [KIND]\n\n"
          "  -o [OUTPUT=]FILE   save an output, in the format that FILE ends in; DIR/ saves all\n"
          "  --index I,J  --partial  --vmin V  --vmax V  --size N     for what is saved\n"
          "  --dry-run          only check the request\n"
          "  --json, --quiet    print the daemon's JSON; print only errors\n"
          "  --url, --ca-file, --retry-s    or GPUSOLVE_URL, GPUSOLVE_CA_FILE, GPUSOLVE_RETRY_S\n\n"
          "The token is read from GPUSOLVE_TOKEN.\n",
          to);
}

volatile sig_atomic_t interrupts;
const char *volatile unfinished_path;

static void on_interrupt(int number) {
    (void)number;
    interrupts++;
}

static void on_termination(int number) {
    if (unfinished_path) unlink(unfinished_path);
    raise(number);
}

/* Unless it is ignored, as by nohup, or by a shell on behalf of a background command. */
static void signal_catch(int number, void (*handle)(int), unsigned flags) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaction(number, &(struct sigaction){.sa_handler = handle, .sa_flags = (int)flags}, NULL);
}

void interrupts_catch(void) {
    signal_catch(SIGINT, on_interrupt, SA_RESTART);
    signal_catch(SIGTERM, on_termination, SA_RESETHAND);
    signal_catch(SIGHUP, on_termination, SA_RESETHAND);
}

static const char *environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void query_add(struct cli *cli, const char *option, const char *value) {
    TEXT(name, "%s", option);
    for (char *at = name; (at = strchr(at, '-'));) *at = '_';
    json_object_set_new(cli->query, name, json_string_nocheck(value ? value : "1"));
}

static enum status options_read(struct cli *cli, int argc, char **argv, bool *wants_help) {
    const char *retry_s = environment("GPUSOLVE_RETRY_S");
    for (int found, k; (found = getopt_long(argc, argv, "o:qh", options, &k)) != -1;) {
        if (found == '?') return fail(&cli->err, ERR_INVALID, "see gpusolve --help");
        if (found == VERSION_OPTION) puts("gpusolve " PACKAGE_VERSION), exit(0);
        if (found == 'o') json_array_append_new(cli->targets, json_string_nocheck(optarg));
        if (found == QUERY) query_add(cli, options[k].name, optarg);
        if (found == URL) cli->url = optarg;
        if (found == CA_FILE) cli->ca_file = optarg;
        if (found == RETRY_S) retry_s = optarg;
        cli->json |= found == JSON;
        cli->quiet |= found == 'q';
        *wants_help |= found == 'h';
    }
    cli->words = argv + optind;
    char *end = NULL;
    cli->retry_s = retry_s ? strtod(retry_s, &end) : -1;
    if (retry_s && (*end || !(cli->retry_s >= 0)))
        return fail_field(&cli->err, "--retry-s", "must be a number of seconds, not \"%s\"", retry_s);
    return OK;
}

static enum status command_find(struct cli *cli, int argc, char **argv, command **found) {
    *found = command_complete;
    cli->words = argv + 2;
    if (argc > 1 && strcmp(argv[1], "--complete") == 0) return OK;
    bool wants_help = false;
    TRY(options_read(cli, argc, argv, &wants_help));
    if (!*cli->words) usage_print(wants_help ? stdout : stderr), exit(wants_help ? 0 : EXIT_REFUSED);
    int k = names_find(command_names, *cli->words++);
    if (k < 0) return fail_unknown(&cli->err, "", "command", cli->words[-1], command_names);
    *found = wants_help ? command_help : commands[k].run;
    json_auto_t *given = json_copy(cli->query);
    if (json_array_size(cli->targets)) json_object_set_new(given, "output", json_true());
    const char *name;
    json_t *unused;
    json_object_foreach (given, name, unused) {
        TEXT(word, " %s ", name);
        if (!strstr(commands[k].options, word))
            return fail(&cli->err, ERR_INVALID, "%s takes no option%s", command_names[k], word);
    }
    return OK;
}

static void *memory_or_exit(size_t bytes) {
    void *memory = malloc(bytes);
    if (!memory) fputs("gpusolve: out of memory\n", stderr), exit(EXIT_REFUSED);
    return memory;
}

int main(int argc, char **argv) {
    json_set_alloc_funcs(memory_or_exit, free);
    struct cli cli = {environment("GPUSOLVE_URL"), environment("GPUSOLVE_TOKEN"),
                      environment("GPUSOLVE_CA_FILE"), .query = json_object(), .targets = json_array()};
    command *chosen;
    enum status status = command_find(&cli, argc, argv, &chosen);
    if (status == OK) status = http_open(&cli);
    if (status == OK) status = chosen(&cli);
    if (status == OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = fail_errno(&cli.err, "cannot write to standard output");
    bar_clear();
    if (status != OK) note_print("%s", cli.err.detail);
    http_close(&cli);
    json_decref(cli.query);
    json_decref(cli.targets);
    json_decref(cli.kinds);
    if (status == ERR_CANCELLED) {
        /* Dying of the signal also ends a shell's loop. */
        fflush(stdout);
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
        return EXIT_INTERRUPTED;
    }
    if (status == OK || cli.work_has_failed) return cli.work_has_failed ? EXIT_WORK_FAILED : 0;
    return status == ERR_UNAVAILABLE ? EXIT_UNREACHABLE : EXIT_REFUSED;
}
