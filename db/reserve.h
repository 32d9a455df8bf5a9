/* Room that is set aside so that users can cancel and delete on a full disk. One part is allocated to the
 * database's log, and is used over and over, so no other program can take it. The other is a file, which
 * is given up piece by piece when such a change needs more. */
#pragma once

#include "db/db.h"

#define RESERVE_FILE "reserve"

int64_t reserve_log_bytes(void);

/* Takes as much as there is. Leaves the cause in errno if that is not all. */
bool reserve_take(void);

/* False if nothing is left that `draw` allows. */
bool reserve_release_piece(enum draw draw);

/* sql_log_empty, which also gives back what the log has taken beyond its part. */
bool reserve_log_empty(struct sql *writer, int wait_ms);
