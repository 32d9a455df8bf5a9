gpusolved_SOURCES += \
  api/access.c api/batch_csv.c api/buffer.c api/buffer.h api/connections.c api/connections.h api/dashboard.c \
  api/datasets.c api/discovery.c api/events.c api/exchange.h api/form.c api/form.h api/intake.c api/intake.h \
  api/job_lists.c api/job_view.c api/jobs.c api/jobs.h api/json_body.c api/listen.c api/long_lists.c \
  api/long_lists.h api/mappings.c api/mappings.h api/memory.c api/memory.h api/metrics.c api/multipart.c \
  api/multipart.h api/openapi.c api/outputs.c api/pictures.c api/pictures.h api/reply.c api/revocation.c \
  api/revocation.h api/routes.c api/schema.c api/schema.h api/server.c api/server.h api/slice.c api/slice.h \
  api/staging.c api/staging.h api/stream.c api/submit.c api/sweep.c api/sweep.h api/tls.c api/tls.h

# Files that are embedded as text.
WEB_FILES = \
  api/web/api.js api/web/curves.js api/web/devices.js api/web/dom.js api/web/downloads.js api/web/field.js \
  api/web/figures.js api/web/format.js api/web/home.js api/web/icon.svg api/web/index.html api/web/job.js \
  api/web/main.js api/web/outputs.js api/web/pace.js api/web/picture.js api/web/plot.js api/web/sidebar.js \
  api/web/style.css api/web/sweep.js api/web/widgets.js
api/dashboard.$(OBJEXT): $(WEB_FILES)
api/openapi.$(OBJEXT): api/schemas.json

fuzz_SOURCES += api/multipart.c
