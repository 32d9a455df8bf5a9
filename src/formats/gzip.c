#include "src/formats/contents.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>
#define ZLIB_CONST
#include <zlib.h>

#include "src/base/parallel.h"

enum { STEP_BYTES = 8 << 20, GZIP_WINDOW = 16 + MAX_WBITS };

static void inflater_close(z_stream *inflater) {
    inflateEnd(inflater);
}

/* The trailer holds the last member's size modulo 2^32: exact for most files, and only a start for others. */
static int64_t size_guess(struct span file, const struct pool *pool) {
    uint32_t stated = 0;
    if (span_size(file) >= (int64_t)sizeof stated) memcpy(&stated, file.end - sizeof stated, sizeof stated);
    int64_t most = MIN(DEFLATE_RATIO_MAX * span_size(file), MAX(0, pool->limit - pool->used - 1));
    return MIN(MAX(le32toh(stated), span_size(file)), most) + 1;
}

enum status unpacked_check(const struct run *run, double bytes) {
    if (bytes <= (double)run->unpacked_max) return OK;
    return fail(run->err, ERR_TOO_LARGE,
                "a compressed file holds more than the limit of %lld bytes; send it uncompressed",
                (long long)run->unpacked_max);
}

enum status gzip_undo(struct run *run, struct arena *arena, struct span *file) {
    if (!SPAN_STARTS(*file, "\x1f\x8b")) return OK;
    SCOPED(inflater_close) z_stream inflater = {0};
    if (inflateInit2(&inflater, GZIP_WINDOW) != Z_OK) return fail_memory(run->err);
    int64_t room = MIN(size_guess(*file, arena->pool), run->unpacked_max + 1), size = 0;
    char *plain;
    TRY(ALLOC(arena, plain, room));
    struct span left = *file;
    for (;;) {
        TRY(run_poll(run));
        if (size == room) {
            char *full = plain;
            TRY(unpacked_check(run, (double)size));
            TRY(ALLOC(arena, plain, room = MIN(2 * room, run->unpacked_max + 1)));
            parallel_copy(plain, full, size);
            arena_free(arena, full);
        }
        inflater.next_in = (const Bytef *)left.at;
        inflater.avail_in = (uInt)MIN(span_size(left), STEP_BYTES);
        inflater.next_out = (Bytef *)plain + size;
        inflater.avail_out = (uInt)MIN(room - size, STEP_BYTES);
        int result = inflate(&inflater, Z_NO_FLUSH);
        left.at = (const char *)inflater.next_in;
        size = (char *)inflater.next_out - plain;
        if (result == Z_BUF_ERROR)
            return fail(run->err, ERR_INVALID,
                        "the gzipped file is truncated: it ends at byte %lld, inside its data",
                        (long long)span_size(*file));
        if (result == Z_STREAM_END && !SPAN_STARTS(left, "\x1f\x8b")) break;
        if (result == Z_STREAM_END)
            result = inflateReset(&inflater); /* pigz, bgzip and cat write several members */
        if (result != Z_OK)
            return fail(run->err, ERR_INVALID, "the gzipped file is damaged near byte %td: %s",
                        left.at - file->at, inflater.msg ? inflater.msg : zError(result));
    }
    *file = (struct span){plain, plain + size};
    return OK;
}
