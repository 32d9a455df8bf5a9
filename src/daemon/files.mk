gpusolved_SOURCES += \
  src/daemon/attempt.c src/daemon/claims.c src/daemon/cluster/allocation.h src/daemon/cluster/cluster.h \
  src/daemon/cluster/gate.c src/daemon/cluster/manager.c src/daemon/cluster/shared.c \
  src/daemon/cluster/slurm.c src/daemon/commands.c src/daemon/commands.h src/daemon/commit.c \
  src/daemon/device.c src/daemon/device.h src/daemon/dispatch.c src/daemon/local.c src/daemon/main.c \
  src/daemon/place.c src/daemon/run_time.c src/daemon/scheduler.c src/daemon/scheduler.h \
  src/daemon/settings.c src/daemon/settings.h src/daemon/settings_file.c src/daemon/share.c \
  src/daemon/supervise.c src/daemon/suspects.c src/daemon/watch.c
