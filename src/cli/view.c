/* What the daemon shows of a job or a batch. */
#include "src/cli/cli.h"

bool work_is_batch(const json_t *work) {
    return json_object_get(work, "jobs");
}

char *work_path(const json_t *work, const char *rest) {
    return text_of("/v1/%s/%s%s", work_is_batch(work) ? "batches" : "jobs", json_member_text(work, "id"),
                   rest);
}

bool work_status_is(const json_t *work, const char *status) {
    return names_find((const char *[]){status, NULL}, json_member_text(work, "status")) == 0;
}
