libcompute_a_SOURCES += \
  kernels/accuracy.h kernels/contact.h kernels/simplex.h \
  kernels/aggregate.h kernels/algebra.h kernels/assemble.h kernels/average.h kernels/backend.c \
  kernels/backend.h kernels/bicgstab.h kernels/body.h kernels/cg.h kernels/convolution.h kernels/cpu.c \
  kernels/cpu.h kernels/cpu_crews.c kernels/cpu_loop.c kernels/cpu_product.c kernels/cpu_sort.c \
  kernels/cpu_summary.c kernels/crew.h kernels/eliashberg.h kernels/fourier.h kernels/generate.h \
  kernels/gmres.h kernels/interactions.h kernels/kiss.cc kernels/level.h kernels/margins.h kernels/matrix.h \
  kernels/method.h kernels/minres.h kernels/overlap.h kernels/pack.h kernels/precondition.h \
  kernels/prolongator.h kernels/residual.h kernels/summary.h kernels/survey.h

if HAVE_CUDA
libcompute_a_SOURCES += \
  kernels/cuda.cuh kernels/cuda_crews.cu kernels/cuda_device.cu kernels/cuda_fourier.cu \
  kernels/cuda_graph.cuh kernels/cuda_kernels.cu kernels/cuda_library.cu kernels/cuda_loop.cu \
  kernels/cuda_phase.cuh kernels/cuda_resident.cuh kernels/cuda_squad.cuh kernels/cuda_summary.cu
endif
