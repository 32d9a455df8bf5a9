/* Shares out the connections, so that no client can keep others out. Thread-safe.
 *
 * When they are all taken, a new one ends the one that has gone longest without a request that was let in:
 * one that is idle, slow with its headers, or a stranger's. And no user's requests may take more than half of
 * those that the others leave. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "db/usage.h"

struct client {
    TAILQ_ENTRY(client) link;
    int socket;
    enum { CLIENT_WAITING, CLIENT_SERVED, CLIENT_ENDED } state;
    char owner[OWNER_MAX + 1]; /* while it is served */
    bool is_own_user;          /* known to be the daemon's */
};

struct connections {
    pthread_mutex_t mutex;
    int64_t limit, open, served, ended;
    TAILQ_HEAD(, client) waiting; /* the longest first */
    json_t *served_by_owner;
};

void connections_open(struct connections *connections, int64_t limit);
void connections_close(struct connections *connections);
int64_t connections_count(struct connections *connections);

/* NULL if there is no memory. The socket must stay open until client_leave. */
struct client *client_arrive(struct connections *connections, int socket);
void client_leave(struct connections *connections, struct client *client);

/* For the time of one request. ERR_BUSY if the owner has too many. */
MUST_USE enum status client_serve(struct connections *connections, struct client *client, const char *owner,
                                  struct error *err);
void client_rest(struct connections *connections, struct client *client);
