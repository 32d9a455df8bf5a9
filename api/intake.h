/* What one submission holds while it is being read: scratch memory, and the files that came with it. */
#pragma once

#include "api/exchange.h"
#include "api/long_lists.h"

struct intake {
    struct exchange *x;
    struct pool pool;
    struct arena arena;
    bool has_turn; /* a JSON tree takes many times its text, so large bodies take turns */

    int64_t tree_bytes;

    struct id mark;
    int list_count;
    struct long_list *lists; /* that were left out of the JSON */

    int file_count;
    struct spool **spools;
    struct new_file *files;
    json_t *stored_lists; /* each list's address → the list and its reference; each long one's hash → true */
};

void intake_open(struct exchange *x, struct intake *intake);
void intake_close(struct intake *intake);

/* Takes over a finished spool, and gives the array field that refers to it. */
MUST_USE enum status intake_attach(struct intake *intake, struct spool **spool, const struct new_file *file,
                                   json_t **reference);

/* For a request that has just been parsed. Its long lists become files if they are array fields, and JSON
 * otherwise. */
MUST_USE enum status intake_long_lists(struct intake *intake, json_t *request);

/* Turns each list of more than `longest` numbers in the request's array fields into a .npy file that lives as
 * long as the job, so that the job stays cheap to show. Requests that share a list share the file. Fills in a
 * new_job's `inputs`. */
MUST_USE enum status intake_arrays(struct intake *intake, json_t *request, int64_t longest, json_t *inputs);

/* JSON that a client sent, within a bound on the memory that its tree takes. Long lists are only marked in
 * it. */
#define JSON_BODY_MAX (INT64_C(256) << 20)
MUST_USE enum status json_body_text(struct intake *intake, const struct new_file *body, struct span *text);
MUST_USE enum status json_body_parse(struct intake *intake, const struct new_file *body, json_t **json);
/* The list that a value marks, or NULL. */
const struct long_list *json_long_list(const struct intake *intake, const json_t *json);
MUST_USE enum status json_long_lists_restore(struct intake *intake, json_t *json);
void json_turn_end(struct intake *intake);
