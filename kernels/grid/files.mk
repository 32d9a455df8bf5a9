libcommon_a_SOURCES += \
  kernels/grid/program.c kernels/grid/program.h

libcompute_a_SOURCES += \
  kernels/grid/cpu_grid.c kernels/grid/generated_blocked.cuh kernels/grid/generated_common.cuh \
  kernels/grid/generated_march.cuh kernels/grid/generated_patch.cuh kernels/grid/generated_prism.cuh \
  kernels/grid/generated_stage.cuh kernels/grid/generated_tile.cuh kernels/grid/grid.c kernels/grid/grid.h \
  kernels/grid/interpret.c kernels/grid/interpret.h kernels/grid/interpret_typed.h kernels/grid/source.c \
  kernels/grid/source.h kernels/grid/stage.h kernels/grid/tiling.c

if HAVE_CUDA
libcompute_a_SOURCES += \
  kernels/grid/cuda_compile.cu kernels/grid/cuda_grid.cu kernels/grid/cuda_grid.cuh
endif

# Files that are embedded as text.
kernels/grid/source.$(OBJEXT): src/base/mix.h kernels/overlap.h kernels/grid/stage.h kernels/grid/generated_common.cuh \
  kernels/grid/generated_stage.cuh kernels/grid/generated_blocked.cuh kernels/grid/generated_tile.cuh \
  kernels/grid/generated_march.cuh kernels/grid/generated_patch.cuh kernels/grid/generated_prism.cuh
