AC_INIT([gpusolve], [0.1.0])
AC_CONFIG_SRCDIR([src/daemon/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-pax -Wall])
AM_SILENT_RULES([yes])

: "${CFLAGS=-O3 -g}" "${CXXFLAGS=-O3 -g}"
AC_PROG_CC
AC_PROG_CXX
AC_PROG_RANLIB
AM_PROG_AR
AC_OPENMP
AS_IF([test -z "$OPENMP_CFLAGS"], [AC_MSG_ERROR([the C compiler must support OpenMP])])

PKG_CHECK_MODULES([JANSSON], [jansson >= 2.13])
PKG_CHECK_MODULES([DAEMON], [libmicrohttpd >= 0.9.71 sqlite3 >= 3.34 libpng >= 1.6.23 libsystemd inih])
PKG_CHECK_MODULES([CURL], [libcurl >= 7.68])
PKG_CHECK_MODULES([GNUTLS], [gnutls >= 3.6.3])
PKG_CHECK_MODULES([ZIP], [libzip >= 1.5 zlib])
dnl Older packages of libdeflate have no file for pkg-config.
AC_CHECK_LIB([deflate], [libdeflate_gzip_decompress_ex], [ZIP_LIBS="-ldeflate $ZIP_LIBS"], [AC_MSG_ERROR([libdeflate is required])])
PKG_CHECK_MODULES([LAPACKE], [lapacke])
PKG_CHECK_MODULES([KISSFFT], [kissfft-float])
AC_CHECK_LIB([superlu], [dgssvx], [SUPERLU_LIBS=-lsuperlu], [AC_MSG_ERROR([SuperLU 5 or newer is required])])
AC_SUBST([SUPERLU_LIBS])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
AM_CONDITIONAL([WERROR], [test "$enable_werror" = yes])

AC_ARG_WITH([systemd-unit-dir],
  [AS_HELP_STRING([--with-systemd-unit-dir=DIR], [where to install the units @<:@default: PREFIX/lib/systemd/system@:>@])],
  [], [with_systemd_unit_dir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdunitdir], [$with_systemd_unit_dir])

GPUSOLVE_CUDA

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_IF([test -n "$NVCC"],
  [AC_MSG_NOTICE([building with CUDA, for compute capabilities $cuda_archs${cuda_ptx:+, plus PTX for newer GPUs}])],
  [AC_MSG_NOTICE([building for the CPU only: $why_no_cuda])])
AS_IF([test "$have_cmocka" = no], [AC_MSG_NOTICE([cmocka was not found, so make check has no unit tests to run])])
