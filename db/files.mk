gpusolved_SOURCES += \
  db/backup.c db/backup.h db/datasets.c db/datasets.h db/db.c db/db.h db/files.c db/files.h db/jobs.c \
  db/jobs.h db/queue.c db/queue.h db/schema.c db/schema.h db/spool.c db/spool.h db/sql.c db/sql.h \
  db/submit.c db/submit.h db/tokens.c db/tokens.h db/usage.c db/usage.h
