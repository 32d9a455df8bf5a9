/* gpusolved: takes jobs over HTTP, keeps them in SQLite and hands them to a worker per device. It never calls
 * CUDA and parses no data file, so neither can bring it down. */
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/server.h"
#include "src/base/log.h"

/* The worker is installed, and built, beside the daemon. */
static enum status worker_locate(char program[PATH_MAX], struct error *err) {
    char own[PATH_MAX] = "";
    if (readlink("/proc/self/exe", own, sizeof own - 1) < 0)
        return fail_errno(err, "cannot find the daemon's own program");
    snprintf(program, PATH_MAX, "%s/gpusolve-worker", dirname(own));
    return OK;
}

static void descriptors_allow_more(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static enum status serve(const struct settings *settings, struct server *server, struct error *err) {
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &endings, NULL);
    static char worker_program[PATH_MAX];
    TRY(worker_locate(worker_program, err));
    TRY(db_open(settings->data_dir, &server->db, err));
    TRY(server_bind(server, settings->listen, err));
    TRY(scheduler_open(server->db, settings, worker_program, &server->scheduler, err));
    TRY(server_start(server, err));
    log_line("listening on %s", server->url);
    int received;
    sigwait(&endings, &received);
    log_line("stopping; unfinished jobs stay queued");
    scheduler_stop(server->scheduler);
    return OK;
}

int main(int argc, char **argv) {
    umask(077);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    descriptors_allow_more();
    /* For the workers. By default OpenMP spins for milliseconds at each barrier, which is ruinous on a busy
     * machine. */
    setenv("GOMP_SPINCOUNT", "3000", 0);
    struct error err;
    SCOPED(settings_release) struct settings settings;
    struct server server = {.socket = -1};
    enum status status = settings_read(argc, argv, &settings, &err);
    if (status == OK) status = serve(&settings, &server, &err);
    if (status != OK) log_line("gpusolved: %s", err.detail);
    server_stop(&server);
    scheduler_close(server.scheduler);
    db_close(server.db);
    if (status == ERR_INVALID) return 2;
    return status != OK;
}
