/* Takes in a stream of any length in bounded memory, and hashes it. Up to INLINE_FILE_MAX stays in memory;
 * beyond that, one thread hashes and another writes a scratch file while the caller receives more.
 *
 * All spools share a fixed amount of memory. One that finds none left writes and hashes on the caller's
 * thread, which is slower but waits for no other client. */
#pragma once

#include "db/files.h"

struct spool;

MUST_USE enum status spool_open(struct spool **spool, struct error *err);
/* Makes a file of it, however short it is. */
MUST_USE enum status spool_keep_on_disk(struct spool *spool, struct error *err);
MUST_USE enum status spool_add(struct spool *spool, const char *bytes, size_t size, struct error *err);

/* No more will be added. Gives back most of the memory, while the hashing goes on. */
void spool_end(struct spool *spool);

/* Call once. `file` is good until the spool is closed. Only a `durable` file may be stored. */
MUST_USE enum status spool_finish(struct spool *spool, bool durable, struct new_file *file,
                                  struct error *err);

/* Also removes the scratch file, unless it has been stored. Takes NULL. */
void spool_close(struct spool **spool);
