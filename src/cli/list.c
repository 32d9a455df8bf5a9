#include "src/cli/cli.h"

#include <stdlib.h>

enum { PAGE_MAX = 1000, LISTED_BY_DEFAULT = 20 };

enum status command_list(struct cli *cli) {
    if (*cli->words) return fail(&cli->err, ERR_INVALID, "list takes only options, such as --status running");
    const char *limit = json_member_text(cli->query, "limit");
    char *end = NULL;
    long long wanted = limit ? strtoll(limit, &end, 10) : LISTED_BY_DEFAULT;
    if (wanted < 1 || (end && *end))
        return fail_field(&cli->err, "--limit", "must be a whole number from 1, not \"%s\"", limit);
    json_auto_t *jobs = json_array();
    for (bool has_more = true; has_more && wanted > 0; wanted -= PAGE_MAX) {
        json_object_set_new(cli->query, "limit", json_sprintf("%lld", wanted < PAGE_MAX ? wanted : PAGE_MAX));
        SCOPED(call_release) struct call call = {"GET", "/v1/jobs", cli->query};
        TRY(http_call(cli, &call));
        json_array_extend(jobs, json_object_get(call.reply, "jobs"));
        has_more = json_member_text(call.reply, "next");
        json_object_set(cli->query, "after", json_object_get(call.reply, "next"));
    }
    if (cli->json)
        json_print(stdout, jobs);
    else
        jobs_print(jobs);
    return OK;
}
