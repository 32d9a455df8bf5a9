/* Lets in the workers of our allocations. Each has a thread, which becomes its device's supervisor. */
#include "src/daemon/cluster/allocation.h"

#include <ctype.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/log.h"

#define HELLO_SECONDS 10.0
/* The first of an allocation's GPUs waits for the others, or it would take all the long jobs. */
#define GATHERING_SECONDS 30.0
enum { STRANGERS_MAX = 1024, POLL_MS = 100 };

struct visit {
    TAILQ_ENTRY(visit) among_strangers;
    bool is_stranger;
    struct cluster *cluster;
    struct link link;
};

enum status gate_open(struct cluster *cluster, struct error *err) {
    const struct settings *settings = cluster->scheduler->settings;
    SCOPED(addresses_free) struct addrinfo *found = NULL;
    TRY(address_resolve("slurm_listen", settings->slurm_listen, &found, err));
    cluster->listener = address_listen(found);
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (cluster->listener < 0 || getsockname(cluster->listener, found->ai_addr, &found->ai_addrlen) != 0 ||
        getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return fail_errno(err, "cannot listen on %s", settings->slurm_listen);
    if (settings->slurm_host)
        snprintf(host, sizeof host, "%s", settings->slurm_host);
    else if ((strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0) && gethostname(host, sizeof host) != 0)
        return fail_errno(err, "cannot find this machine's name");
    bool needs_brackets = strchr(host, ':') && *host != '[';
    snprintf(cluster->address, sizeof cluster->address, needs_brackets ? "[%s]:%s" : "%s:%s", host, port);
    return OK;
}

void allocation_end(struct cluster *cluster, struct allocation *allocation) {
    allocation->is_over = true;
    struct device *device;
    TAILQ_FOREACH (device, &cluster->scheduler->devices, in_list)
        if (device->allocation == allocation) device->is_leaving = true, link_break(&device->link);
}

void allocation_give_up(const struct device *device) {
    LOCKED(&device->scheduler->mutex);
    device->allocation->is_over = true;
    struct device *each;
    TAILQ_FOREACH (each, &device->scheduler->devices, in_list)
        each->is_leaving |= each->allocation == device->allocation;
}

/* Under the mutex. */
static struct allocation *allocation_find(const struct cluster *cluster, const char *id) {
    struct allocation *allocation;
    LIST_FOREACH (allocation, &cluster->allocations, link)
        if (!allocation->is_over && strcmp(allocation->id.text, id) == 0) break;
    return allocation;
}

static bool key_find(void *context, const char *name, char key[LINK_KEY_LENGTH]) {
    const struct cluster *cluster = context;
    LOCKED(&cluster->scheduler->mutex);
    const struct allocation *allocation = allocation_find(cluster, name);
    if (allocation) memcpy(key, allocation->key, LINK_KEY_LENGTH);
    return allocation;
}

/* Under the mutex. */
static void stranger_forget(struct visit *visit) {
    if (!visit->is_stranger) return;
    TAILQ_REMOVE(&visit->cluster->strangers, visit, among_strangers);
    visit->cluster->stranger_count--;
    visit->is_stranger = false;
}

/* Gives the facts of its device. It is NODE/JOB/cuda:N, since each allocation counts its own GPUs. */
static bool visit_admit(struct visit *visit, const char *id, const json_t *hello, struct device *facts) {
    struct scheduler *scheduler = visit->cluster->scheduler;
    LOCKED(&scheduler->mutex);
    struct allocation *allocation = allocation_find(visit->cluster, id);
    /* A quick node may be here before sbatch has said which job it is. */
    while (allocation && !allocation->slurm_id[0]) {
        pthread_cond_wait(&scheduler->settled, &scheduler->mutex);
        allocation = allocation_find(visit->cluster, id);
    }
    const char *node = json_member_text(hello, "node");
    if (!allocation || !node || !visit->is_stranger) return false;
    stranger_forget(visit);
    allocation->visitors++;
    allocation->visited_at = clock_now();
    bool is_cpu = scheduler->settings->slurm_device == SLURM_DEVICE_CPU;
    *facts = (struct device){.allocation = allocation,
                             .is_cpu = is_cpu,
                             .index = (int)json_member_integer(hello, "index"),
                             .sharers = is_cpu ? (int)scheduler->settings->slurm_gpus : 1,
                             .link = visit->link,
                             .paused_until = allocation->greetings < scheduler->settings->slurm_gpus
                                                 ? clock_now() + GATHERING_SECONDS
                                                 : 0};
    facts->account = facts->index;
    facts->memories[MEMORY_HOST] = &allocation->host;
    snprintf(facts->name, sizeof facts->name, "%.64s/%s/%s:%d", node, allocation->slurm_id,
             is_cpu ? "cpu" : "cuda", facts->index);
    for (char *at = facts->name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("/:.-", *at)) *at = '_';
    return true;
}

static void greeting_note(struct cluster *cluster, struct device *device, bool is_ready) {
    LOCKED(&cluster->scheduler->mutex);
    struct allocation *allocation = device->allocation;
    if (is_ready && !allocation->has_served) allocation->needed_at = clock_now();
    if (is_ready) allocation->has_served = true, cluster->failures = 0;
    if (allocation->is_over) allocation_end(cluster, allocation);
    if (++allocation->greetings != cluster->scheduler->settings->slurm_gpus) return;
    TAILQ_FOREACH (device, &cluster->scheduler->devices, in_list)
        if (device->allocation == allocation) device->paused_until = 0;
    placer_wake(cluster->scheduler);
}

static void dispatcher_stop(struct device *device) {
    pthread_mutex_lock(&device->scheduler->mutex);
    device->is_gone = true;
    pthread_cond_signal(&device->wake);
    pthread_mutex_unlock(&device->scheduler->mutex);
    pthread_join(device->dispatcher, NULL);
}

static void device_serve(struct cluster *cluster, struct device *device) {
    struct error err;
    enum status status = device_greet(device, &err);
    if (status != OK) log_problem("cannot use %s: %s", device->name, err.detail);
    greeting_note(cluster, device, status == OK);
    if (status == OK) log_news("using %s (%s)", device->name, device->model);
    bool has_dispatcher =
        status == OK && pthread_create(&device->dispatcher, NULL, dispatcher_run, device) == 0;
    struct death death = has_dispatcher ? worker_follow(device) : (struct death){.is_lost = true};
    device_disconnect(device);
    if (has_dispatcher) dispatcher_stop(device);
    if (status == OK) death_settle(device, death);
    device_remove(device);
}

static void visit_end(struct visit *visit, struct allocation *allocation) {
    struct scheduler *scheduler = visit->cluster->scheduler;
    LOCKED(&scheduler->mutex);
    stranger_forget(visit);
    link_close(&visit->link);
    if (allocation) allocation->visitors--, allocation->visited_at = clock_now();
    visit->cluster->visits--;
    pthread_cond_broadcast(&scheduler->settled);
    free(visit);
}

static void *visit_run(void *argument) {
    struct visit *visit = argument;
    struct error unreported; /* or anybody could fill the log; a worker of ours says why in its own */
    SCOPED(frame_release) struct frame hello = {0};
    struct device facts = {0};
    const char *id;
    bool is_admitted = link_secure_server(&visit->link, key_find, visit->cluster, &id, &unreported) == OK &&
                       link_limit_silence(&visit->link, HELLO_SECONDS);
    enum status status = is_admitted ? frame_receive(&visit->link, &hello, &unreported) : ERR_UNAUTHORIZED;
    if (status == ERR_INTERNAL) log_problem("a node: %s", unreported.detail);
    struct device *device = status == OK && visit_admit(visit, id, hello.body, &facts)
                                ? device_add(visit->cluster->scheduler, facts)
                                : NULL;
    if (device) visit->link = (struct link){-1}, device_serve(visit->cluster, device);
    visit_end(visit, facts.allocation);
    return NULL;
}

/* When there are too many strangers the oldest goes, so that silent ones keep no worker out. */
static void visit_note(struct visit *visit) {
    struct cluster *cluster = visit->cluster;
    LOCKED(&cluster->scheduler->mutex);
    TAILQ_INSERT_TAIL(&cluster->strangers, visit, among_strangers);
    cluster->visits++;
    if (++cluster->stranger_count <= STRANGERS_MAX) return;
    link_break(&TAILQ_FIRST(&cluster->strangers)->link);
    stranger_forget(TAILQ_FIRST(&cluster->strangers));
}

void *gate_run(void *argument) {
    struct cluster *cluster = argument;
    while (scheduler_pause(cluster->scheduler, 0)) {
        if (poll(&(struct pollfd){cluster->listener, POLLIN}, 1, POLL_MS) <= 0) continue;
        int socket = accept4(cluster->listener, NULL, NULL, SOCK_CLOEXEC);
        struct visit *visit = socket < 0 ? NULL : malloc(sizeof *visit);
        if (!visit) {
            file_close(&socket);
            usleep(1000 * POLL_MS); /* in case descriptors have run out */
            continue;
        }
        *visit = (struct visit){.is_stranger = true, .cluster = cluster, .link = {socket}};
        visit_note(visit);
        if (!thread_detach(visit_run, visit)) visit_end(visit, NULL);
    }
    LOCKED(&cluster->scheduler->mutex);
    struct visit *visit;
    TAILQ_FOREACH (visit, &cluster->strangers, among_strangers) link_break(&visit->link);
    return NULL;
}
