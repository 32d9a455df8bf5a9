/* The HTTP service. Each connection has a thread, so a handler may block on the disk or wait for a job. */
#pragma once

#include <stdatomic.h>

#include "api/connections.h"
#include "api/memory.h"
#include "api/revocation.h"
#include "db/tokens.h"
#include "src/daemon/scheduler.h"

struct server {
    const struct settings *settings;
    struct db *db;
    struct tokens *tokens;
    struct scheduler *scheduler;
    int socket;
    char url[96];
    struct MHD_Daemon *http;
    struct connections connections;
    struct memory memory;
    struct revocation revocation;
    atomic_bool is_stopping;
    _Atomic int64_t replies[600]; /* by status code */
};

/* Takes the socket that systemd has passed, or else makes the one in the settings. */
MUST_USE enum status server_bind(struct server *server, struct error *err);
MUST_USE enum status server_start(struct server *server, struct error *err);
/* Stop the scheduler first, or this waits for every client that is waiting for a job. */
void server_stop(struct server *server);
