/* gpusolved: takes jobs over HTTP, keeps them in SQLite and hands them to a worker per device. It never calls
 * CUDA and parses no data file, so neither can bring it down. */
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "api/server.h"
#include "api/tls.h"
#include "db/upkeep.h"
#include "src/base/log.h"
#include "src/daemon/commands.h"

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

static void certificate_reload(const struct settings *settings) {
    struct error err;
    if (!settings->tls_certificate) return;
    if (certificate_load(settings->tls_certificate, settings->tls_key, &err) == OK)
        log_news("read the certificate again");
    else
        log_problem("the old certificate stays: %s", err.detail);
}

/* systemd's watchdog hears from us only while the scheduler answers. */
static void ending_await(const struct settings *settings, struct scheduler *scheduler,
                         const sigset_t *signals) {
    uint64_t watchdog_us;
    bool is_watched = sd_watchdog_enabled(false, &watchdog_us) > 0;
    uint64_t pause_us = is_watched ? watchdog_us / 4 : 0;
    struct timespec pause = {(time_t)(pause_us / 1000000), (long)(pause_us % 1000000 * 1000)};
    for (int received; (received = sigtimedwait(signals, NULL, is_watched ? &pause : NULL)) != SIGINT &&
                       received != SIGTERM;) {
        if (received == SIGHUP) certificate_reload(settings);
        json_decref(scheduler_devices(scheduler));
        if (is_watched) sd_notify(false, "WATCHDOG=1");
    }
}

static void on_queue_change(void *scheduler) {
    scheduler_review(scheduler);
}

static enum status serve(const struct settings *settings, struct server *server, struct error *err) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    static char worker_program[PATH_MAX];
    TRY(worker_locate(worker_program, err));
    if (settings->tls_certificate) TRY(certificate_load(settings->tls_certificate, settings->tls_key, err));
    TRY(db_open(settings->data_dir, &server->db, err));
    /* Up to here these end the process at once: a migration may take long, and is safe to interrupt. */
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    TRY(tokens_open(&server->tokens, err));
    TRY(server_bind(server, err));
    TRY(scheduler_open(server->db, settings, worker_program, &server->scheduler, err));
    SCOPED(upkeep_stop) struct upkeep *upkeep = NULL;
    TRY(upkeep_start(server->db,
                     (struct upkeep_settings){.retention_s = settings->retention_s,
                                              .on_queue_change = on_queue_change,
                                              .context = server->scheduler},
                     &upkeep, err));
    TRY(server_start(server, err));
    log_news("listening on %s", server->url);
    sd_notifyf(false, "READY=1\nSTATUS=listening on %s", server->url);
    ending_await(settings, server->scheduler, &signals);
    sd_notify(false, "STOPPING=1");
    log_news("stopping; unfinished jobs stay queued");
    db_stop(server->db);
    scheduler_drain(server->scheduler);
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
    struct server server = {&settings, .socket = -1};
    enum status status = settings_read(argc, argv, &settings, &err);
    if (status == OK)
        status = settings.word_count ? command_run(&settings, &err) : serve(&settings, &server, &err);
    if (status != OK) log_write(LOG_ERR, "gpusolved: %s", err.detail);
    server_stop(&server);
    scheduler_close(server.scheduler);
    tokens_close(&server.tokens);
    db_close(server.db);
    certificates_release();
    if (status == ERR_INVALID) return 2;
    return status != OK;
}
