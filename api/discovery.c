/* What the daemon says of itself. */
#include "api/exchange.h"

#include "api/schema.h"
#include "src/base/json.h"

enum status handle_health(struct exchange *x) {
    return reply_json(x, MHD_HTTP_OK, json_pack("{ss}", "status", "ok"));
}

enum status handle_readiness(struct exchange *x) {
    json_auto_t *devices = scheduler_devices(x->server->scheduler);
    for (size_t k = 0; k < json_array_size(devices); k++) {
        const json_t *device = json_array_get(devices, k);
        if (!json_is_true(json_object_get(device, "ready")))
            return fail(&x->err, ERR_UNAVAILABLE,
                        "%s has no worker; jobs are still accepted, and wait for it",
                        json_member_text(device, "name"));
    }
    return reply_json(x, MHD_HTTP_OK, json_pack("{ss}", "status", "ready"));
}

enum status handle_kinds(struct exchange *x) {
    json_t *list = json_array();
    for (int k = 0; k < KIND_COUNT; k++) {
        json_t *outputs = json_array();
        for (const char *const *name = kinds[k]->outputs; *name; name++)
            json_array_append_new(outputs, json_string(*name));
        json_array_append_new(list, json_pack("{ss ss so so so so so}", "name", kinds[k]->name, "description",
                                              kinds[k]->doc, "fields", kind_properties(kinds[k]), "required",
                                              kind_required(kinds[k]), "outputs", outputs, "example",
                                              json_loads(kinds[k]->example, 0, NULL), "views",
                                              json_loads(kinds[k]->views, 0, NULL)));
    }
    return reply_json(x, MHD_HTTP_OK, json_pack("{so}", "kinds", list));
}

enum status handle_devices(struct exchange *x) {
    return reply_json(x, MHD_HTTP_OK, json_pack("{so}", "devices", scheduler_devices(x->server->scheduler)));
}

enum status handle_usage(struct exchange *x) {
    json_auto_t *usage = NULL;
    json_auto_t *users = NULL;
    const struct settings *settings = x->server->settings;
    TRY(usage_get(x->server->db, x->owner, &usage, &x->err));
    if (x->identity.is_admin) TRY(usage_list(x->server->db, &users, &x->err));
    json_object_update_new(
        usage,
        json_pack("{ss sb s{sI so} sO*}", "owner", x->owner, "admin", x->identity.is_admin, "quotas",
                  "unfinished_jobs", (json_int_t)settings->user_jobs_max, "stored_bytes",
                  settings->user_storage_mib ? json_integer(settings->quotas.stored_bytes) : json_null(),
                  "users", users));
    return reply_json(x, MHD_HTTP_OK, json_incref(usage));
}
