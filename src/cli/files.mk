gpusolve_SOURCES += \
  src/cli/cli.h src/cli/form.c src/cli/help.c src/cli/http.c src/cli/input.c src/cli/list.c src/cli/main.c \
  src/cli/print.c src/cli/save.c src/cli/terminal.c src/cli/upload.c src/cli/view.c src/cli/work.c
