#pragma once

#include "src/base/error.h"

/* One line on standard error. No time stamp: the journal adds its own. */
void log_line(const char *format, ...) PRINTF_LIKE(1);
