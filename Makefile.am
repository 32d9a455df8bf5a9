ACLOCAL_AMFLAGS = -I m4
ARFLAGS = cr

AM_CPPFLAGS = -I$(srcdir) -D_GNU_SOURCE $(JANSSON_CFLAGS) $(DAEMON_CFLAGS) $(CURL_CFLAGS) $(GNUTLS_CFLAGS) $(LAPACKE_CFLAGS)
AM_CFLAGS = -std=c11 -pthread $(OPENMP_CFLAGS) -Wa,-I$(srcdir) -fstack-protector-strong -Wall -Wextra -Wshadow \
  -Wdouble-promotion -Wmissing-prototypes -Wvla -Wno-missing-field-initializers -Wno-format-truncation -fno-math-errno
AM_CXXFLAGS = $(KISSFFT_CFLAGS) -Wall -Wextra -fcx-limited-range
AM_LDFLAGS = -Wl,--as-needed
AM_NVCCFLAGS = -std=c++20 -I$(srcdir) $(JANSSON_CFLAGS) $(CUDA_GENCODE)
if WERROR
AM_CFLAGS += -Werror
AM_NVCCFLAGS += -Werror all-warnings
endif

bin_PROGRAMS = gpusolve gpusolved gpusolve-worker
noinst_LIBRARIES = libcommon.a libcompute.a

# What several programs use.
libcommon_a_SOURCES =

# Readers, solvers and back ends, which the daemon never links.
libcompute_a_SOURCES =

gpusolved_SOURCES =
gpusolved_LDADD = libcommon.a $(DAEMON_LIBS) $(GNUTLS_LIBS) $(JANSSON_LIBS) -lm

gpusolve_SOURCES =
gpusolve_LDADD = libcommon.a $(CURL_LIBS) $(GNUTLS_LIBS) $(JANSSON_LIBS) -lm

COMPUTE_LIBS = libcompute.a libcommon.a $(GNUTLS_LIBS) $(SUPERLU_LIBS) $(LAPACKE_LIBS) $(ZIP_LIBS) $(JANSSON_LIBS) $(CUDA_LIBS) \
  -lstdc++ -lm
gpusolve_worker_SOURCES =
gpusolve_worker_LDADD = $(COMPUTE_LIBS)

check_PROGRAMS = gpusolve-worker-faulty
gpusolve_worker_faulty_SOURCES = $(gpusolve_worker_SOURCES) tests/faults.c
gpusolve_worker_faulty_LDADD = $(gpusolve_worker_LDADD)
gpusolve_worker_faulty_LDFLAGS = $(AM_LDFLAGS) \
  -Wl,--wrap=request_read,--wrap=arena_alloc,--wrap=budget_open,--wrap=frame_receive,--wrap=cudaDeviceGetAttribute

if HAVE_CMOCKA
check_PROGRAMS += unit-tests
TESTS = unit-tests
endif
unit_tests_SOURCES = \
  tests/unit/grid.c tests/unit/main.c tests/unit/mtx.c tests/unit/number.c tests/unit/protocol.c \
  tests/unit/solver.c tests/unit/unit.h
unit_tests_LDADD = $(COMPUTE_LIBS) $(CMOCKA_LIBS)

# The peer that tests/bench times; `make cusparse-cg` builds it.
EXTRA_PROGRAMS = cusparse-cg fuzz
cusparse_cg_SOURCES = kernels/bench/cusparse_cg.cu
cusparse_cg_LDADD = $(CUDA_LIBS) -lcublas -lm

# For a build with clang and -fsanitize=fuzzer-no-link; see scripts/check-long.
fuzz_SOURCES = tests/fuzz/parsers.c api/long_lists.c api/sweep.c
fuzz_LDADD = $(COMPUTE_LIBS)
fuzz_LDFLAGS = -fsanitize=fuzzer

# Each folder adds its files to the lists above.
include api/files.mk
include db/files.mk
include kernels/files.mk
include kernels/grid/files.mk
include src/base/files.mk
include src/cli/files.mk
include src/daemon/files.mk
include src/expr/files.mk
include src/formats/files.mk
include src/kinds/files.mk
include src/kinds/eliashberg/files.mk
include src/kinds/linear/files.mk
include src/kinds/mesh/files.mk
include src/kinds/reaction_diffusion/files.mk
include src/kinds/reduce/files.mk
include src/kinds/vegetation/files.mk
include src/linalg/files.mk
include src/stepping/files.mk
include src/worker/files.mk

SUFFIXES = .cu
.cu.o:
	$(AM_V_GEN)$(NVCC) $(AM_NVCCFLAGS) $(NVCCFLAGS) -MMD -MP -MF $@.d -c -o $@ $<
NVCC_DEPFILES = kernels/*.o.d kernels/*/*.o.d
-include $(NVCC_DEPFILES)

# What is installed beside the programs. The settings file is never overwritten.
FILLED = systemd/gpusolve.service man/gpusolved.8
$(FILLED): $(FILLED:=.in) Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|@bindir[@]|$(bindir)|; s|@sysconfdir[@]|$(sysconfdir)|; s|@docdir[@]|$(docdir)|' \
	  $(srcdir)/$@.in >$@
man/gpusolve.conf.5: man/settings.awk systemd/gpusolve.conf
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(AWK) -f $(srcdir)/man/settings.awk $(srcdir)/systemd/gpusolve.conf >$@
nodist_man_MANS = man/gpusolved.8 man/gpusolve.conf.5
dist_man_MANS = man/gpusolve.1 man/gpusolve-worker.8
completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = src/cli/completion/gpusolve
nodist_systemdunit_DATA = systemd/gpusolve.service
dist_systemdunit_DATA = systemd/gpusolve.socket systemd/gpusolve-devices.service
sysusersdir = $(prefix)/lib/sysusers.d
dist_sysusers_DATA = systemd/sysusers.d/gpusolve.conf
nobase_dist_doc_DATA = README.md CHANGELOG.md LICENSE \
  docs/api.md docs/architecture.md docs/clients.md docs/cluster.md docs/eliashberg.md docs/formats.md \
  docs/linear.md docs/mesh.md docs/operations.md docs/performance.md docs/reaction-diffusion.md \
  docs/reduce.md docs/vegetation.md docs/pictures/dashboard.png docs/pictures/gray-scott.png \
  docs/pictures/speed.png docs/pictures/vegetation.png examples/banded.json examples/cahn-hilliard.json \
  examples/dryland.json examples/gap.json examples/gray-scott.json examples/poisson.json \
  examples/ring.json examples/seasons.json examples/small.json examples/spiral.json

INSTALLED_SETTINGS = $(DESTDIR)$(sysconfdir)/gpusolve/gpusolve.conf
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(sysconfdir)/gpusolve'
	test -e '$(INSTALLED_SETTINGS)' || $(INSTALL_DATA) $(srcdir)/systemd/gpusolve.conf '$(INSTALLED_SETTINGS)'
uninstall-local:
	! cmp -s $(srcdir)/systemd/gpusolve.conf '$(INSTALLED_SETTINGS)' || rm '$(INSTALLED_SETTINGS)'

CLEANFILES = $(NVCC_DEPFILES) $(EXTRA_PROGRAMS) $(FILLED) man/gpusolve.conf.5
EXTRA_DIST = .clang-format .clang-tidy pyproject.toml api/schemas.json src/kinds/vegetation/models.json \
  .eslintrc.json $(WEB_FILES) $(srcdir)/src/kinds/*/views.json \
  api/python/pyproject.toml api/python/gpusolve/py.typed $(srcdir)/api/python/gpusolve/*.py \
  $(FILLED:=.in) man/settings.awk systemd/gpusolve.conf scripts \
  debian/changelog debian/control debian/copyright debian/rules debian/source/format \
  tests/format-3/data.tar.xz \
  tests/requirements.txt tests/sanitize-gpu tests/service/boot tests/service/guest tests/bench/all \
  $(srcdir)/tests/*.py $(srcdir)/tests/*/*.py
