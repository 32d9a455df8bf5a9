gpusolved_SOURCES += \
  db/backup.c db/backup.h db/batches.c db/batches.h db/check.c db/check.h db/datasets.c db/datasets.h \
  db/db.c db/db.h db/directory.c db/directory.h db/ending.c db/ending.h db/expiry.c db/expiry.h \
  db/files.c db/files.h db/jobs.c db/jobs.h db/order.c db/queue.c db/queue.h db/removal.c db/reserve.c \
  db/reserve.h db/room.c db/room.h db/run_times.c db/run_times.h db/schema.c db/schema.h db/spool.c \
  db/spool.h db/sql.c db/sql.h db/state.h db/submit.c db/submit.h db/tokens.c db/tokens.h db/upkeep.c \
  db/upkeep.h db/usage.c db/usage.h db/writer.c
