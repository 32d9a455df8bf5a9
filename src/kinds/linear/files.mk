libcommon_a_SOURCES += \
  src/kinds/linear/fields.c src/kinds/linear/linear.h

libcompute_a_SOURCES += \
  src/kinds/linear/run.c src/kinds/linear/solving.c src/kinds/linear/solving.h

# Files that are embedded as text.
src/kinds/linear/fields.$(OBJEXT): src/kinds/linear/views.json examples/poisson.json
