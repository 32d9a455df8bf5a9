#include "src/base/protocol.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/file.h"
#include "src/base/json.h"

#define FRAME_BYTES_MAX (INT64_C(1) << 30)

/* On the wire, little-endian, followed by the JSON body and the payload. */
struct frame_header {
    uint32_t version, type, body_bytes, payload_bytes;
    char job[ID_LENGTH], attempt[ID_LENGTH];
};

json_t *sizes_to_json(struct sizes sizes) {
    return json_pack("[I I]", (json_int_t)sizes.of[MEMORY_DEVICE], (json_int_t)sizes.of[MEMORY_HOST]);
}

struct sizes sizes_from_json(const json_t *list) {
    struct sizes sizes;
    for (enum memory_kind memory = 0; memory < MEMORIES; memory++)
        sizes.of[memory] = json_integer_value(json_array_get(list, memory));
    return sizes;
}

enum status frame_send(const struct link *link, const struct frame *frame, struct error *err) {
    SCOPED(memory_free) char *body = frame->body ? json_dumps(frame->body, JSON_COMPACT) : strdup("{}");
    if (!body) return fail_memory(err);
    size_t body_bytes = strlen(body), payload_bytes = (size_t)frame->payload_bytes;
    if (body_bytes + payload_bytes > FRAME_BYTES_MAX) return fail(err, ERR_TOO_LARGE, "a frame is too large");
    struct frame_header header = {.version = htole32(PROTOCOL_VERSION),
                                  .type = htole32(frame->type),
                                  .body_bytes = htole32((uint32_t)body_bytes),
                                  .payload_bytes = htole32((uint32_t)payload_bytes)};
    memcpy(header.job, frame->job.text, ID_LENGTH);
    memcpy(header.attempt, frame->attempt.text, ID_LENGTH);

    /* One write, so that the peer wakes once. */
    size_t bytes = sizeof header + body_bytes + payload_bytes;
    SCOPED(memory_free) char *wire = malloc(bytes);
    if (!wire) return fail_memory(err);
    char *payload = mempcpy(mempcpy(wire, &header, sizeof header), body, body_bytes);
    if (payload_bytes) memcpy(payload, frame->payload, payload_bytes);
    return link_write(link, wire, bytes) ? OK : fail(err, ERR_UNAVAILABLE, "the link is closed");
}

static enum status link_failure(struct error *err) {
    return errno == EAGAIN ? fail(err, ERR_TIMEOUT, "the link has gone silent")
                           : fail(err, ERR_UNAVAILABLE, "the link is closed");
}

enum status frame_receive(const struct link *link, struct frame *frame, struct error *err) {
    *frame = (struct frame){0};
    struct frame_header header;
    if (!link_read(link, &header, sizeof header)) return link_failure(err);
    if (le32toh(header.version) != PROTOCOL_VERSION)
        return fail(err, ERR_INTERNAL,
                    "the peer speaks protocol %u, not %d: install both programs from one build",
                    le32toh(header.version), PROTOCOL_VERSION);
    size_t body_bytes = le32toh(header.body_bytes), payload_bytes = le32toh(header.payload_bytes);
    if (body_bytes + payload_bytes > FRAME_BYTES_MAX || le32toh(header.type) > FRAME_EXIT)
        return fail(err, ERR_INTERNAL, "a frame has a malformed header");
    frame->type = le32toh(header.type);
    memcpy(frame->job.text, header.job, ID_LENGTH);
    memcpy(frame->attempt.text, header.attempt, ID_LENGTH);

    SCOPED(memory_free) char *body = malloc(body_bytes + 1);
    frame->payload = malloc(payload_bytes + 1);
    frame->payload_bytes = (int64_t)payload_bytes;
    if (!body || !frame->payload) return fail_memory(err);
    if (!link_read(link, body, body_bytes) || !link_read(link, frame->payload, payload_bytes))
        return link_failure(err);
    frame->body = json_loadb(body, body_bytes, 0, NULL);
    return json_is_object(frame->body) ? OK : fail(err, ERR_INTERNAL, "a frame has a malformed body");
}

void frame_release(struct frame *frame) {
    json_decref(frame->body);
    free(frame->payload);
    *frame = (struct frame){0};
}

char *frame_attach(struct frame *frame, json_t *file, int64_t bytes) {
    int64_t offset = frame->payload_bytes;
    char *payload = realloc(frame->payload, (size_t)(offset + bytes) + 1);
    if (!payload) return NULL;
    frame->payload = payload;
    frame->payload_bytes += bytes;
    if (json_object_update_new(
            file, json_pack("{sI sI}", "offset", (json_int_t)offset, "bytes", (json_int_t)bytes)))
        return NULL;
    return payload + offset;
}

const char *frame_attachment(const struct frame *frame, const json_t *file) {
    int64_t offset = json_member_integer(file, "offset"), bytes = json_member_integer(file, "bytes");
    bool inside = offset >= 0 && bytes >= 0 && bytes <= frame->payload_bytes - offset;
    return json_object_get(file, "offset") && inside ? frame->payload + offset : NULL;
}
