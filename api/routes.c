/* Every route, and the query parameters that each takes. */
#include "api/exchange.h"

#include <stdio.h>
#include <string.h>

#include "api/jobs.h"
#include "api/sweep.h"
#include "src/kinds/kind.h"

#define WAIT_FIELD                                                                                           \
    { FIELD(query, wait), .max = 1e6, .doc = "Hold the reply until the work ends, or for this many seconds." }
#define OWNER_FIELD                                                                                          \
    { FIELD(query, owner), .max = OWNER_MAX, .doc = "For an admin token: only this user's." }
#define PAGE_FIELDS                                                                                          \
    {FIELD(query, limit), .min = 1, .max = 1000, .preset = "100", .doc = "The most items to return."}, {     \
        FIELD(query, after), .min = 1, .max = 1e15, .doc = "The `next` cursor of the page before."           \
    }

static const struct field no_query[] = {{0}};
static const struct field wait_query[] = {WAIT_FIELD, {0}};
static const struct field owner_query[] = {OWNER_FIELD, {0}};
static const struct field page_query[] = {OWNER_FIELD, PAGE_FIELDS, {0}};
static const struct field submit_query[] = {
    WAIT_FIELD, {FIELD(query, dry_run), .doc = "Only check the request, and fill in its defaults."}, {0}};
static const struct field jobs_query[] = {
    {FIELD(query, status), .choices = job_statuses, .doc = "Only jobs with this status."},
    {FIELD(query, kind), .choices = kind_names, .doc = "Only jobs of this kind."},
    {FIELD(query, batch), .max = 64, .doc = "Only the jobs of this batch."},
    OWNER_FIELD,
    PAGE_FIELDS,
    {0}};
static const struct field batch_query[] = {
    WAIT_FIELD,
    {FIELD(query, offset), .max = 1e15, .preset = "0", .doc = "Leave out this many of its first jobs."},
    {FIELD(query, limit), .max = SWEEP_JOBS_MAX,
     .doc = "The most jobs to return; without it, all. The status and counts are of the whole batch."},
    {0}};
static const struct field output_query[] = {
    {FIELD(query, partial), .doc = "Give the newest values of a job that has not succeeded."},
    {FIELD(query, saved), .doc = "As partial, but a running job is not asked for a new checkpoint."},
    {FIELD(query, index), .max = 200,
     .doc = "Positions along the leading axes, such as 3,0. A negative one counts from the end, and a colon "
            "keeps an axis."},
    {FIELD(query, thin), .min = 4, .max = 1e6,
     .doc = "Keep at most this many evenly spaced positions along each axis, from its first to its last."},
    {FIELD(query, extremes),
     .doc = "Add the header Value-Extremes, with the least and the greatest finite value, if there is any."},
    {FIELD(query, vmin), .min = -1e308, .max = 1e308,
     .doc = "For png: the value at the dark end of the scale."},
    {FIELD(query, vmax), .min = -1e308, .max = 1e308, .doc = "For png: the value at the bright end."},
    {FIELD(query, size), .min = 1, .max = 4000, .preset = "800",
     .doc = "For png of a mesh: the pixels on its longer side."},
    {0}};

const struct route routes[] = {
    {"POST", "/v1/jobs", handle_submit, submit_query, "Submitted", "Queue a job, or a sweep as a batch.",
     BODY_REQUEST},
    {"GET", "/v1/jobs", handle_jobs, jobs_query, "Jobs", "List jobs, newest first."},
    {"GET", "/v1/jobs/{id}", handle_show, wait_query, "Job", "Show a job."},
    {"DELETE", "/v1/jobs/{id}", handle_delete, no_query, NULL, "Stop a job, and remove it with its outputs."},
    {"POST", "/v1/jobs/{id}/cancel", handle_cancel, wait_query, "Job", "Stop a job."},
    {"POST", "/v1/jobs/{id}/checkpoint", handle_checkpoint, no_query, "Job",
     "Ask a running job to save its newest values, and wait up to 5 seconds for that."},
    {"GET", "/v1/jobs/{id}/events", handle_events, no_query, "text/event-stream",
     "Follow a job's status and progress."},
    {"GET", "/v1/jobs/{id}/outputs/{name}.{format}", handle_output, output_query, "*/*",
     "Download an output as json, csv, mtx, npy, png or vtu. Byte ranges work on npy."},
    {"GET", "/v1/batches/{id}.csv", handle_batch_csv, wait_query, "text/csv",
     "A row of swept values and results for each job."},
    {"GET", "/v1/batches/{id}", handle_show, batch_query, "Batch",
     "Show a batch, with its jobs in sweep order."},
    {"DELETE", "/v1/batches/{id}", handle_delete, no_query, NULL, "Stop and remove all the jobs of a batch."},
    {"POST", "/v1/batches/{id}/cancel", handle_cancel, batch_query, "Batch", "Stop all the jobs of a batch."},
    {"POST", "/v1/datasets", handle_upload, no_query, "Dataset", "Upload a file. Its id is its SHA-256.",
     BODY_FILE},
    {"GET", "/v1/datasets", handle_datasets, page_query, "Datasets", "List uploaded files, newest first."},
    {"GET", "/v1/datasets/{id}", handle_dataset, owner_query, "Dataset",
     "Show an uploaded file's size and age."},
    {"DELETE", "/v1/datasets/{id}", handle_dataset_delete, owner_query, NULL, "Remove an uploaded file."},
    {"GET", "/v1/files/{id}", handle_file, no_query, "Object",
     "Whether you have the file with this SHA-256, as a dataset or with a job."},
    {"GET", "/v1/kinds", handle_kinds, no_query, "Kinds",
     "The kinds of job, with their fields, outputs, an example and what to draw."},
    {"GET", "/v1/devices", handle_devices, no_query, "Object", "The devices, with their memory and load."},
    {"GET", "/v1/usage", handle_usage, no_query, "Object",
     "How many jobs and bytes you have stored, and your quotas."},
    {"GET", "/metrics", handle_metrics, no_query, "text/plain", "Counts and gauges for Prometheus."},
    {"GET", "/openapi.json", handle_openapi, no_query, "Object", "This description."},
    {"GET", "/healthz", handle_health, no_query, "Object", "Whether the daemon answers.", .is_open = true},
    {"GET", "/readyz", handle_readiness, no_query, "Object", "Whether every device has a worker.",
     .is_open = true},
    {"GET", "/", handle_dashboard, no_query, "text/html", "The dashboard.", .is_open = true},
    {"GET", "/web/{name}.{extension}", handle_dashboard_file, no_query, "*/*", "A file of the dashboard.",
     .is_open = true},
    {0}};

/* A {name} stands for one or more characters, up to a slash or a dot. */
static bool path_matches(const char *pattern, const char *path, char (*captures)[CAPTURE_TEXT_MAX]) {
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++) return false;
            continue;
        }
        pattern = strchr(pattern, '}') + 1;
        size_t length = strcspn(path, "/.");
        if (length == 0 || length >= CAPTURE_TEXT_MAX) return false;
        *(char *)mempcpy(*captures++, path, length) = 0;
        path += length;
    }
    return !*path;
}

static enum status parameter_add(struct exchange *x, const char *name, const char *value) {
    const struct field *tables[] = {x->route->query, NULL}, *field;
    TRY(fields_find(tables, "query parameter", name, &field, &x->err));
    if (json_object_get(x->query_json, name)) return fail_field(&x->err, name, "is given twice");
    /* A form's empty box, as in ?status=&limit=, asks for nothing; a bare ?partial is a yes. */
    if (value ? !*value : field->type != FIELD_BOOLEAN) return OK;
    json_t *json = field_from_text(field, value ? value : "1");
    /* In a body it would count as left out. */
    if (json_is_null(json)) json = json_string("null");
    return json_object_set_new(x->query_json, name, json) ? fail_memory(&x->err) : OK;
}

static enum MHD_Result on_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value) {
    (void)kind;
    return !*name || parameter_add(context, name, value) == OK ? MHD_YES : MHD_NO;
}

static enum status query_read(struct exchange *x) {
    x->query = (struct query){.limit = -1, .after = INT64_MAX, .status = -1, .kind = -1};
    x->query_json = json_object();
    MHD_get_connection_values(x->connection, MHD_GET_ARGUMENT_KIND, on_parameter, x);
    TRY(x->err.status);
    return fields_read(x->route->query, x->query_json, &x->query, x->query_json, &x->err);
}

enum status route_find(struct exchange *x, const char *method, const char *path) {
    if (strcmp(method, "HEAD") == 0) method = "GET"; /* the library leaves the body out */
    for (const struct route *route = routes; route->path; route++) {
        if (!path_matches(route->path, path, x->captures)) continue;
        if (strcmp(route->method, method) == 0) {
            x->route = route;
            return query_read(x);
        }
        size_t used = strlen(x->allowed);
        if (!strstr(x->allowed, route->method))
            snprintf(x->allowed + used, sizeof x->allowed - used, "%s%s", used ? ", " : "", route->method);
    }
    if (x->allowed[0]) return fail(&x->err, ERR_METHOD, "%.100s takes %s", path, x->allowed);
    return fail(&x->err, ERR_NOT_FOUND, "there is no route %.100s; %s", path,
                strstr(path, "/outputs/") ? "an output's name ends in a format, as in x.npy"
                                          : "/openapi.json lists the routes");
}
