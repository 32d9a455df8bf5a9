libcommon_a_SOURCES += \
  src/kinds/eliashberg/eliashberg.h src/kinds/eliashberg/fields.c

libcompute_a_SOURCES += \
  src/kinds/eliashberg/band.c src/kinds/eliashberg/band.h src/kinds/eliashberg/batch.c \
  src/kinds/eliashberg/batch.h src/kinds/eliashberg/columns.c src/kinds/eliashberg/columns.h \
  src/kinds/eliashberg/converge.c src/kinds/eliashberg/converge.h src/kinds/eliashberg/critical.c \
  src/kinds/eliashberg/grid.c src/kinds/eliashberg/modes.h src/kinds/eliashberg/pade.c \
  src/kinds/eliashberg/report.c src/kinds/eliashberg/run.c src/kinds/eliashberg/spectrum.c \
  src/kinds/eliashberg/spectrum.h src/kinds/eliashberg/trials.c src/kinds/eliashberg/z_chi.c

# Files that are embedded as text.
src/kinds/eliashberg/fields.$(OBJEXT): src/kinds/eliashberg/views.json examples/gap.json
