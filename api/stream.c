/* Replies that are made in the exchange's buffer: at once, or a piece at a time as the client reads them. */
#include "api/exchange.h"

#include <stdlib.h>

enum { BLOCK_BYTES = 64 << 10 };

static enum status piece_make(struct exchange *x) {
    struct stream *stream = &x->stream;
    enum status status = stream->write(x, stream->state, &stream->is_done);
    memory_release(x);
    return status == OK ? buffer_check(&x->out, &x->err) : status;
}

static enum status buffer_refill(struct exchange *x) {
    while (x->stream.sent == x->out.size && !x->stream.is_done) {
        buffer_close(&x->out);
        x->stream.sent = 0;
        TRY(piece_make(x));
    }
    return OK;
}

static ssize_t stream_read(void *context, uint64_t position, char *bytes, size_t room) {
    (void)position;
    struct exchange *x = context;
    struct stream *stream = &x->stream;
    if (buffer_refill(x) != OK) return exchange_break(x);
    if (stream->sent == x->out.size) return MHD_CONTENT_READER_END_OF_STREAM;
    int64_t size = access_renew(x) == OK ? buffer_read(&x->out, stream->sent, bytes, room) : -1;
    if (size <= 0) return exchange_break(x);
    stream->sent += size;
    return size;
}

enum status reply_buffer(struct exchange *x, unsigned http_status, const char *type) {
    TRY(buffer_check(&x->out, &x->err));
    x->stream.is_done = true;
    return reply_with(
        x, http_status, type,
        x->out.filed
            ? MHD_create_response_from_callback((uint64_t)x->out.size, BLOCK_BYTES, stream_read, x, NULL)
            : MHD_create_response_from_buffer((size_t)x->out.size, x->out.memory, MHD_RESPMEM_PERSISTENT));
}

enum status reply_stream(struct exchange *x, unsigned http_status, const char *type, struct stream stream) {
    x->stream = stream;
    TRY(piece_make(x));
    if (x->stream.is_done) return reply_buffer(x, http_status, type);
    return reply_with(x, http_status, type,
                      MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, stream_read, x, NULL));
}

void reply_discard(struct exchange *x) {
    if (x->response) MHD_destroy_response(x->response);
    x->response = NULL;
    if (x->stream.release) x->stream.release(x->stream.state);
    x->stream = (struct stream){0};
    buffer_close(&x->out);
}
