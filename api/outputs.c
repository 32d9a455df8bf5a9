/* Sends an output. It is stored as .npy, which goes out as it is; slices and text are made as they are sent.
 */
#include "api/exchange.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "api/jobs.h"
#include "api/slice.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/number.h"
#include "src/formats/field_view.h"
#include "src/formats/npy.h"
#include "src/formats/picture.h"
#include "src/formats/print.h"

enum { BLOCK_BYTES = 128 << 10, RESIDENT_BYTES_MAX = 4 << 20 };
enum { FORMAT_NPY = PRINT_MTX + 1, FORMAT_PNG, FORMAT_VTU };
enum { EXTREMES_TEXT_MAX = 2 * NUMBER_TEXT_MAX + 2 };

static const char *const output_formats[] = {"json", "csv", "mtx", "npy", "png", "vtu", NULL};
static const char *const output_media_types[] = {"application/json", "text/csv",
                                                 "text/plain",       "application/octet-stream",
                                                 "image/png",        "application/octet-stream"};

/* Outlives the handler: the library frees it once the last byte is out. */
struct download {
    json_t *rows; /* of the outputs that it has open */
    struct pool pool;
    struct arena arena;
    struct span files[3]; /* those that are mapped */
    struct vtu vtu;       /* is sent, if it has bytes */
    uint64_t dropped_at;
    struct printer printer; /* its array is the slice to send, in any format */
    char header[NPY_HEADER_MAX];
    int64_t header_bytes, first, end; /* the part of the .npy file to send */
};

static void download_free(void *context) {
    struct download *download = context;
    if (!download) return;
    arena_release(&download->arena);
    json_decref(download->rows);
    free(download);
}

static void download_close(struct download **download) {
    download_free(*download);
}

static ssize_t download_read(void *context, uint64_t position, char *bytes, size_t room) {
    struct download *download = context;
    /* Pages that were read count as the daemon's memory until it lets go of them. */
    if (position - download->dropped_at > RESIDENT_BYTES_MAX) {
        for (const struct span *file = download->files; file < download->files + COUNT_OF(download->files);
             file++)
            if (file->at) madvise((void *)file->at, (size_t)span_size(*file), MADV_DONTNEED);
        download->dropped_at = position;
    }
    if (download->vtu.bytes) return (ssize_t)vtu_fill(&download->vtu, (int64_t)position, bytes, room);
    if (download->header_bytes == 0) {
        if (download->printer.finished) return MHD_CONTENT_READER_END_OF_STREAM;
        return room < PRINT_ROOM_MIN ? MHD_CONTENT_READER_END_WITH_ERROR
                                     : (ssize_t)printer_fill(&download->printer, bytes, room);
    }
    int64_t at = download->first + (int64_t)position;
    bool in_header = at < download->header_bytes;
    int64_t size =
        MIN((int64_t)room, MIN(download->end, in_header ? download->header_bytes : INT64_MAX) - at);
    memcpy(bytes,
           in_header ? download->header + at
                     : (const char *)download->printer.array.data + at - download->header_bytes,
           (size_t)size);
    return size;
}

static enum status output_find(struct exchange *x, const char *name, json_t **row) {
    TRY(jobs_get_output(x->server->db, x->scope, x->captures[0], name, row, &x->err));
    const char *status = json_member_text(*row, "status"), *names = json_member_text(*row, "names");
    const char *why = json_member_text(json_object_get(*row, "error"), "detail");
    bool succeeded = strcmp(status, "succeeded") == 0;
    if (!succeeded && (!x->query.partial || !names))
        return fail(&x->err, ERR_CONFLICT, "the job has not succeeded: %.400s. %s",
                    why ? why : "it has not ended; wait for it with ?wait=SECONDS",
                    names ? "Add ?partial=1 for its newest values" : "It has no partial outputs");
    if (json_object_get(*row, "bytes")) return OK;
    return fail(&x->err, ERR_NOT_FOUND, "the job has no output \"%s\"; it has %s", name,
                names ? names : "none");
}

static enum status array_open(struct exchange *x, struct download *download, const char *name,
                              struct array *array) {
    json_auto_t *row = NULL;
    TRY(output_find(x, name, &row));
    if (json_array_append(download->rows, row)) return fail_memory(&x->err);
    const char *path = json_member_text(row, "path");
    int64_t bytes = json_member_integer(row, "bytes");
    struct span file = {json_member_text(row, "content")};
    if (path) TRY(arena_map_file(&download->arena, path, &file.at, &bytes));
    file.end = file.at + bytes;
    if (path) download->files[json_array_size(download->rows) - 1] = file;
    if (npy_read_growing(file, array, &x->err) == OK) return OK;
    return fail(&x->err, ERR_INTERNAL, "the stored output is damaged: %s", x->err.detail);
}

static enum status checkpoint_ask(struct exchange *x) {
    struct selection job = selection_of(x);
    bool finished; /* asked first, so that only its owner can make a job save */
    TRY(jobs_are_finished(x->server->db, &job, &finished, &x->err));
    if (!finished) scheduler_refresh(x->server->scheduler, job.id);
    return OK;
}

enum status handle_checkpoint(struct exchange *x) {
    TRY(checkpoint_ask(x));
    return handle_show(x);
}

static enum status download_open(struct exchange *x, struct download *download) {
    download->pool = pool_of_host(SLICE_BYTES_MAX, &x->err);
    download->arena.pool = &download->pool;
    download->rows = json_array();
    if (x->query.partial && !x->query.saved) TRY(checkpoint_ask(x));
    x->query.partial |= x->query.saved;
    return array_open(x, download, x->captures[1], &download->printer.array);
}

/* Whether the output has a value for each node of a mesh that the job also gave out. */
static bool mesh_open(struct exchange *x, struct download *download, struct mesh_field *field) {
    field->values = download->printer.array;
    return field->values.rank == 1 && !x->query.index && !x->query.thin &&
           array_open(x, download, "cells", &field->cells) == OK && field->cells.dtype == DTYPE_INT32 &&
           array_open(x, download, "points", &field->points) == OK &&
           field->points.shape[0] == field->values.shape[0];
}

/* Empty if no value is finite. */
static void extremes_format(const struct array *array, char text[EXTREMES_TEXT_MAX]) {
    struct extremes found = array_extremes(array);
    if (found.least <= found.most)
        text = number_format(found.most, stpcpy(number_format(found.least, text), ", "));
    *text = 0;
}

/* One range of bytes, as in RFC 9110. Anything else, and an If-Range, which we give no validator for, gets
 * the whole. */
static bool range_read(const struct exchange *x, struct download *download) {
    const char *range = exchange_header(x, MHD_HTTP_HEADER_RANGE);
    if (!range || strncmp(range, "bytes=", strlen("bytes=")) != 0 ||
        exchange_header(x, MHD_HTTP_HEADER_IF_RANGE))
        return false;
    const char *end = range + strlen(range), *dash = strchr(range, '-');
    int64_t first, last;
    const char *start = range + strlen("bytes="), *after_first = number_parse_digits(start, end, &first);
    if (!dash || dash != (after_first ? after_first : start)) return false;
    bool has_last = number_parse_digits(dash + 1, end, &last) == end;
    if (has_last ? after_first && last < first : dash + 1 != end || !after_first) return false;
    download->first = after_first ? first : MAX(0, download->end - last);
    if (after_first && has_last) download->end = MIN(download->end, last + 1);
    return true;
}

/* Takes over the download, if it makes a response from it. */
static struct MHD_Response *response_streaming(struct download **download, uint64_t size) {
    struct MHD_Response *response =
        MHD_create_response_from_callback(size, BLOCK_BYTES, download_read, *download, download_free);
    if (response) *download = NULL;
    return response;
}

static struct MHD_Response *response_from_file(const char *path, int64_t first, int64_t end) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    struct MHD_Response *response =
        file < 0 ? NULL
                 : MHD_create_response_from_fd_at_offset64((uint64_t)(end - first), file, (uint64_t)first);
    if (!response) file_close(&file);
    return response;
}

static enum status reply_npy(struct exchange *x, struct download **owned) {
    struct download *download = *owned;
    download->header_bytes = npy_header(&download->printer.array, download->header);
    int64_t total = download->end = download->header_bytes + array_bytes(&download->printer.array);
    bool is_range = range_read(x, download);
    int64_t first = download->first, end = download->end;
    if (first >= end) {
        reply_problem(x, fail(&x->err, ERR_RANGE, "the output has %lld bytes", (long long)total));
        reply_header(x, MHD_HTTP_HEADER_CONTENT_RANGE, "bytes */%lld", (long long)total);
        return OK;
    }
    /* The file of a running job may change while it is sent. */
    const char *path = x->query.index || x->query.thin || x->query.partial
                           ? NULL
                           : json_member_text(json_array_get(download->rows, 0), "path");
    struct MHD_Response *response = path ? response_from_file(path, first, end) : NULL;
    TRY(reply_with(x, is_range ? MHD_HTTP_PARTIAL_CONTENT : MHD_HTTP_OK, output_media_types[FORMAT_NPY],
                   response ? response : response_streaming(owned, (uint64_t)(end - first))));
    reply_header(x, MHD_HTTP_HEADER_ACCEPT_RANGES, "bytes");
    if (is_range)
        reply_header(x, MHD_HTTP_HEADER_CONTENT_RANGE, "bytes %lld-%lld/%lld", (long long)first,
                     (long long)end - 1, (long long)total);
    return OK;
}

static double query_bound(const struct exchange *x, const char *name, double value) {
    return json_object_get(x->query_json, name) ? value : (double)NAN;
}

enum status reply_png(struct exchange *x, const struct array *array) {
    void *png;
    size_t size;
    TRY(picture_write(*array, query_bound(x, "vmin", x->query.vmin), query_bound(x, "vmax", x->query.vmax),
                      &png, &size, &x->err));
    struct MHD_Response *response = MHD_create_response_from_buffer(size, png, MHD_RESPMEM_MUST_FREE);
    if (!response) free(png);
    return reply_with(x, MHD_HTTP_OK, output_media_types[FORMAT_PNG], response);
}

/* `field` is NULL unless the values are on a mesh. */
static enum status reply_in_format(struct exchange *x, int format, struct download **owned,
                                   const struct mesh_field *field) {
    struct download *download = *owned;
    if (format == FORMAT_PNG) return reply_png(x, &download->printer.array);
    if (format == FORMAT_VTU) {
        if (!field)
            return fail(&x->err, ERR_INVALID, ".vtu is for the values of a job that was given a mesh");
        vtu_open(&download->vtu, *field, x->captures[1]);
        return reply_with(x, MHD_HTTP_OK, output_media_types[format],
                          response_streaming(owned, (uint64_t)download->vtu.bytes));
    }
    if (format == FORMAT_NPY) return reply_npy(x, owned);
    if (format != PRINT_JSON && download->printer.array.rank > 2)
        return fail_field(&x->err, "index", "is required: .%s holds two axes, and the output has %d",
                          x->captures[2], download->printer.array.rank);
    download->printer.format = (enum print_format)format;
    return reply_with(x, MHD_HTTP_OK, output_media_types[format],
                      response_streaming(owned, MHD_SIZE_UNKNOWN));
}

enum status handle_output(struct exchange *x) {
    char all[64];
    int format = names_find(output_formats, x->captures[2]);
    if (format < 0)
        return fail(&x->err, ERR_NOT_FOUND, "there is no format \"%s\"; outputs come as %s", x->captures[2],
                    names_join(output_formats, all, sizeof all));
    SCOPED(download_close) struct download *download = calloc(1, sizeof *download);
    if (!download) return fail_memory(&x->err);
    TRY(download_open(x, download));
    if (x->query.index) TRY(slice_pick(&download->arena, &download->printer.array, x->query.index));
    if (x->query.thin) TRY(slice_thin(&download->arena, &download->printer.array, x->query.thin));
    struct mesh_field field;
    bool is_on_mesh = format >= FORMAT_PNG && mesh_open(x, download, &field);
    if (format == FORMAT_PNG && is_on_mesh)
        TRY(raster_make(&download->arena, &field, x->query.size, &download->printer.array));
    char extremes[EXTREMES_TEXT_MAX] = "";
    if (x->query.extremes) extremes_format(&download->printer.array, extremes);
    TRY(reply_in_format(x, format, &download, is_on_mesh ? &field : NULL));
    if (*extremes) reply_header(x, "Value-Extremes", "%s", extremes);
    return OK;
}
