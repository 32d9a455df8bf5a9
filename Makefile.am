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
libcommon_a_SOURCES = \
  src/base/arena.c src/base/arena.h src/base/array.c src/base/array.h src/base/batch_table.c \
  src/base/batch_table.h src/base/clock.c src/base/clock.h src/base/embed.h src/base/error.c \
  src/base/error.h src/base/file.c src/base/file.h src/base/host_memory.c src/base/json.c src/base/json.h \
  src/base/link.c src/base/link.h src/base/lock.h src/base/log.c src/base/log.h src/base/mix.h \
  src/base/names.c src/base/names.h src/base/number.c src/base/number.h src/base/process.c \
  src/base/process.h src/base/protocol.c src/base/protocol.h src/base/text.c src/base/text.h \
  src/formats/colour.c src/formats/colour.h src/formats/npy.c src/formats/npy.h src/formats/npy_write.c \
  src/expr/derivative.c src/expr/graph.c src/expr/graph.h src/expr/parse.c src/expr/parse.h \
  src/expr/schedule.c kernels/grid/program.c kernels/grid/program.h src/stepping/steppers.h \
  src/kinds/array_spec.c src/kinds/array_spec.h src/kinds/fields.c src/kinds/fields.h \
  src/kinds/generator.c src/kinds/generator.h src/kinds/kind.c src/kinds/kind.h src/kinds/linear/fields.c \
  src/kinds/linear/linear.h src/kinds/mesh/fields.c src/kinds/mesh/mesh.h src/kinds/reduce/fields.c \
  src/kinds/reduce/reduce.h src/kinds/vegetation/fields.c src/kinds/eliashberg/fields.c \
  src/kinds/eliashberg/eliashberg.h src/kinds/reaction_diffusion/boundary.c \
  src/kinds/reaction_diffusion/expand.c src/kinds/reaction_diffusion/expand.h \
  src/kinds/reaction_diffusion/fields.c src/kinds/reaction_diffusion/model.c \
  src/kinds/reaction_diffusion/model.h src/kinds/reaction_diffusion/reaction_diffusion.h \
  src/kinds/reaction_diffusion/stencil.c src/kinds/reaction_diffusion/timetable.c \
  src/kinds/reaction_diffusion/timetable.h

# Readers, solvers and back ends, which the daemon never links.
libcompute_a_SOURCES = \
  src/base/parallel.c src/base/parallel.h src/base/run.c src/base/run.h src/expr/evaluate.c \
  src/expr/evaluate.h src/formats/contents.c src/formats/contents.h src/formats/curves.c \
  src/formats/dense.c src/formats/dense.h src/formats/gmsh.c src/formats/gmsh_cursor.c \
  src/formats/gmsh_cursor.h src/formats/gzip.c src/formats/lines.c src/formats/lines.h src/formats/mesh.h \
  src/formats/mtx.c src/formats/npz.c src/formats/ragged.c src/formats/sparse.c src/formats/sparse.h \
  src/formats/table.c src/formats/triplets.c src/formats/zip.c src/formats/zip.h src/linalg/aggregate.c \
  src/linalg/aggregate.h src/linalg/algebra.c src/linalg/algebra.h src/linalg/amg.h src/linalg/amg_build.c \
  src/linalg/amg_cycle.c src/linalg/anderson.c src/linalg/anderson.h src/linalg/arnoldi.c \
  src/linalg/arnoldi.h src/linalg/choices.h src/linalg/column.c src/linalg/column.h src/linalg/direct.c \
  src/linalg/direct.h src/linalg/direct_child.c src/linalg/gmres.c src/linalg/host_vector.c \
  src/linalg/host_vector.h src/linalg/ilu.c src/linalg/ilu.h src/linalg/iteration.c src/linalg/iteration.h \
  src/linalg/operator.c src/linalg/operator.h src/linalg/pack.h src/linalg/pack_diagonals.c \
  src/linalg/pack_slices.c src/linalg/precondition.c src/linalg/shelf.c src/linalg/shelf.h \
  src/linalg/solve.c src/linalg/solve.h src/linalg/strategy.c src/linalg/strategy.h src/linalg/tuples.c \
  src/linalg/tuples.h src/stepping/adaptive.c src/stepping/fixed.c src/stepping/landmarks.c \
  src/stepping/march.c src/stepping/march.h src/stepping/methods.c src/stepping/methods.h \
  src/stepping/radius.c src/kinds/input.c src/kinds/input.h src/kinds/input_load.c src/kinds/task.c \
  src/kinds/task.h src/kinds/eliashberg/band.c src/kinds/eliashberg/band.h src/kinds/eliashberg/batch.c \
  src/kinds/eliashberg/batch.h src/kinds/eliashberg/columns.c src/kinds/eliashberg/columns.h \
  src/kinds/eliashberg/converge.c src/kinds/eliashberg/converge.h src/kinds/eliashberg/critical.c \
  src/kinds/eliashberg/grid.c src/kinds/eliashberg/modes.h src/kinds/eliashberg/pade.c \
  src/kinds/eliashberg/report.c src/kinds/eliashberg/run.c src/kinds/eliashberg/spectrum.c \
  src/kinds/eliashberg/spectrum.h src/kinds/eliashberg/trials.c src/kinds/eliashberg/z_chi.c \
  src/kinds/linear/run.c src/kinds/linear/solving.c src/kinds/linear/solving.h src/kinds/mesh/conditions.c \
  src/kinds/mesh/geometry.c src/kinds/mesh/lists.c src/kinds/mesh/problem.h src/kinds/mesh/run.c \
  src/kinds/mesh/sweeps.c src/kinds/mesh/system.c src/kinds/reaction_diffusion/landscape.c \
  src/kinds/reaction_diffusion/landscape.h src/kinds/reaction_diffusion/record.c \
  src/kinds/reaction_diffusion/run.c src/kinds/reaction_diffusion/simulation.h src/kinds/reduce/lines.c \
  src/kinds/reduce/lines.h src/kinds/reduce/run.c src/kinds/vegetation/run.c kernels/aggregate.h \
  kernels/algebra.h kernels/assemble.h kernels/average.h kernels/backend.c kernels/backend.h \
  kernels/bicgstab.h kernels/body.h kernels/cg.h kernels/convolution.h kernels/cpu.c kernels/cpu.h \
  kernels/cpu_crews.c kernels/cpu_loop.c kernels/cpu_product.c kernels/cpu_sort.c kernels/cpu_summary.c \
  kernels/crew.h kernels/eliashberg.h kernels/fourier.h kernels/generate.h kernels/gmres.h \
  kernels/interactions.h kernels/level.h kernels/margins.h kernels/matrix.h kernels/method.h \
  kernels/minres.h kernels/overlap.h kernels/pack.h kernels/precondition.h kernels/prolongator.h \
  kernels/residual.h kernels/summary.h kernels/survey.h kernels/kiss.cc kernels/grid/cpu_grid.c \
  kernels/grid/grid.c kernels/grid/grid.h kernels/grid/interpret.c kernels/grid/interpret.h \
  kernels/grid/interpret_typed.h kernels/grid/source.c kernels/grid/source.h kernels/grid/stage.h \
  kernels/grid/tiling.c kernels/grid/generated_blocked.cuh kernels/grid/generated_common.cuh \
  kernels/grid/generated_march.cuh kernels/grid/generated_patch.cuh kernels/grid/generated_prism.cuh \
  kernels/grid/generated_stage.cuh kernels/grid/generated_tile.cuh
if HAVE_CUDA
libcompute_a_SOURCES += \
  kernels/cuda_crews.cu kernels/cuda_device.cu kernels/cuda_fourier.cu kernels/cuda_kernels.cu \
  kernels/cuda_library.cu kernels/cuda_loop.cu kernels/cuda_summary.cu kernels/cuda.cuh \
  kernels/cuda_graph.cuh kernels/cuda_phase.cuh kernels/cuda_resident.cuh kernels/cuda_squad.cuh \
  kernels/grid/cuda_compile.cu kernels/grid/cuda_grid.cu kernels/grid/cuda_grid.cuh
endif

gpusolved_SOURCES = \
  src/daemon/attempt.c src/daemon/commands.c src/daemon/commands.h src/daemon/device.c src/daemon/device.h \
  src/daemon/dispatch.c src/daemon/local.c src/daemon/main.c src/daemon/place.c src/daemon/scheduler.c \
  src/daemon/scheduler.h src/daemon/settings.c src/daemon/settings.h src/daemon/settings_file.c \
  src/daemon/share.c src/daemon/supervise.c src/daemon/suspects.c src/daemon/watch.c \
  src/daemon/cluster/allocation.h src/daemon/cluster/cluster.h src/daemon/cluster/gate.c \
  src/daemon/cluster/manager.c src/daemon/cluster/shared.c src/daemon/cluster/slurm.c api/access.c \
  api/batch_csv.c api/connections.c api/connections.h api/dashboard.c api/datasets.c api/discovery.c \
  api/events.c api/exchange.h api/form.c api/form.h api/intake.c api/intake.h api/job_view.c api/jobs.c \
  api/jobs.h api/json_body.c api/listen.c api/long_lists.c api/long_lists.h api/metrics.c api/openapi.c \
  api/outputs.c api/reply.c api/routes.c api/schema.c api/schema.h api/server.c api/server.h api/slice.c \
  api/slice.h api/submit.c api/sweep.c api/sweep.h api/tls.c api/tls.h db/backup.c db/backup.h \
  db/datasets.c db/datasets.h db/db.c db/db.h db/files.c db/files.h db/jobs.c db/jobs.h db/queue.c \
  db/queue.h db/schema.c db/schema.h db/spool.c db/spool.h db/sql.c db/sql.h db/submit.c db/submit.h \
  db/tokens.c db/tokens.h db/usage.c db/usage.h src/formats/field_view.h src/formats/vtu.c \
  src/formats/raster.c src/formats/picture.c src/formats/picture.h src/formats/print.c src/formats/print.h
gpusolved_LDADD = libcommon.a $(DAEMON_LIBS) $(GNUTLS_LIBS) $(JANSSON_LIBS) -lm

gpusolve_SOURCES = \
  src/cli/cli.h src/cli/form.c src/cli/help.c src/cli/http.c src/cli/input.c src/cli/list.c src/cli/main.c \
  src/cli/print.c src/cli/save.c src/cli/terminal.c src/cli/upload.c src/cli/view.c src/cli/work.c
gpusolve_LDADD = libcommon.a $(CURL_LIBS) $(GNUTLS_LIBS) $(JANSSON_LIBS) -lm

COMPUTE_LIBS = libcompute.a libcommon.a $(GNUTLS_LIBS) $(SUPERLU_LIBS) $(LAPACKE_LIBS) $(ZIP_LIBS) $(JANSSON_LIBS) $(CUDA_LIBS) \
  -lstdc++ -lm
gpusolve_worker_SOURCES = \
  src/worker/agent.c src/worker/attempt.c src/worker/budget.c src/worker/cache.c src/worker/health.c \
  src/worker/kernels.c src/worker/main.c src/worker/outputs.c src/worker/worker.h
gpusolve_worker_LDADD = $(COMPUTE_LIBS)

check_PROGRAMS = gpusolve-worker-faulty
gpusolve_worker_faulty_SOURCES = $(gpusolve_worker_SOURCES) tests/faults.c
gpusolve_worker_faulty_LDADD = $(gpusolve_worker_LDADD)
gpusolve_worker_faulty_LDFLAGS = $(AM_LDFLAGS) \
  -Wl,--wrap=request_read,--wrap=arena_alloc,--wrap=budget_open,--wrap=frame_receive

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

# Files that are embedded as text.
WEB_FILES = \
  api/web/api.js api/web/curves.js api/web/devices.js api/web/dom.js api/web/downloads.js api/web/field.js \
  api/web/figures.js api/web/format.js api/web/home.js api/web/icon.svg api/web/index.html api/web/job.js \
  api/web/main.js api/web/outputs.js api/web/pace.js api/web/picture.js api/web/plot.js api/web/sidebar.js \
  api/web/style.css api/web/sweep.js api/web/widgets.js
api/dashboard.$(OBJEXT): $(WEB_FILES)
src/kinds/linear/fields.$(OBJEXT): src/kinds/linear/views.json examples/poisson.json
src/kinds/mesh/fields.$(OBJEXT): src/kinds/mesh/views.json examples/ring.json
src/kinds/reduce/fields.$(OBJEXT): src/kinds/reduce/views.json examples/seasons.json
src/kinds/reaction_diffusion/fields.$(OBJEXT): src/kinds/reaction_diffusion/views.json examples/spiral.json
src/kinds/vegetation/fields.$(OBJEXT): src/kinds/vegetation/views.json examples/dryland.json
src/kinds/eliashberg/fields.$(OBJEXT): src/kinds/eliashberg/views.json examples/gap.json
api/openapi.$(OBJEXT): api/schemas.json
src/kinds/vegetation/fields.$(OBJEXT): src/kinds/vegetation/models.json
kernels/grid/source.$(OBJEXT): src/base/mix.h kernels/overlap.h kernels/grid/stage.h kernels/grid/generated_common.cuh \
  kernels/grid/generated_stage.cuh kernels/grid/generated_blocked.cuh kernels/grid/generated_tile.cuh \
  kernels/grid/generated_march.cuh kernels/grid/generated_patch.cuh kernels/grid/generated_prism.cuh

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
  tests/requirements.txt tests/sanitize-gpu tests/service/boot tests/service/guest tests/bench/all \
  $(srcdir)/tests/*.py $(srcdir)/tests/*/*.py
