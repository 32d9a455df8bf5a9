/* A thread that does what no request waits for: it finishes large changes, deletes jobs that have expired,
 * and gives their room back. */
#pragma once

#include "db/db.h"

struct upkeep_settings {
    double retention_s;                     /* 0 for none */
    void (*on_queue_change)(void *context); /* jobs have ended, or may start */
    void *context;
};

struct upkeep;

MUST_USE enum status upkeep_start(struct db *db, struct upkeep_settings settings, struct upkeep **upkeep,
                                  struct error *err);
/* Takes the address of NULL too. */
void upkeep_stop(struct upkeep **upkeep);
