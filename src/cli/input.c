/* Files to send, and what is remembered of those that were sent. The daemon hashes a file as it arrives, and
 * we note that id beside the file's size and times. The Python client keeps the same notes. */
#include "src/cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 64 << 10,
    REMEMBERED_BYTES_MIN = 64 << 10,
    NOTES_MAX = 4096, /* files share them, so that they need no pruning */
    COARSEST_CLOCK_SECONDS = 2,
    WRITTEN_BACK_SECONDS = 60,
};

/* A pipe is kept in a temporary file. */
static bool pipe_keep(struct input *input) {
    SCOPED(file_close) int pipe = input->file;
    const char *directory = getenv("TMPDIR");
    TEXT(path, "%s/gpusolve-XXXXXX", directory && *directory ? directory : "/tmp");
    input->file = mkostemp(path, O_CLOEXEC);
    if (input->file < 0 || unlink(path) != 0) return false;
    char block[BLOCK_BYTES];
    ssize_t size;
    while ((size = read(pipe, block, sizeof block)) > 0)
        if (!file_write_all(input->file, block, (size_t)size)) return false;
    return size == 0 && fstat(input->file, &input->facts) == 0;
}

enum status input_open(const char *path, struct input *input, struct error *err) {
    const char *home =
        strncmp(path, "~/", 2) == 0 ? getenv("HOME") : NULL; /* a shell leaves it after an at sign */
    TEXT(whole, "%s%s", home ? home : "", path + (home != NULL));
    *input = (struct input){strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(whole, O_RDONLY | O_CLOEXEC)};
    bool is_open = input->file >= 0 && fstat(input->file, &input->facts) == 0;
    return is_open && (S_ISREG(input->facts.st_mode) || pipe_keep(input))
               ? OK
               : fail_errno(err, "cannot read %s", path);
}

void input_close(struct input *input) {
    file_close(&input->file);
}

static char *stamp_of(const struct stat *f) {
    return text_of("%ju:%ju:%jd:%jd%09ld:%jd%09ld", (uintmax_t)f->st_dev, (uintmax_t)f->st_ino,
                   (intmax_t)f->st_size, (intmax_t)f->st_mtim.tv_sec, f->st_mtim.tv_nsec,
                   (intmax_t)f->st_ctim.tv_sec, f->st_ctim.tv_nsec);
}

/* Not by its ctime, which also moves when it is renamed or replaced. */
static bool has_changed(const struct input *input) {
    struct stat now;
    return fstat(input->file, &now) != 0 || now.st_size != input->facts.st_size ||
           now.st_mtim.tv_sec != input->facts.st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != input->facts.st_mtim.tv_nsec;
}

size_t input_read(char *bytes, size_t size, size_t count, void *context) {
    struct input *input = context;
    size_t wanted = (size_t)MIN((int64_t)(size * count), input->facts.st_size - input->position);
    ssize_t got = wanted ? pread(input->file, bytes, wanted, input->position) : 0;
    if (wanted && got <= 0) return CURL_READFUNC_ABORT;
    input->position += got;
    return wanted && input->position == input->facts.st_size && has_changed(input) ? CURL_READFUNC_ABORT
                                                                                   : (size_t)got;
}

int input_seek(void *input, curl_off_t offset, int origin) {
    ((struct input *)input)->position = offset;
    return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

/* NULL for a file that is not worth a note, or if there is no place for one. */
static char *note_path(const struct input *input) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool has_cache = cache && *cache;
    if (input->facts.st_size < REMEMBERED_BYTES_MIN || input->facts.st_nlink == 0 || (!has_cache && !home))
        return NULL;
    return text_of("%s%s/gpusolve/file-%d", has_cache ? cache : home, has_cache ? "" : "/.cache",
                   (int)(input->facts.st_ino % NOTES_MAX));
}

static bool input_hash(struct input *input, char *id) {
    gnutls_hash_hd_t hash;
    if (gnutls_hash_init(&hash, GNUTLS_DIG_SHA256)) return false;
    char block[BLOCK_BYTES];
    size_t size;
    while ((size = input_read(block, 1, sizeof block, input)) > 0 && size != CURL_READFUNC_ABORT)
        gnutls_hash(hash, block, size);
    unsigned char digest[SHA256_LENGTH / 2];
    gnutls_hash_deinit(hash, digest);
    hex_encode(digest, sizeof digest, id);
    return size == 0;
}

/* A change within a tick of the last does not move a file's times. Nor does a write through a memory map to a
 * page that is dirty already, and file systems with no disk of their own promise even less. */
static bool file_settle(const struct input *input, int age) {
    return time(NULL) > input->facts.st_ctim.tv_sec + age && major(input->facts.st_dev) != 0 &&
           fdatasync(input->file) == 0;
}

/* A note is "STAMP SETTLED ID". Unless the file had settled, it only says that hashing it is likely to pay.
 */
void input_recall(struct input *input, bool always) {
    SCOPED(memory_free) char *path = note_path(input);
    if (!path) return;
    SCOPED(file_close) int file = open(path, O_RDONLY | O_CLOEXEC);
    SCOPED(memory_free) char *stamp = stamp_of(&input->facts);
    char note[256] = "", noted[128], settled = 0, id[SHA256_LENGTH + 1];
    bool is_noted = file >= 0 && read(file, note, sizeof note - 1) > 0 &&
                    sscanf(note, "%127s %c %64s", noted, &settled, id) == 3 && strcmp(noted, stamp) == 0 &&
                    hex_is(id, SHA256_LENGTH),
         is_sure = is_noted && settled == '1';
    /* A first upload does not wait for the disk. */
    input->is_settled =
        is_sure || file_settle(input, is_noted ? COARSEST_CLOCK_SECONDS : WRITTEN_BACK_SECONDS);
    if (is_sure || ((is_noted || always) && input_hash(input, id))) memcpy(input->id, id, sizeof id);
}

enum status input_confirm(struct cli *cli, struct input *input, json_t **file) {
    if (!input->id[0]) return OK;
    TEXT(path, "/v1/files/%s", input->id);
    SCOPED(call_release) struct call call = {"GET", path};
    enum status status = http_call(cli, &call);
    if (status == OK) *file = json_incref(call.reply);
    if (status == ERR_NOT_FOUND) input->id[0] = 0;
    return status == ERR_NOT_FOUND ? OK : status;
}

void input_remember(const struct input *input, const char *id) {
    SCOPED(memory_free) char *path = note_path(input);
    if (!path || !hex_is(id, SHA256_LENGTH)) return;
    SCOPED(memory_free) char *stamp = stamp_of(&input->facts);
    TEXT(directory, "%.*s", (int)(strrchr(path, '/') - path), path);
    TEXT(temporary, "%s.XXXXXX", path);
    SCOPED(file_close) int file = directory_make(directory) ? mkostemp(temporary, O_CLOEXEC) : -1;

    if (file >= 0 &&
        (dprintf(file, "%s %d %s\n", stamp, input->is_settled, id) < 0 || rename(temporary, path) != 0))
        unlink(temporary);
}
