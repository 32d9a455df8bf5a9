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

enum status process_spawn(const char *program, const char *argument, pid_t *pid, int *link,
                          struct error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(err, "cannot make a link to %s", program);
    SCOPED(file_close) int theirs = ends[1];
    *link = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO);
    errno = posix_spawn(pid, program, &actions, NULL, (char *[]){(char *)program, (char *)argument, NULL},
                        environ);
    enum status status = errno ? fail_errno(err, "cannot start %s", program) : OK;
    posix_spawn_file_actions_destroy(&actions);
    if (status != OK) file_close(link);
    return status;
}

int process_reap(pid_t *pid) {
    enum { EXIT_POLLS = 600, EXIT_POLL_US = 5000 };
    int status = 0;
    for (int polls = 0; *pid > 0 && waitpid(*pid, &status, WNOHANG) == 0; polls++) {
        if (polls == EXIT_POLLS) kill(*pid, SIGKILL);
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
