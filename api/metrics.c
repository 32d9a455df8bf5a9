/* /metrics, in Prometheus's text format. Every label is the daemon's own text, and none names a user. */
#include "api/exchange.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "src/base/json.h"
#include "src/base/lock.h"

static void family(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP gpusolve_%s %s\n# TYPE gpusolve_%s %s\n", name, help, name, type);
}

static void single(FILE *out, const char *name, const char *type, const char *help, int64_t value) {
    family(out, name, type, help);
    fprintf(out, "gpusolve_%s %lld\n", name, (long long)value);
}

static void devices_print(FILE *out, const json_t *devices) {
    static const struct {
        const char *member, *name, *type, *help;
    } series[] = {{"ready", "device_ready", "gauge", "Whether the device has a worker."},
                  {"running", "device_running_jobs", "gauge", "Jobs that run now."},
                  {"slots", "device_slots", "gauge", "Jobs that can run at once."},
                  {"memory_bytes", "device_memory_bytes", "gauge", "Memory that jobs and the cache may use."},
                  {"free_bytes", "device_free_bytes", "gauge",
                   "Of that, what jobs had not reserved at the worker's last report."},
                  {"cached_bytes", "device_cached_bytes", "gauge", "Of that, what the cache holds."},
                  {"worker_deaths", "worker_deaths_total", "counter", "Workers that died or hung."}};
    for (int k = 0; k < COUNT_OF(series); k++) {
        family(out, series[k].name, series[k].type, series[k].help);
        for (size_t d = 0; d < json_array_size(devices); d++) {
            const json_t *device = json_array_get(devices, d),
                         *value = json_object_get(device, series[k].member);
            fprintf(out, "gpusolve_%s{device=\"%s\"} %lld\n", series[k].name,
                    json_member_text(device, "name"),
                    (long long)(json_is_true(value) + json_integer_value(value)));
        }
    }
}

static void runs_print(FILE *out, const struct run_counts counts[KIND_COUNT]) {
    family(out, "runs_total", "counter", "Jobs that ran to an end, by how they ended.");
    for (int kind = 0; kind < KIND_COUNT; kind++)
        for (int end = 0; end < RUN_ENDS; end++)
            fprintf(out, "gpusolve_runs_total{kind=\"%s\",status=\"%s\"} %lld\n", kind_names[kind],
                    run_end_names[end], (long long)counts[kind].ends[end]);
    family(out, "run_seconds", "histogram", "How long those ran.");
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        long long total = 0;
        for (int bucket = 0; bucket < RUN_BUCKETS; bucket++) {
            char limit[32] = "+Inf";
            if (bucket + 1 < RUN_BUCKETS) snprintf(limit, sizeof limit, "%g", run_bucket_seconds(bucket));
            fprintf(out, "gpusolve_run_seconds_bucket{kind=\"%s\",le=\"%s\"} %lld\n", kind_names[kind], limit,
                    total += counts[kind].buckets[bucket]);
        }
        fprintf(out,
                "gpusolve_run_seconds_sum{kind=\"%s\"} %.6f\ngpusolve_run_seconds_count{kind=\"%s\"} %lld\n",
                kind_names[kind], counts[kind].seconds, kind_names[kind], total);
    }
}

static void http_print(FILE *out, struct server *server) {
    family(out, "http_replies_total", "counter", "Replies, by status code.");
    for (int code = 0; code < COUNT_OF(server->replies); code++)
        if (server->replies[code])
            fprintf(out, "gpusolve_http_replies_total{code=\"%d\"} %lld\n", code,
                    (long long)server->replies[code]);
    LOCKED(&server->connections.mutex);
    single(out, "http_connections", "gauge", "Open connections.", server->connections.open);
    single(out, "http_connections_ended_total", "counter",
           "Idle or slow connections that were ended to make room.", server->connections.ended);
}

enum status handle_metrics(struct exchange *x) {
    json_auto_t *usage = NULL;
    json_auto_t *devices = scheduler_devices(x->server->scheduler);
    struct run_counts counts[KIND_COUNT];
    struct statvfs disk;
    TRY(usage_get(x->server->db, NULL, &usage, &x->err));
    scheduler_counts(x->server->scheduler, counts);
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out) return fail_memory(&x->err);
    single(out, "stored_jobs", "gauge", "Jobs in the database.", json_member_integer(usage, "jobs"));
    single(out, "unfinished_jobs", "gauge", "Jobs that are queued or running.",
           json_member_integer(usage, "unfinished_jobs"));
    single(out, "stored_bytes", "gauge", "Bytes of datasets, inputs and outputs.",
           json_member_integer(usage, "stored_bytes"));
    if (statvfs(".", &disk) == 0)
        single(out, "disk_free_bytes", "gauge", "Room on the disk of the data directory.",
               (int64_t)(disk.f_bavail * disk.f_frsize));
    devices_print(out, devices);
    runs_print(out, counts);
    http_print(out, x->server);
    struct MHD_Response *response =
        fclose(out) == 0 ? MHD_create_response_from_buffer(length, text, MHD_RESPMEM_MUST_COPY) : NULL;
    free(text);
    return reply_with(x, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", response);
}
