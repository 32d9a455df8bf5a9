#include "api/exchange.h"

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
