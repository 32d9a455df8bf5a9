gpusolve_worker_SOURCES += \
  src/worker/agent.c src/worker/attempt.c src/worker/budget.c src/worker/cache.c src/worker/health.c \
  src/worker/kernels.c src/worker/main.c src/worker/outputs.c src/worker/worker.h
