#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "src/base/error.h"

/* Starts a program, with one argument or none, and with the other end of *link as its standard input. */
MUST_USE enum status process_spawn(const char *program, const char *argument, pid_t *pid, int *link,
                                   struct error *err);

/* The same for a worker, which also inherits the ledger as this descriptor. */
enum { LEDGER_DESCRIPTOR = 3 };
MUST_USE enum status worker_spawn(const char *program, int ledger, pid_t *pid, int *link, struct error *err);

/* Waits for a process that has been told to end, and kills it if it lingers. Returns its wait status, and
 * clears *pid. Takes 0. If `is_too_late` is set and says so, it kills the process and does not wait. */
int process_reap(pid_t *pid, bool (*is_too_late)(void *context), void *context);

/* The RAM that a process holds apart from mapped files, or 0 if it is gone. */
int64_t process_private_bytes(pid_t pid);
