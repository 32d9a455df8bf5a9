/* Checked jobs, kept as text until they are stored, so that their number costs no memory. */
#pragma once

#include "api/buffer.h"
#include "db/submit.h"
#include "src/kinds/kind.h"

struct staging {
    struct mappings *mappings; /* set by the caller; its arena's pool gets the errors */
    struct buffer records;
    const char *mapped;
};

struct staged_job {
    struct id id;
    const struct request *request;
    const json_t *json, *swept, *inputs; /* `swept` may be NULL */
    int64_t content_bytes;               /* of the mapped files that storing it will read */
};

/* Gives the length of its request as text. */
MUST_USE enum status staging_add(struct staging *staging, const struct staged_job *job,
                                 int64_t *request_bytes);
/* After the last: lets the submission read the jobs, until the staging is closed. */
MUST_USE enum status staging_finish(struct staging *staging, struct submission *submission);
void staging_close(struct staging *staging);
