/* Frames between the daemon and a worker, on any stream socket. docs/architecture.md lists their bodies.
 * Paths in them are relative to the data directory, or a cluster's, and no descriptor is passed. */
#pragma once

#include <stdint.h>

#include "src/base/link.h"
#include "src/base/names.h"

enum {
    PROTOCOL_VERSION = 4,
    SLOTS_MAX = 64,
    SPARE_SLOTS = 2, /* that a worker has beyond the setting, so that a user's first job need not wait */
    GREETING_SECONDS = 120, /* that a worker has to open its device */
    /* Files up to this size live in the database and travel inside frames; larger ones go by path. */
    INLINE_FILE_MAX = 1 << 20,
};

/* Where uploads and attempts write, each under an id of its own. Only the daemon moves files out of it. */
#define SCRATCH_DIRECTORY "scratch"

/* In a cluster's directory: for each allocation, a JSON file with the daemon's "address", a "key", the number
 * of "workers" and "hang_s". The agent takes this argument, and the file's name. */
#define TICKETS_DIRECTORY "allocations"
#define AGENT_ARGUMENT "--join"

enum frame_type {
    FRAME_HELLO,
    FRAME_RUN,
    FRAME_CANCEL,
    FRAME_MEMORY,
    FRAME_PROGRESS,
    FRAME_CHECKPOINT,
    FRAME_DEFERRED,
    FRAME_END,
    FRAME_HUNG,
    FRAME_EXIT
};

/* A job takes its device's own memory, and the RAM of the machine that the device is in. */
enum memory_kind { MEMORY_DEVICE, MEMORY_HOST, MEMORIES };

/* Bytes of each. In a frame they are a list. */
struct sizes {
    int64_t of[MEMORIES];
};
json_t *sizes_to_json(struct sizes sizes);
struct sizes sizes_from_json(const json_t *list);

/* Owns its body and its payload. */
struct frame {
    enum frame_type type;
    struct id job, attempt;
    json_t *body;
    char *payload;
    int64_t payload_bytes;
};

/* A closed link is ERR_UNAVAILABLE, and one that has been silent for too long ERR_TIMEOUT. */
MUST_USE enum status frame_send(const struct link *link, const struct frame *frame, struct error *err);
MUST_USE enum status frame_receive(const struct link *link, struct frame *frame, struct error *err);
void frame_release(struct frame *frame);

/* Grows the payload by `bytes`, and notes their "offset" and "bytes" in `file`. NULL if out of memory. */
char *frame_attach(struct frame *frame, json_t *file, int64_t bytes);
/* The bytes that frame_attach noted in `file`, or NULL if it names none within the payload. */
const char *frame_attachment(const struct frame *frame, const json_t *file);
