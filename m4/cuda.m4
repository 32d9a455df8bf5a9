dnl Finds nvcc and its toolkit, with scripts/find-cuda. Leaves NVCC empty, and the reason in why_no_cuda, for a build without CUDA.
AC_DEFUN([GPUSOLVE_CUDA], [
AC_ARG_WITH([cuda],
  [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [require CUDA Toolkit 12.9 or newer, in DIR if given; --without-cuda builds for the CPU only @<:@default: use it if found@:>@])],
  [], [with_cuda=auto])
AC_ARG_WITH([cuda-archs],
  [AS_HELP_STRING([--with-cuda-archs=LIST], [compute capabilities to build for, as in 80,90, or native for this machine's GPUs; newer GPUs run PTX @<:@default: all, from V100 or T4 to Blackwell@:>@])],
  [], [with_cuda_archs=all])
AC_ARG_VAR([NVCC], [the CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [flags for the CUDA compiler])

AS_CASE([$with_cuda], [yes|no|auto], [], [: "${NVCC:=$with_cuda/bin/nvcc}"])
AS_IF([test "$with_cuda" = no],
  [NVCC= why_no_cuda="--without-cuda was given"],
  [AC_MSG_CHECKING([for nvcc])
   "$srcdir/scripts/find-cuda" "$with_cuda_archs" "$NVCC" >conftest.cuda 2>conftest.why
   { read -r NVCC; read -r cuda_libdir; read -r cuda_archs; } <conftest.cuda
   AC_MSG_RESULT([${NVCC:-no}])
   why_no_cuda=$(cat conftest.why)
   rm -f conftest.cuda conftest.why
   AS_IF([test -n "$NVCC"], [AS_IF([test -n "$why_no_cuda"], [AC_MSG_WARN([$why_no_cuda])])],
     [test "$with_cuda" != auto], [AC_MSG_ERROR([$why_no_cuda])],
     [why_no_cuda="$why_no_cuda (name a toolkit with --with-cuda=DIR)"])])

AS_IF([test -n "$NVCC"], [
  : "${NVCCFLAGS=-O3 -lineinfo}"
  dnl CUDA 12.9 warns that it is the last to build for the V100.
  CUDA_GENCODE=-Wno-deprecated-gpu-targets
  for arch in $cuda_archs; do
    CUDA_GENCODE="$CUDA_GENCODE -gencode arch=compute_$arch,code=sm_$arch"
  done
  dnl Newer GPUs run PTX. That for 90 has float64 tensor instructions, at which most of them are slow, so they get 100's.
  dnl A native build, which they never run, is spared that second compilation.
  AS_CASE([$with_cuda_archs:$arch], [native:90], [cuda_ptx=], [*:90], [cuda_ptx=100], [cuda_ptx=$arch])
  AS_IF([test -n "$cuda_ptx"], [CUDA_GENCODE="$CUDA_GENCODE -gencode arch=compute_$cuda_ptx,code=compute_$cuda_ptx"])
  dnl NVRTC loads a second library by name. That search follows the program's DT_RPATH, and not the DT_RUNPATH of new tags.
  CUDA_LIBS="-L$cuda_libdir -Wl,--disable-new-dtags,-rpath,$cuda_libdir"
  dnl The static runtime loads the driver by itself, so the worker also starts on a machine that has none.
  CUDA_LIBS="$CUDA_LIBS -lcusparse -lcufft -lnvrtc -lcudart_static -lstdc++ -ldl -lrt"
  AC_DEFINE([HAVE_CUDA], [1], [Whether the CUDA back end is built.])])
AC_SUBST([CUDA_GENCODE])
AC_SUBST([CUDA_LIBS])
AM_CONDITIONAL([HAVE_CUDA], [test -n "$NVCC"])
])
