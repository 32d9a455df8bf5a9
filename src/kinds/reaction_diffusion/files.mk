libcommon_a_SOURCES += \
  src/kinds/reaction_diffusion/boundary.c src/kinds/reaction_diffusion/expand.c \
  src/kinds/reaction_diffusion/expand.h src/kinds/reaction_diffusion/fields.c \
  src/kinds/reaction_diffusion/model.c src/kinds/reaction_diffusion/model.h \
  src/kinds/reaction_diffusion/reaction_diffusion.h src/kinds/reaction_diffusion/stencil.c \
  src/kinds/reaction_diffusion/stencil.h src/kinds/reaction_diffusion/faces.c \
  src/kinds/reaction_diffusion/memo.c src/kinds/reaction_diffusion/memo.h \
  src/kinds/reaction_diffusion/walls.c src/kinds/reaction_diffusion/slope.c \
  src/kinds/reaction_diffusion/timetable.c src/kinds/reaction_diffusion/timetable.h

libcompute_a_SOURCES += \
  src/kinds/reaction_diffusion/landscape.c src/kinds/reaction_diffusion/landscape.h \
  src/kinds/reaction_diffusion/record.c src/kinds/reaction_diffusion/run.c \
  src/kinds/reaction_diffusion/simulation.h \
  src/kinds/reaction_diffusion/amplification.c src/kinds/reaction_diffusion/amplification.h \
  src/kinds/reaction_diffusion/growth.c src/kinds/reaction_diffusion/growth.h \
  src/kinds/reaction_diffusion/noise.c src/kinds/reaction_diffusion/noise.h \
  src/kinds/reaction_diffusion/pulses.c src/kinds/reaction_diffusion/pulses.h \
  src/kinds/reaction_diffusion/stability.c src/kinds/reaction_diffusion/steady.c \
  src/kinds/reaction_diffusion/time_mean.c

# Files that are embedded as text.
src/kinds/reaction_diffusion/fields.$(OBJEXT): src/kinds/reaction_diffusion/views.json examples/spiral.json
