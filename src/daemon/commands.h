/* What gpusolved does in place of serving: `token` and `backup`. */
#pragma once

#include "src/daemon/settings.h"

MUST_USE enum status command_run(const struct settings *settings, struct error *err);
