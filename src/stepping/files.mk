libcommon_a_SOURCES += \
  src/stepping/steppers.h

libcompute_a_SOURCES += \
  src/stepping/adaptive.c src/stepping/error.c src/stepping/fixed.c src/stepping/landmarks.c src/stepping/march.c \
  src/stepping/march.h src/stepping/methods.c src/stepping/methods.h src/stepping/radius.c
