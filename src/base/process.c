#include "src/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/base/file.h"

static enum status spawn(const char *program, const char *argument, int ledger, pid_t *pid, int *link,
                         struct error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(err, "cannot make a link to %s", program);
    SCOPED(file_close) int theirs = ends[1];
    *link = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO);
    if (ledger >= 0) posix_spawn_file_actions_adddup2(&actions, ledger, LEDGER_DESCRIPTOR);
    /* Ctrl-C and systemd signal every process, but a child ends only when its link drops. */
    posix_spawnattr_t attributes;
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGHUP);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    errno = posix_spawn(pid, program, &actions, &attributes,
                        (char *[]){(char *)program, (char *)argument, NULL}, environ);
    enum status status = errno ? fail_errno(err, "cannot start %s", program) : OK;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (status != OK) file_close(link);
    return status;
}

enum status process_spawn(const char *program, const char *argument, pid_t *pid, int *link,
                          struct error *err) {
    return spawn(program, argument, -1, pid, link, err);
}

enum status worker_spawn(const char *program, int ledger, pid_t *pid, int *link, struct error *err) {
    return spawn(program, NULL, ledger, pid, link, err);
}

int process_reap(pid_t *pid, bool (*is_too_late)(void *context), void *context) {
    enum { EXIT_POLLS = 600, EXIT_POLL_US = 5000 };
    int status = 0;
    for (int polls = 0; *pid > 0 && waitpid(*pid, &status, WNOHANG) == 0; polls++) {
        bool gives_up = is_too_late && is_too_late(context);
        if (polls == EXIT_POLLS || gives_up) kill(*pid, SIGKILL);
        if (gives_up) break;
        usleep(EXIT_POLL_US);
    }
    *pid = 0;
    return status;
}

int64_t process_private_bytes(pid_t pid) {
    char path[48], text[256] = "";
    snprintf(path, sizeof path, "/proc/%d/statm", (int)pid);
    SCOPED(file_close) int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || read(file, text, sizeof text - 1) < 0) return 0;
    char *at = text + strcspn(text, " "); /* past the virtual size */
    int64_t resident = strtoll(at, &at, 10), shared = strtoll(at, &at, 10);
    return (resident - shared) * sysconf(_SC_PAGESIZE);
}
