#pragma once

#include <sys/types.h>

#include "src/base/error.h"

/* Starts a program, with one argument or none, and with the other end of *link as its standard input. */
MUST_USE enum status process_spawn(const char *program, const char *argument, pid_t *pid, int *link,
                                   struct error *err);
