libcommon_a_SOURCES += \
  src/expr/closure.c src/expr/derivative.c src/expr/graph.c src/expr/graph.h src/expr/parse.c src/expr/parse.h \
  src/expr/schedule.c

libcompute_a_SOURCES += \
  src/expr/bounds.c src/expr/bounds.h src/expr/evaluate.c src/expr/evaluate.h
