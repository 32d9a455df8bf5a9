/* Sends an output. It is stored as .npy, which goes out as it is; slices and text are made as they are sent.
 */
#include "api/exchange.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "api/jobs.h"
#include "api/pictures.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/number.h"
#include "src/formats/npy.h"
#include "src/formats/print.h"

enum { BLOCK_BYTES = 128 << 10, COLUMN_BLOCK_ELEMENTS = 128 << 10 };
enum { FORMAT_NPY = PRINT_MTX + 1, FORMAT_PNG, FORMAT_VTU };
enum { EXTREMES_TEXT_MAX = 2 * NUMBER_TEXT_MAX + 2 };

static const char *const output_formats[] = {"json", "csv", "mtx", "npy", "png", "vtu", NULL};
static const char *const output_media_types[] = {"application/json", "text/csv",
                                                 "text/plain",       "application/octet-stream",
                                                 "image/png",        "application/octet-stream"};

/* Outlives the handler: the library frees it once the last byte is out. */
struct download {
    struct exchange *x; /* which lasts while the download is read, but not until it is freed */
    json_t *rows;       /* of the outputs that it has open */
    struct pool pool;
    struct arena arena;
    struct mappings mappings;
    struct slice slice; /* what to send, in any format */
    struct vtu vtu;
    struct printer printer;
    char *column_block; /* for a matrix that is printed by columns */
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

static ssize_t vtu_read(void *context, uint64_t position, char *bytes, size_t room) {
    struct download *download = context;
    if (access_renew(download->x) != OK) return exchange_break(download->x);
    size_t size = vtu_fill(&download->vtu, (int64_t)position, bytes, room);
    mappings_note_read(&download->mappings, (int64_t)size);
    return (ssize_t)size;
}

static struct array printed_read(void *context, int64_t first) {
    struct download *download = context;
    return download->column_block
               ? slice_read_columns(&download->slice, first, COLUMN_BLOCK_ELEMENTS, download->column_block)
               : slice_read(&download->slice, first, WINDOW_ELEMENTS);
}

static ssize_t text_read(void *context, uint64_t position, char *bytes, size_t room) {
    (void)position;
    struct download *download = context;
    if (download->printer.finished) return MHD_CONTENT_READER_END_OF_STREAM;
    if (room < PRINT_ROOM_MIN || access_renew(download->x) != OK) return exchange_break(download->x);
    return (ssize_t)printer_fill(&download->printer, bytes, room);
}

static ssize_t npy_file_read(void *context, uint64_t position, char *bytes, size_t room) {
    struct download *download = context;
    if (access_renew(download->x) != OK) return exchange_break(download->x);
    int64_t at = download->first + (int64_t)position, size = MIN((int64_t)room, download->end - at);
    if (at < download->header_bytes) {
        size = MIN(size, download->header_bytes - at);
        memcpy(bytes, download->header + at, (size_t)size);
        return size;
    }
    /* A range may start inside an element. */
    int64_t element_bytes = dtype_bytes(download->slice.array.dtype), offset = at - download->header_bytes;
    struct array window = slice_read(&download->slice, offset / element_bytes, size / element_bytes + 1);
    size = MIN(size, array_bytes(&window) - offset % element_bytes);
    memcpy(bytes, (const char *)window.data + offset % element_bytes, (size_t)size);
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
    TRY(files_verify(row, &x->err));
    if (json_array_append(download->rows, row)) return fail_memory(&x->err);
    const char *path = json_member_text(row, "path");
    struct span file = {.at = json_member_text(row, "content")};
    if (path)
        TRY(mappings_add(&download->mappings, path, &file));
    else
        file.end = file.at + json_member_integer(row, "bytes");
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
    download->x = x;
    download->pool = pool_of_host(INT64_MAX, &x->err);
    download->arena.pool = &download->pool;
    download->mappings.arena = &download->arena;
    download->rows = json_array();
    if (x->query.partial && !x->query.saved) TRY(checkpoint_ask(x));
    x->query.partial |= x->query.saved;
    struct array array;
    TRY(array_open(x, download, x->captures[1], &array));
    TRY(slice_open(&download->slice, &array, &download->mappings));
    if (x->query.index) TRY(slice_pick(&download->slice, x->query.index, &x->err));
    if (x->query.thin) slice_thin(&download->slice, x->query.thin);
    return OK;
}

/* Whether the output has a value for each node of a mesh that the job also gave out. */
static bool mesh_open(struct exchange *x, struct download *download, struct mesh_field *field) {
    field->values = download->slice.array;
    return field->values.rank == 1 && !x->query.index && !x->query.thin &&
           array_open(x, download, "cells", &field->cells) == OK && field->cells.dtype == DTYPE_INT32 &&
           array_open(x, download, "points", &field->points) == OK &&
           field->points.shape[0] == field->values.shape[0];
}

static void extremes_tell(struct exchange *x, struct extremes found) {
    char text[EXTREMES_TEXT_MAX];
    if (found.least > found.most) return; /* no value is finite */
    *number_format(found.most, stpcpy(number_format(found.least, text), ", ")) = 0;
    reply_header(x, "Value-Extremes", "%s", text);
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
static struct MHD_Response *response_streaming(struct download **download, MHD_ContentReaderCallback read,
                                               uint64_t size) {
    struct MHD_Response *response =
        MHD_create_response_from_callback(size, BLOCK_BYTES, read, *download, download_free);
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
    download->header_bytes = npy_header(&download->slice.array, download->header);
    int64_t total = download->end = download->header_bytes + array_bytes(&download->slice.array);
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
    x->is_watched = response && x->token_checked_at > 0;
    TRY(reply_with(x, is_range ? MHD_HTTP_PARTIAL_CONTENT : MHD_HTTP_OK, output_media_types[FORMAT_NPY],
                   response ? response : response_streaming(owned, npy_file_read, (uint64_t)(end - first))));
    reply_header(x, MHD_HTTP_HEADER_ACCEPT_RANGES, "bytes");
    if (is_range)
        reply_header(x, MHD_HTTP_HEADER_CONTENT_RANGE, "bytes %lld-%lld/%lld", (long long)first,
                     (long long)end - 1, (long long)total);
    return OK;
}

static enum status reply_vtu(struct exchange *x, struct download **owned, const struct mesh_field *field) {
    struct download *download = *owned;
    if (!field) return fail(&x->err, ERR_INVALID, ".vtu is for the values of a job that was given a mesh");
    vtu_open(&download->vtu, *field, x->captures[1]);
    return reply_with(x, MHD_HTTP_OK, output_media_types[FORMAT_VTU],
                      response_streaming(owned, vtu_read, (uint64_t)download->vtu.bytes));
}

static enum status reply_text(struct exchange *x, struct download **owned, enum print_format format) {
    struct download *download = *owned;
    const struct array *array = &download->slice.array;
    if (format != PRINT_JSON && array->rank > 2)
        return fail_field(&x->err, "index", "is required: .%s holds two axes, and the output has %d",
                          x->captures[2], array->rank);
    if (format == PRINT_MTX && array->rank == 2)
        TRY(ALLOC(&download->arena, download->column_block,
                  (int64_t)COLUMN_BLOCK_ELEMENTS * dtype_bytes(array->dtype)));
    download->printer =
        (struct printer){.format = format, .array = *array, .read = printed_read, .context = download};
    return reply_with(x, MHD_HTTP_OK, output_media_types[format],
                      response_streaming(owned, text_read, MHD_SIZE_UNKNOWN));
}

/* Sets `extremes`, if the query asks for them. */
static enum status reply_in_format(struct exchange *x, int format, struct download **owned,
                                   struct extremes *extremes) {
    struct download *download = *owned;
    struct mesh_field field;
    bool is_on_mesh = format >= FORMAT_PNG && mesh_open(x, download, &field);
    if (format == FORMAT_PNG)
        return is_on_mesh ? reply_mesh_picture(x, &field, extremes)
                          : reply_slice_picture(x, &download->slice, extremes);
    if (x->query.extremes) TRY(slice_extremes(x, &download->slice, extremes));
    if (format == FORMAT_VTU) return reply_vtu(x, owned, is_on_mesh ? &field : NULL);
    return format == FORMAT_NPY ? reply_npy(x, owned) : reply_text(x, owned, (enum print_format)format);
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
    struct extremes extremes = {0};
    TRY(reply_in_format(x, format, &download, &extremes));
    if (x->query.extremes) extremes_tell(x, extremes);
    return OK;
}
