libcommon_a_SOURCES += \
  src/kinds/array_spec.c src/kinds/array_spec.h src/kinds/fields.c src/kinds/fields.h src/kinds/generator.c \
  src/kinds/generator.h src/kinds/kind.c src/kinds/kind.h

libcompute_a_SOURCES += \
  src/kinds/input.c src/kinds/input.h src/kinds/input_load.c src/kinds/task.c src/kinds/task.h
