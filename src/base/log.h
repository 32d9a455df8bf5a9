/* One line on standard error, with no time stamp, and with its priority if that goes to the journal. */
#pragma once

#include <syslog.h>

#include "src/base/error.h"

void log_write(int priority, const char *format, ...) PRINTF_LIKE(2);
#define log_news(...) log_write(LOG_INFO, __VA_ARGS__)
#define log_problem(...) log_write(LOG_WARNING, __VA_ARGS__)
