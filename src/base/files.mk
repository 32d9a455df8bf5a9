libcommon_a_SOURCES += \
  src/base/arena.c src/base/arena.h src/base/array.c src/base/array.h src/base/batch_table.c \
  src/base/batch_table.h src/base/clock.c src/base/clock.h src/base/embed.h src/base/error.c \
  src/base/error.h src/base/file.c src/base/file.h src/base/host_memory.c src/base/json.c src/base/json.h \
  src/base/ledger.c src/base/ledger.h src/base/link.c src/base/link.h src/base/lock.h src/base/log.c src/base/log.h src/base/mix.h \
  src/base/names.c src/base/names.h src/base/number.c src/base/number.h src/base/process.c \
  src/base/process.h src/base/protocol.c src/base/protocol.h src/base/text.c src/base/text.h

libcompute_a_SOURCES += \
  src/base/parallel.c src/base/parallel.h src/base/run.c src/base/run.h
