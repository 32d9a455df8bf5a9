#include "api/exchange.h"

#include "db/datasets.h"
#include "src/base/json.h"

static json_t *dataset_view(const json_t *row, const void *unused) {
    (void)unused;
    return json_pack("{sO sO sO so}", "id", json_object_get(row, "id"), "owner",
                     json_object_get(row, "owner"), "bytes", json_object_get(row, "bytes"), "created_at",
                     time_view(row, "created_at"));
}

enum status handle_upload(struct exchange *x) {
    struct new_file file;
    TRY(spool_finish(x->body, true, &file, &x->err));
    if (file.bytes == 0)
        return fail(&x->err, ERR_UNREADABLE,
                    "the body is empty; send the file with curl --data-binary @FILE");
    bool existed;
    TRY(datasets_add(x->server->db, &x->server->settings->quotas, x->owner, &file, &existed, &x->err));
    TRY(reply_json(x, MHD_HTTP_CREATED,
                   json_pack("{ss sI}", "id", file.sha256, "bytes", (json_int_t)file.bytes)));
    reply_header(x, MHD_HTTP_HEADER_LOCATION, "/v1/datasets/%s", file.sha256);
    if (existed) reply_header(x, "Dataset-Existed", "true");
    return OK;
}

enum status handle_dataset(struct exchange *x) {
    json_auto_t *row = NULL;
    TRY(datasets_get(x->server->db, x->scope, x->captures[0], &row, &x->err));
    return reply_json(x, MHD_HTTP_OK, dataset_view(row, NULL));
}

enum status handle_file(struct exchange *x) {
    json_auto_t *row = NULL;
    TRY(datasets_get_any(x->server->db, x->owner, x->captures[0], &row, &x->err));
    return reply_json(x, MHD_HTTP_OK, json_incref(row));
}

enum status handle_datasets(struct exchange *x) {
    json_auto_t *rows = NULL;
    TRY(datasets_list(x->server->db, x->scope, x->query.after, x->query.limit + 1, &rows, &x->err));
    return reply_page(x, "datasets", rows, dataset_view, NULL);
}

enum status handle_dataset_delete(struct exchange *x) {
    TRY(datasets_delete(x->server->db, x->scope, x->captures[0], &x->err));
    return reply_no_content(x);
}
