/* What Slurm starts on a node. For each GPU it runs an ordinary worker, and carries its frames over an
 * encrypted link. So it can tell the daemon how a worker died, which a lost node cannot. */
#include "src/worker/worker.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/log.h"
#include "src/base/process.h"

#define CONNECT_SECONDS 20
enum { WORKERS_MAX = 64 };

struct relay {
    const char *ticket_name, *node;
    const json_t *ticket;
    pthread_t thread;
    struct link daemon, worker;
    int index;
    int ledger_file;
    struct ledger *ledger;
    bool has_joined;
    bool has_opened; /* the present worker, its device */
};

/* Slurm sends SIGTERM some time before it kills, at a time limit, a pre-emption or a cancel. */
static atomic_bool is_leaving;

static void on_termination(int number) {
    (void)number;
    is_leaving = true;
}

static enum status daemon_reach(struct relay *relay, struct error *err) {
    const char *address = json_member_text(relay->ticket, "address");
    SCOPED(addresses_free) struct addrinfo *found = NULL;
    TRY(address_resolve("slurm_host", address, &found, err));
    int *link = &relay->daemon.socket;
    for (const struct addrinfo *each = found; each && *link < 0; each = each->ai_next) {
        *link = socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        setsockopt(*link, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){CONNECT_SECONDS},
                   sizeof(struct timeval));
        if (connect(*link, each->ai_addr, each->ai_addrlen) != 0) file_close(link);
    }
    if (*link < 0) return fail_errno(err, "cannot reach the daemon at %s", address);
    TRY(link_secure_client(&relay->daemon, relay->ticket_name, json_member_text(relay->ticket, "key"), err));
    SCOPED(frame_release)
    struct frame hello = {FRAME_HELLO, .body = json_pack("{so si}", "node", json_from_text(relay->node),
                                                         "index", relay->index)};
    return frame_send(&relay->daemon, &hello, err);
}

static enum status answer_carry(struct relay *relay, struct error *err) {
    SCOPED(frame_release) struct frame frame;
    TRY(frame_receive(&relay->worker, &frame, err));
    relay->has_opened |= frame.type == FRAME_HELLO && !json_object_get(frame.body, "error");
    if (is_leaving && frame.type != FRAME_PROGRESS)
        json_object_set_new(frame.body, "is_leaving", json_true());
    return frame_send(&relay->daemon, &frame, err);
}

static void *orders_carry(void *argument) {
    struct relay *relay = argument;
    struct error err;
    for (enum status status = OK; status == OK;) {
        SCOPED(frame_release) struct frame frame;
        status = frame_receive(&relay->daemon, &frame, &err);
        if (status != OK && status != ERR_UNAVAILABLE) log_problem("%s", err.detail);
        /* What a dead worker cannot take is dropped. */
        if (status != OK || frame_send(&relay->worker, &frame, &err) != OK)
            shutdown(relay->worker.socket, SHUT_WR);
    }
    return NULL;
}

static enum status worker_serve(struct relay *relay, struct error *err) {
    pid_t pid;
    pthread_t carrier;
    TRY(worker_spawn("/proc/self/exe", relay->ledger_file, &pid, &relay->worker.socket, err));
    if (pthread_create(&carrier, NULL, orders_carry, relay) != 0)
        return fail(err, ERR_INTERNAL, "cannot start a thread");
    link_limit_silence(&relay->worker, GREETING_SECONDS);
    enum status status = answer_carry(relay, err);
    link_limit_silence(&relay->worker, json_number_value(json_object_get(relay->ticket, "hang_s")));
    while (status == OK) status = answer_carry(relay, err);
    if (status == ERR_TIMEOUT) kill(pid, SIGKILL);
    link_break(&relay->worker);
    int wait_status = process_reap(&pid, NULL, NULL);
    ledger_post(relay->ledger, relay->index, (struct balance){0});
    SCOPED(frame_release)
    struct frame last = {FRAME_EXIT, .body = json_pack("{si sb}", "wait_status", wait_status, "has_hung",
                                                       status == ERR_TIMEOUT)};
    /* The daemon closes first. If we did, with orders unread, the reset could overtake this frame. */
    if (frame_send(&relay->daemon, &last, err) != OK) link_break(&relay->daemon);
    pthread_join(carrier, NULL);
    return OK;
}

/* Until the device cannot be opened, or the daemon no longer knows the key, which is how it ends an
 * allocation. */
static void *relay_run(void *argument) {
    struct relay *relay = argument;
    struct error err;
    do {
        relay->daemon = relay->worker = (struct link){-1};
        relay->has_opened = false;
        enum status status = daemon_reach(relay, &err);
        if (status != OK && !relay->has_joined) log_problem("%s", err.detail);
        relay->has_joined |= status == OK;
        if (status == OK && worker_serve(relay, &err) != OK) log_problem("%s", err.detail);
        link_close(&relay->daemon);
        link_close(&relay->worker);
    } while (relay->has_opened && !is_leaving);
    return NULL;
}

int agent_run(const char *ticket_name) {
    umask(077);
    signal(SIGPIPE, SIG_IGN);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_termination, .sa_flags = SA_RESTART}, NULL);
    char path[PATH_MAX], host[HOST_NAME_MAX + 1] = "";
    snprintf(path, sizeof path, TICKETS_DIRECTORY "/%s", ticket_name);
    json_error_t cause;
    json_auto_t *ticket = json_load_file(path, 0, &cause);
    int64_t workers = json_member_integer(ticket, "workers");
    if (workers < 1 || workers > WORKERS_MAX || !json_member_text(ticket, "address") ||
        !json_member_text(ticket, "key"))
        return log_problem("this node has no usable %s from the shared directory: %s", path, cause.text), 1;
    gethostname(host, sizeof host - 1);
    const char *node = getenv("SLURMD_NODENAME");
    SCOPED(file_close) int ledger_file = -1;
    struct ledger *ledger;
    struct error err;
    if (ledger_open(&ledger_file, &ledger, &err) != OK) {
        log_problem("%s", err.detail);
        return 1;
    }
    struct relay relays[WORKERS_MAX];
    for (int k = 0; k < workers; k++) {
        relays[k] = (struct relay){ticket_name, node ? node : host,         ticket,
                                   .index = k,  .ledger_file = ledger_file, .ledger = ledger};
        if (pthread_create(&relays[k].thread, NULL, relay_run, &relays[k]) != 0)
            log_problem("cannot start a thread"), _exit(1);
    }
    bool all_joined = true;
    for (int k = 0; k < workers; k++)
        pthread_join(relays[k].thread, NULL), all_joined &= relays[k].has_joined;
    ledger_close(ledger);
    return !all_joined;
}
