/* The HTTP service. Each connection has a thread, so a handler may block on the disk or wait for a job. */
#pragma once

#include "db/db.h"
#include "src/daemon/scheduler.h"

struct server {
    struct db *db;
    struct scheduler *scheduler;
    int socket;
    char url[96];
    struct MHD_Daemon *http;
};

/* Takes HOST:PORT, and refuses an address beyond loopback. */
MUST_USE enum status server_bind(struct server *server, const char *address, struct error *err);
MUST_USE enum status server_start(struct server *server, struct error *err);
/* Stop the scheduler first, or this waits for every client that is waiting for a job. */
void server_stop(struct server *server);
