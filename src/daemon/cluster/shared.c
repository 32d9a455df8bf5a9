/* The directory that the nodes share. Nothing in it is needed after a crash, and it is never touched under
 * the mutex, since a file server may stall. */
#include "src/daemon/cluster/allocation.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "db/files.h"
#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/formats/npy.h"

#define POLL_SECONDS 0.05
enum { PIECE_BYTES = 16 << 20 };

static const char *const directories[] = {FILES_DIRECTORY, SCRATCH_DIRECTORY, TICKETS_DIRECTORY};

const char *shared_path(const struct cluster *cluster, char path[PATH_MAX], const char *format, ...) {
    int length = snprintf(path, PATH_MAX, "%s/", cluster->path);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path + length, PATH_MAX - (size_t)length, format, arguments);
    va_end(arguments);
    return path;
}

/* It is checked before each allocation, since a site may purge its scratch space. */
enum status shared_open(struct cluster *cluster, struct error *err) {
    struct stat facts;
    if ((mkdir(cluster->path, 0700) != 0 && errno != EEXIST) || lstat(cluster->path, &facts) != 0)
        return fail_errno(err, "slurm_shared_dir: cannot make %s", cluster->path);
    if (!S_ISDIR(facts.st_mode) || facts.st_uid != geteuid() || facts.st_mode & 077)
        return fail_field(err, "slurm_shared_dir",
                          "%s must be a directory that only the daemon's user can open", cluster->path);
    char path[PATH_MAX];
    for (int k = 0; k < COUNT_OF(directories); k++)
        if (!directory_make(shared_path(cluster, path, "%s", directories[k])))
            return fail_errno(err, "cannot make %s", path);
    return OK;
}

static void file_use(json_t *file, int change) {
    json_count(file, "users", change);
    json_object_set_new(file, "used_at", json_real(clock_now()));
}

void shared_files_release(struct attempt *attempt) {
    for (size_t k = 0; k < json_array_size(attempt->shared_files); k++)
        file_use(json_array_get(attempt->shared_files, k), -1);
    json_decref(attempt->shared_files);
}

static void file_set(struct cluster *cluster, json_t *file, bool is_whole) {
    LOCKED(&cluster->scheduler->mutex);
    json_object_set_new(file, "is_whole", json_boolean(is_whole));
    json_object_del(file, "is_busy");
    pthread_cond_broadcast(&cluster->files_changed);
}

static json_t *file_hold(struct attempt *attempt, const char *name) {
    struct scheduler *scheduler = attempt->device->scheduler;
    json_t *files = scheduler->cluster->files;
    LOCKED(&scheduler->mutex);
    if (!json_object_get(files, name)) json_object_set_new(files, name, json_object());
    if (!attempt->shared_files) attempt->shared_files = json_array();
    json_t *file = json_object_get(files, name);
    if (json_array_append(attempt->shared_files, file)) return NULL;
    file_use(file, 1);
    return file;
}

enum turn { TURN_DONE, TURN_OURS, TURN_THEIRS };

static enum turn turn_take(struct cluster *cluster, json_t *file, bool is_there) {
    LOCKED(&cluster->scheduler->mutex);
    if (json_object_get(file, "is_busy")) {
        clock_wait_until(&cluster->files_changed, &cluster->scheduler->mutex, clock_now() + POLL_SECONDS);
        return TURN_THEIRS;
    }
    if (is_there && json_is_true(json_object_get(file, "is_whole"))) return TURN_DONE;
    json_object_set_new(file, "is_busy", json_true());
    return TURN_OURS;
}

/* A network's file system reports a failed write only when the file is closed. */
static enum status file_export(struct attempt *attempt, const char *name, bool (*goes_on)(struct attempt *),
                               struct error *err) {
    char path[PATH_MAX];
    shared_path(attempt->device->scheduler->cluster, path, "%s", name);
    SCOPED(file_close) int from = open(name, O_RDONLY | O_CLOEXEC);
    unlink(path); /* never shortened, in case a node has it mapped */
    int to = from < 0 ? -1 : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t moved = to < 0 ? -1 : 1;
    while (moved > 0 && goes_on(attempt)) moved = sendfile(to, from, NULL, PIECE_BYTES);
    enum status status = moved < 0 ? fail_errno(err, "cannot copy %s to the shared directory", name)
                         : moved   ? fail(err, ERR_CANCELLED, "it is not wanted")
                                   : OK;
    if (to >= 0 && close(to) != 0 && status == OK) status = fail_errno(err, "cannot write %s", path);
    if (status != OK) unlink(path);
    return status;
}

static enum status file_provide(struct attempt *attempt, const char *name, bool (*goes_on)(struct attempt *),
                                struct error *err) {
    struct cluster *cluster = attempt->device->scheduler->cluster;
    json_t *file = file_hold(attempt, name);
    if (!file) return fail_memory(err);
    enum turn turn;
    char path[PATH_MAX];
    /* A site may have purged it. */
    while ((turn = turn_take(cluster, file, access(shared_path(cluster, path, "%s", name), F_OK) == 0)) ==
           TURN_THEIRS)
        if (!goes_on(attempt)) return fail(err, ERR_CANCELLED, "it is not wanted");
    if (turn == TURN_DONE) return OK;
    enum status status = shared_open(cluster, err);
    if (status == OK) status = file_export(attempt, name, goes_on, err);
    file_set(cluster, file, status == OK);
    return status;
}

enum status shared_files_export(struct attempt *attempt, const struct frame *order,
                                bool (*goes_on)(struct attempt *), struct error *err) {
    static const char *const members[] = {"files", "checkpoint"};
    const char *key;
    json_t *file;
    for (int k = 0; k < COUNT_OF(members); k++)
        json_object_foreach (json_object_get(order->body, members[k]), key, file)
            if (json_member_text(file, "path"))
                TRY(file_provide(attempt, json_member_text(file, "path"), goes_on, err));
    return OK;
}

/* Marks one copy that has gone unused as busy, and gives its name. */
static json_t *unused_take(struct cluster *cluster, double used_before) {
    LOCKED(&cluster->scheduler->mutex);
    const char *name;
    json_t *file;
    json_object_foreach (cluster->files, name, file)
        if (!json_member_integer(file, "users") &&
            json_number_value(json_object_get(file, "used_at")) < used_before)
            return json_object_set_new(file, "is_busy", json_true()), json_string(name);
    return NULL;
}

static void removal_note(struct cluster *cluster, const char *name) {
    LOCKED(&cluster->scheduler->mutex);
    json_t *file = json_object_get(cluster->files, name);
    json_object_del(file, "is_whole");
    json_object_del(file, "is_busy");
    if (!json_member_integer(file, "users")) json_object_del(cluster->files, name);
}

void shared_tidy(struct cluster *cluster, bool wholly) {
    char path[PATH_MAX];
    double used_before = clock_now() - (wholly ? 0 : cluster->scheduler->settings->slurm_idle_s);
    for (json_t *name; (name = unused_take(cluster, used_before)); json_decref(name)) {
        unlink(shared_path(cluster, path, "%s", json_string_value(name)));
        removal_note(cluster, json_string_value(name));
    }
    for (int k = 0; wholly && k < COUNT_OF(directories); k++)
        path_remove(shared_path(cluster, path, "%s", directories[k]));
}

/* Brings `to` up to date with a file that only grows. Only the bytes that the worker has synced are read,
 * since a network's file system may show holes beyond them. The header is written last, so it never promises
 * missing rows. */
static bool output_catch_up(struct scheduler *scheduler, const char *from_path, const char *to_path,
                            const json_t *output) {
    struct array array = {.dtype =
                              (enum dtype)MAX(0, names_find(dtype_names, json_member_text(output, "dtype")))};
    if (array_shape_from_json(&array, json_object_get(output, "shape"), &(struct error){0}) != OK)
        return errno = EPROTO, false;
    char header[NPY_HEADER_MAX];
    int64_t header_bytes = npy_header(&array, header), bytes = header_bytes + array_bytes(&array);
    SCOPED(file_close) int from = open(from_path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    SCOPED(file_close) int to = from < 0 ? -1 : open(to_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    off_t done = to < 0 ? -1 : lseek(to, 0, SEEK_END);
    bool is_new = done == 0;
    for (; done >= 0 && done < bytes; sync_file_range(to, 0, 0, SYNC_FILE_RANGE_WRITE)) {
        bool gives_up = !scheduler_pause(scheduler, 0);
        errno = gives_up ? ECANCELED : ENODATA;
        if (gives_up || sendfile(to, from, &done, (size_t)MIN(PIECE_BYTES, bytes - done)) <= 0) return false;
    }
    return done >= 0 && (is_new || fdatasync(to) == 0) &&
           pwrite(to, header, (size_t)header_bytes, 0) == header_bytes && fdatasync(to) == 0;
}

/* An output that grows has a twin here, so that each checkpoint copies only what is new. */
enum status shared_outputs_import(const struct attempt *attempt, const struct frame *frame,
                                  struct error *err) {
    const json_t *outputs = json_object_get(frame->body, "outputs");
    for (size_t k = 0; k < json_array_size(outputs); k++) {
        const json_t *output = json_array_get(outputs, k);
        if (!json_member_text(output, "path")) continue;
        char from[PATH_MAX], directory[FILE_PATH_MAX], to[PATH_MAX], twin[PATH_MAX];
        snprintf(directory, sizeof directory, SCRATCH_DIRECTORY "/%s", attempt->id.text);
        snprintf(to, sizeof to, "%s/%s", directory, basename(json_member_text(output, "path")));
        int64_t grows_as = json_member_integer(output, "grows_as");
        snprintf(twin, sizeof twin, "%s/growing-%lld", directory, (long long)grows_as);
        shared_path(attempt->device->scheduler->cluster, from, "%s", to);
        if (!directory_make(directory) ||
            !output_catch_up(attempt->device->scheduler, from, grows_as ? twin : to, output) ||
            (grows_as && link(twin, to) != 0))
            return fail_errno(err, "cannot fetch an output from the shared directory");
        unlink(from);
    }
    return OK;
}

void shared_outputs_remove(const struct attempt *attempt) {
    char path[PATH_MAX];
    path_remove(
        shared_path(attempt->device->scheduler->cluster, path, SCRATCH_DIRECTORY "/%s", attempt->id.text));
}
