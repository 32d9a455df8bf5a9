libcommon_a_SOURCES += \
  src/kinds/mesh/fields.c src/kinds/mesh/mesh.h

libcompute_a_SOURCES += \
  src/kinds/mesh/conditions.c src/kinds/mesh/floating.c src/kinds/mesh/geometry.c src/kinds/mesh/lists.c \
  src/kinds/mesh/periodic.c src/kinds/mesh/problem.h src/kinds/mesh/run.c src/kinds/mesh/surface.c \
  src/kinds/mesh/sweeps.c src/kinds/mesh/system.c

# Files that are embedded as text.
src/kinds/mesh/fields.$(OBJEXT): src/kinds/mesh/views.json examples/ring.json
