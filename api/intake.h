/* What one submission holds while it is being read: scratch memory, and the files that came with it. */
#pragma once

#include "api/exchange.h"
#include "api/long_lists.h"
#include "api/mappings.h"

/* A list of up to this many numbers stays in the request, however many there are. */
enum { SHORT_LIST_MAX = 16 };

struct intake {
    struct exchange *x;
    struct pool pool;
    struct arena arena;
    struct mappings mappings;

    struct id mark;
    int64_t list_count, list_room;
    struct marked_list {
        struct long_list list;
        int file; /* -1 until it has become one */
    } * lists;    /* that were left out of the JSON */
    int64_t numbers_left_in;

    int file_count, file_room;
    struct new_file *files;
    struct file_source {
        struct spool *spool; /* or NULL, and then its bytes are in `contents` */
        int64_t offset;
        bool is_list;
    } * sources;
    struct buffer contents;
    int64_t job_content_bytes; /* what the job that is being made has added to those */
    json_t *places;            /* each file's hash → its place in `files` */
    json_t *stored_lists;      /* each JSON list's address → the list and its reference */
};

void intake_open(struct exchange *x, struct intake *intake);
void intake_close(struct intake *intake);

/* The memory that the submission has taken so far. */
int64_t intake_bytes(const struct intake *intake);
/* Waits until it may take `more`. Call it often: it also fails as exchange_check does, and with ERR_TOO_LARGE
 * past MEMORY_LARGE. */
MUST_USE enum status intake_reserve(struct intake *intake, int64_t more);

/* Takes over a finished spool, and gives the array field that refers to it. */
MUST_USE enum status intake_attach(struct intake *intake, struct spool **spool, const struct new_file *file,
                                   json_t **reference);

/* For a request that has yet to be checked. Its long lists become files if they are array fields, and JSON
 * otherwise. */
MUST_USE enum status intake_long_lists(struct intake *intake, json_t *request);

/* Turns each list of more than `longest` numbers in the request's array fields into a .npy file that lives as
 * long as the job, so that the job stays cheap to show. Requests that share a list share the file. Adds each
 * field that is {"dataset"} or {"job", "output"} to `inputs`, but each dataset only once. */
MUST_USE enum status intake_arrays(struct intake *intake, json_t *request, int64_t longest, json_t *inputs);

/* After the last job: makes `files` ready to be stored. */
MUST_USE enum status intake_finish(struct intake *intake);

/* JSON that a client sent. Long lists are only marked in its tree. */
#define JSON_BODY_MAX (INT64_C(256) << 20)
enum { JSON_BYTES_PER_CHARACTER = 96 }; /* the most that text takes as a tree, as in [{},{}] */
MUST_USE enum status json_body_text(struct intake *intake, const struct new_file *body, struct span *text);
MUST_USE enum status json_body_parse(struct intake *intake, struct span text, json_t **json);
/* The list that a value marks, or NULL. */
struct marked_list *json_long_list(const struct intake *intake, const json_t *json);
/* Parses the marked lists that are members of objects within `json`. */
MUST_USE enum status json_long_lists_restore(struct intake *intake, json_t *json);
/* If a member is marked, makes it a list again, in which long rows stay marked. */
MUST_USE enum status json_long_list_split(struct intake *intake, json_t *object, const char *key);
