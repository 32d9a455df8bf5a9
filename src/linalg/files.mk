libcompute_a_SOURCES += \
  src/linalg/aggregate.c src/linalg/aggregate.h src/linalg/algebra.c src/linalg/algebra.h src/linalg/amg.h \
  src/linalg/amg_build.c src/linalg/amg_cycle.c src/linalg/anderson.c src/linalg/anderson.h \
  src/linalg/arnoldi.c src/linalg/arnoldi.h src/linalg/choices.h src/linalg/column.c src/linalg/column.h \
  src/linalg/direct.c src/linalg/direct.h src/linalg/direct_child.c src/linalg/gmres.c \
  src/linalg/host_vector.c src/linalg/host_vector.h src/linalg/ilu.c src/linalg/ilu.h src/linalg/iteration.c \
  src/linalg/iteration.h src/linalg/operator.c src/linalg/operator.h src/linalg/pack.h \
  src/linalg/pack_diagonals.c src/linalg/pack_slices.c src/linalg/precondition.c src/linalg/shelf.c \
  src/linalg/shelf.h src/linalg/solve.c src/linalg/solve.h src/linalg/strategy.c src/linalg/strategy.h \
  src/linalg/tuples.c src/linalg/tuples.h \
  src/linalg/check.c src/linalg/check.h src/linalg/condition.c src/linalg/condition.h \
  src/linalg/correction.c src/linalg/correction.h src/linalg/refine.c src/linalg/refine.h \
  src/linalg/residual.c src/linalg/residual.h src/linalg/singular.c src/linalg/singular.h
