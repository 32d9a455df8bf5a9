libcommon_a_SOURCES += \
  src/kinds/reduce/fields.c src/kinds/reduce/reduce.h

libcompute_a_SOURCES += \
  src/kinds/reduce/lines.c src/kinds/reduce/lines.h src/kinds/reduce/run.c

# Files that are embedded as text.
src/kinds/reduce/fields.$(OBJEXT): src/kinds/reduce/views.json examples/seasons.json
