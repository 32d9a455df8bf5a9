dnl Finds nvcc and its toolkit. Leaves NVCC empty, and the reason in why_no_cuda, for a build without CUDA.
AC_DEFUN([GPUSOLVE_CUDA], [
AC_ARG_WITH([cuda],
  [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [require the CUDA Toolkit, in DIR if given; --without-cuda builds for the CPU only @<:@default: use it if found@:>@])],
  [], [with_cuda=auto])
AC_ARG_WITH([cuda-archs],
  [AS_HELP_STRING([--with-cuda-archs=LIST], [compute capabilities to build for; the last also goes in as PTX @<:@default: 75,80,90@:>@])],
  [], [with_cuda_archs=75,80,90])
AC_ARG_VAR([NVCC], [the CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [flags for the CUDA compiler])

why_no_cuda="nvcc was not found (name its toolkit with --with-cuda=DIR)"
AS_CASE([$with_cuda],
  [no], [NVCC= why_no_cuda="--without-cuda was given"],
  [yes|auto], [AC_PATH_PROG([NVCC], [nvcc], [], [$PATH:/usr/local/cuda/bin])],
  [AC_PATH_PROG([NVCC], [nvcc], [], [$with_cuda/bin])])

AS_IF([test -n "$NVCC"], [
  nvcc_major=$("$NVCC" --version | sed -n 's/.*release \(@<:@0-9@:>@*\).*/\1/p')
  AS_IF([test "0$nvcc_major" -lt 13], [why_no_cuda="$NVCC is older than CUDA 13" NVCC=])])
AS_IF([test -z "$NVCC" && test "$with_cuda" != no && test "$with_cuda" != auto], [AC_MSG_ERROR([$why_no_cuda])])

AS_IF([test -n "$NVCC"], [
  : "${NVCCFLAGS=-O3 -lineinfo}"
  cuda_root=$(dirname "$(dirname "$(readlink -f "$NVCC")")")
  cuda_libdir=$cuda_root/lib64
  test -d "$cuda_libdir" || cuda_libdir=$cuda_root/lib
  cuda_archs=$(echo "$with_cuda_archs" | tr , ' ' | sed 's/sm_//g; s/\.//g')
  for arch in $cuda_archs; do
    AS_IF(["$NVCC" --list-gpu-code | grep -qx "sm_$arch"], [], [AC_MSG_ERROR([$NVCC cannot build for sm_$arch])])
    CUDA_GENCODE="$CUDA_GENCODE -gencode arch=compute_$arch,code=sm_$arch"
  done
  CUDA_GENCODE="$CUDA_GENCODE -gencode arch=compute_$arch,code=compute_$arch"
  dnl The static runtime loads the driver by itself, so the worker also starts on a machine that has none.
  CUDA_LIBS="-L$cuda_libdir -Wl,-rpath,$cuda_libdir -lcusparse -lcufft -lnvrtc -lcudart_static -lstdc++ -ldl -lrt"
  AC_DEFINE([HAVE_CUDA], [1], [Whether the CUDA back end is built.])])
AC_SUBST([CUDA_GENCODE])
AC_SUBST([CUDA_LIBS])
AM_CONDITIONAL([HAVE_CUDA], [test -n "$NVCC"])
])
