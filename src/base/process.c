#include "src/base/process.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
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
