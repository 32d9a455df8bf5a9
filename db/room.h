/* Gives the room of what has been deleted back to the disk. */
#pragma once

#include "db/db.h"

/* Removes some of the files whose rows are gone, and shrinks the database a little if it has much unused
 * room. Returns whether there may be more to do. */
bool room_reclaim_some(struct db *db);

/* After a deletion: does that for a moment, and on a full disk until there is room. Upkeep does the rest. */
void room_reclaim(struct db *db);
