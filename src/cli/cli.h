/* gpusolve, the command-line client. It knows no kind or field: the daemon types, checks and describes them.
 *
 * Its statuses: ERR_UNAVAILABLE if the daemon is out of reach, ERR_CANCELLED after Ctrl-C, and anything else
 * for what was refused. It exits if memory runs out. */
#pragma once

#include <curl/curl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/names.h"

struct form;
struct input;
struct download;

struct cli {
    const char *url, *token, *ca_file;
    double retry_s; /* negative unless it was given */
    bool json, quiet;
    json_t *query;   /* options that the daemon reads: each name → its text */
    json_t *targets; /* of -o */
    char **words;    /* after the command, ended by NULL */

    CURL *curl;
    char *base; /* the URL, with a scheme and no slash at its end */
    bool avoids_proxy, was_reached;
    bool work_has_failed, has_named_main;
    json_t *kinds; /* once they have been asked for */
    struct error err;
};

typedef enum status command(struct cli *cli);
command command_run, command_submit, command_list, command_show, command_watch, command_get, command_cancel,
    command_remove, command_upload, command_help, command_complete;

/* Ended by NULL. */
extern const char *const command_names[];
json_t *option_names(void);
void usage_print(FILE *to);

/* How often Ctrl-C has been pressed, since interrupts_catch. */
extern volatile sig_atomic_t interrupts;
/* What SIGTERM or SIGHUP removes before it ends the program, likewise. */
extern const char *volatile unfinished_path;
void interrupts_catch(void);

/* ---- http.c */

struct call {
    const char *method, *path;
    const json_t *query;
    double wait;
    struct form *form; /* at most one of these three */
    struct input *file;
    struct download *download;
    bool outlasts_interrupt; /* it goes on after the first Ctrl-C */
    json_t *reply;           /* a refusal's too */
    bool was_repeated;
};

struct download {
    int file;
    const char *name;
    int64_t bytes;
};

MUST_USE enum status http_open(struct cli *cli);
void http_close(struct cli *cli);
/* Tries again while the daemon is away or busy. A 404 is ERR_NOT_FOUND. */
MUST_USE enum status http_call(struct cli *cli, struct call *call);
void call_release(struct call *call);
/* The daemon's description of a kind; with no name, the list of them all. Borrowed. */
MUST_USE enum status kinds_get(struct cli *cli, const char *name, json_t **kind);

/* ---- input.c */

/* A file to send, which can be read again for another try. */
struct input {
    int file;
    struct stat facts;
    int64_t position;
    bool is_settled;            /* any change from now on will move its times */
    char id[SHA256_LENGTH + 1]; /* if it has been sent before */
};

/* "-" is standard input. */
MUST_USE enum status input_open(const char *path, struct input *input, struct error *err);
void input_close(struct input *input);
/* libcurl's callbacks. */
size_t input_read(char *bytes, size_t size, size_t count, void *input);
int input_seek(void *input, curl_off_t offset, int origin);
/* Sets the id if the file has been sent before. With `always`, it hashes one that has not. */
void input_recall(struct input *input, bool always);
/* Forgets the id unless the daemon has the file. Gives what it says of it, or NULL. */
MUST_USE enum status input_confirm(struct cli *cli, struct input *input, json_t **file);
void input_remember(const struct input *input, const char *id);

/* ---- form.c */

/* From KIND or a JSON file, and FIELD=VALUE words. Call form_close whatever the result. */
MUST_USE enum status form_open(struct cli *cli, struct form **form);
void form_close(struct form **form);
curl_mime *form_mime(struct form *form, CURL *curl);
/* The same for every try. */
const char *form_key(const struct form *form);
/* The bytes of its files that it would send. */
int64_t form_bytes(const struct form *form);
/* Asks after the files that it leaves out, and takes in those that the daemon no longer has. */
MUST_USE enum status form_confirm(struct cli *cli, struct form *form);
void form_remember(const struct form *form, const json_t *work);

/* ---- view.c. "Work" is a job or a batch, as the daemon shows it. */

bool work_is_batch(const json_t *work);
bool work_status_is(const json_t *work, const char *status);
/* The caller frees it. */
char *work_path(const json_t *work, const char *rest);

/* ---- save.c */

/* Refuses a target that cannot be written, before any work is done. */
MUST_USE enum status targets_check(struct cli *cli);
bool targets_take_stdout(const struct cli *cli);
MUST_USE enum status targets_save(struct cli *cli, const json_t *work);

/* ---- terminal.c */

char *text_of(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
#define TEXT(name, ...) SCOPED(memory_free) char *name = text_of(__VA_ARGS__)
/* Control characters become '?', so that nobody's job name can drive a terminal. */
void text_print(FILE *to, const char *text);
/* Of the terminal; INT_MAX if `file` is none. */
int terminal_width(int file);
void note_print(const char *format, ...) PRINTF_LIKE(1);

bool bar_is_shown(const struct cli *cli);
void bar_draw(const struct cli *cli, const char *label, double fraction, const char *remark);
void bar_clear(void);

/* ---- print.c */

/* Brief numbers have six digits. The caller frees it. */
char *value_text(const json_t *value, bool is_brief);
void json_print(FILE *to, const json_t *json);
void work_print(const struct cli *cli, FILE *to, const json_t *work);
void jobs_print(const json_t *jobs);
/* Its id, or with --json all of it. */
void made_print(const struct cli *cli, const json_t *made);
