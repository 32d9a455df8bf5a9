#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "src/base/error.h"

/* Starts a program, with one argument or none, and with the other end of *link as its standard input. */
MUST_USE enum status process_spawn(const char *program, const char *argument, pid_t *pid, int *link,
                                   struct error *err);

/* Waits for a process that has been told to end, and kills it if it lingers. Returns its wait status, and
 * clears *pid. Takes 0. */
int process_reap(pid_t *pid);

/* The RAM that a process holds apart from mapped files, or 0 if it is gone. */
int64_t process_private_bytes(pid_t pid);
