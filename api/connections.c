#include "api/connections.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "src/base/json.h"
#include "src/base/lock.h"

void connections_open(struct connections *c, int64_t limit) {
    *c = (struct connections){PTHREAD_MUTEX_INITIALIZER, limit, .served_by_owner = json_object()};
    TAILQ_INIT(&c->waiting);
}

void connections_close(struct connections *c) {
    json_decref(c->served_by_owner);
}

int64_t connections_count(struct connections *c) {
    LOCKED(&c->mutex);
    return c->open;
}

struct client *client_arrive(struct connections *c, int socket) {
    struct client *client = calloc(1, sizeof *client);
    if (!client) return NULL;
    client->socket = socket;
    LOCKED(&c->mutex);
    struct client *oldest = TAILQ_FIRST(&c->waiting);
    if (++c->open > c->limit && oldest) {
        shutdown(oldest->socket, SHUT_RDWR);
        TAILQ_REMOVE(&c->waiting, oldest, link);
        oldest->state = CLIENT_ENDED;
        c->open--, c->ended++;
    }
    TAILQ_INSERT_TAIL(&c->waiting, client, link);
    return client;
}

void client_leave(struct connections *c, struct client *client) {
    if (!client) return;
    client_rest(c, client);
    LOCKED(&c->mutex);
    if (client->state == CLIENT_WAITING) {
        TAILQ_REMOVE(&c->waiting, client, link);
        c->open--;
    }
    free(client);
}

enum status client_serve(struct connections *c, struct client *client, const char *owner, struct error *err) {
    LOCKED(&c->mutex);
    int64_t own = json_member_integer(c->served_by_owner, owner);
    if (client->state != CLIENT_WAITING || own >= c->limit - c->served)
        return fail(err, ERR_BUSY,
                    "you have %lld requests open, which is your share of the server's connections; try again "
                    "when some have ended",
                    (long long)own);
    if (json_object_set_new(c->served_by_owner, owner, json_integer(own + 1))) return fail_memory(err);
    snprintf(client->owner, sizeof client->owner, "%s", owner);
    TAILQ_REMOVE(&c->waiting, client, link);
    client->state = CLIENT_SERVED;
    c->served++;
    return OK;
}

void client_rest(struct connections *c, struct client *client) {
    LOCKED(&c->mutex);
    if (client->state != CLIENT_SERVED) return;
    json_t *own = json_object_get(c->served_by_owner, client->owner);
    json_integer_set(own, json_integer_value(own) - 1);
    TAILQ_INSERT_TAIL(&c->waiting, client, link);
    client->state = CLIENT_WAITING;
    c->served--;
}
