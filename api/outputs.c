/* Sends an output. It is stored as .npy, which goes out as it is; text formats are printed as they are sent.
 */
#include "api/exchange.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "db/jobs.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/formats/npy.h"
#include "src/formats/print.h"

enum { BLOCK_BYTES = 128 << 10, RESIDENT_ELEMENTS_MAX = 1 << 19 };

static const char *const extensions[] = {"json", "npy", NULL};
static const char *const media_types[] = {"application/json", "application/octet-stream"};
enum { FORMAT_NPY = 1 };

/* Outlives the handler: the library frees it once the last byte is out. */
struct download {
    json_t *row;
    struct pool pool;
    struct arena arena;
    struct span file;
    struct printer printer;
    int64_t dropped_at;
};

static void download_free(void *context) {
    struct download *download = context;
    if (!download) return;
    arena_release(&download->arena);
    json_decref(download->row);
    free(download);
}

static void download_close(struct download **download) {
    download_free(*download);
}

static ssize_t download_print(void *context, uint64_t position, char *text, size_t room) {
    (void)position;
    struct download *download = context;
    if (download->printer.finished) return MHD_CONTENT_READER_END_OF_STREAM;
    /* Pages that were read count as the daemon's memory until it lets go of them. */
    if (json_object_get(download->row, "path") &&
        download->printer.next - download->dropped_at > RESIDENT_ELEMENTS_MAX) {
        madvise((void *)download->file.at, (size_t)span_size(download->file), MADV_DONTNEED);
        download->dropped_at = download->printer.next;
    }
    return room < PRINT_ROOM_MIN ? MHD_CONTENT_READER_END_WITH_ERROR
                                 : (ssize_t)printer_fill(&download->printer, text, room);
}

static enum status output_find(struct exchange *x, const char *name, json_t **row) {
    TRY(jobs_get_output(x->server->db, x->owner, x->captures[0], name, row, &x->err));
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

static enum status reply_npy(struct exchange *x, const struct download *download) {
    const char *path = json_member_text(download->row, "path");
    uint64_t bytes = (uint64_t)span_size(download->file);
    if (!path)
        return reply_with(
            x, MHD_HTTP_OK, media_types[FORMAT_NPY],
            MHD_create_response_from_buffer(bytes, (void *)download->file.at, MHD_RESPMEM_MUST_COPY));
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return fail_errno(&x->err, "cannot open the output");
    struct MHD_Response *response = MHD_create_response_from_fd_at_offset64(bytes, file, 0);
    if (!response) file_close(&file);
    return reply_with(x, MHD_HTTP_OK, media_types[FORMAT_NPY], response);
}

static enum status download_open(struct exchange *x, const char *name, struct download *download) {
    download->pool = pool_of_host(0, &x->err);
    download->arena.pool = &download->pool;
    TRY(output_find(x, name, &download->row));
    const char *path = json_member_text(download->row, "path");
    int64_t bytes = json_member_integer(download->row, "bytes");
    download->file.at = json_member_text(download->row, "content");
    if (path) TRY(arena_map_file(&download->arena, path, &download->file.at, &bytes));
    download->file.end = download->file.at + bytes;
    if (npy_read(download->file, &download->printer.array, &x->err) == OK) return OK;
    return fail(&x->err, ERR_INTERNAL, "the stored output is damaged: %s", x->err.detail);
}

enum status handle_output(struct exchange *x) {
    char *name = x->captures[1], *dot = strrchr(name, '.'), all[64];
    int format = dot ? names_find(extensions, dot + 1) : -1;
    if (format < 0)
        return fail(&x->err, ERR_NOT_FOUND, "an output's name must end in a format, as in x.npy. Formats: %s",
                    names_join(extensions, all, sizeof all));
    *dot = 0;
    SCOPED(download_close) struct download *download = calloc(1, sizeof *download);
    if (!download) return fail_memory(&x->err);
    TRY(download_open(x, name, download));
    if (format == FORMAT_NPY) return reply_npy(x, download);
    download->printer.format = (enum print_format)format;
    TRY(reply_with(x, MHD_HTTP_OK, media_types[format],
                   MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, download_print, download,
                                                     download_free)));
    download = NULL; /* the response has it now */
    return OK;
}
