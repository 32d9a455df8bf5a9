libcommon_a_SOURCES += \
  src/kinds/vegetation/fields.c

libcompute_a_SOURCES += \
  src/kinds/vegetation/run.c

# Files that are embedded as text.
src/kinds/vegetation/fields.$(OBJEXT): src/kinds/vegetation/views.json examples/dryland.json
src/kinds/vegetation/fields.$(OBJEXT): src/kinds/vegetation/models.json
