/* Datasets, which outlive the jobs that use them. */
#include "src/cli/cli.h"

static enum status dataset_make(struct cli *cli, struct input *input, json_t **dataset) {
    SCOPED(call_release) struct call call = {"POST", "/v1/datasets", .file = input};
    TRY(http_call(cli, &call));
    bar_clear();
    json_decref(*dataset);
    *dataset = json_incref(call.reply);
    return OK;
}

enum status command_upload(struct cli *cli) {
    if (!*cli->words) return fail(&cli->err, ERR_INVALID, "name a file to upload");
    for (char **path = cli->words; *path; path++) {
        SCOPED(input_close) struct input input;
        json_auto_t *dataset = NULL;
        TRY(input_open(*path, &input, &cli->err));
        input_recall(&input, false);
        TRY(input_confirm(cli, &input, &dataset));
        if (!json_is_true(json_object_get(dataset, "is_dataset"))) TRY(dataset_make(cli, &input, &dataset));
        input_remember(&input, json_member_text(dataset, "id"));
        made_print(cli, dataset);
    }
    return OK;
}
