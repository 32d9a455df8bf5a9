/* Frames between the daemon and a worker, on any stream socket. docs/architecture.md lists their bodies.
 * Paths in them are relative to the data directory, and no descriptor is passed. */
#pragma once

#include <stdint.h>

#include "src/base/error.h"
#include "src/base/names.h"

enum {
    PROTOCOL_VERSION = 2,
    /* Files up to this size live in the database and travel inside frames; larger ones go by path. */
    INLINE_FILE_MAX = 1 << 20,
};

/* Where uploads and attempts write, each under an id of its own. Only the daemon moves files out of it. */
#define SCRATCH_DIRECTORY "scratch"

enum frame_type {
    FRAME_HELLO,
    FRAME_RUN,
    FRAME_CANCEL,
    FRAME_MEMORY,
    FRAME_PROGRESS,
    FRAME_CHECKPOINT,
    FRAME_DEFERRED,
    FRAME_END
};

/* Owns its body and its payload. */
struct frame {
    enum frame_type type;
    struct id job, attempt;
    json_t *body;
    char *payload;
    int64_t payload_bytes;
};

/* One thread at a time may send, and one receive. A closed link is ERR_UNAVAILABLE, and one whose SO_RCVTIMEO
 * has run out ERR_TIMEOUT. */
MUST_USE enum status frame_send(int link, const struct frame *frame, struct error *err);
MUST_USE enum status frame_receive(int link, struct frame *frame, struct error *err);
void frame_release(struct frame *frame);

/* Grows the payload by `bytes`, and notes their "offset" and "bytes" in `file`. NULL if out of memory. */
char *frame_attach(struct frame *frame, json_t *file, int64_t bytes);
/* The bytes that frame_attach noted in `file`, or NULL if it names none within the payload. */
const char *frame_attachment(const struct frame *frame, const json_t *file);
