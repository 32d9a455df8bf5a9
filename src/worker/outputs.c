/* Outputs are stored as .npy files, which the daemon can send as they are. */
#include "src/worker/worker.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/text.h"
#include "src/formats/npy.h"

enum { WRITE_BYTES = 2 << 20, PATH_BYTES = 96 };

static const char *path_of(const struct slot *slot, int file, char path[PATH_BYTES]) {
    snprintf(path, PATH_BYTES, SCRATCH_DIRECTORY "/%s/%d.npy", slot->order.attempt.text, file);
    return path;
}

/* Makes the file, if `*number` is 0. */
static int file_open(struct slot *slot, int *number) {
    char path[PATH_BYTES];
    if (*number) return open(path_of(slot, *number, path), O_RDWR | O_CLOEXEC);
    snprintf(path, sizeof path, SCRATCH_DIRECTORY "/%s", slot->order.attempt.text);
    if (!directory_make(path)) return -1;
    return open(path_of(slot, *number = ++slot->files, path), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

/* The disk starts on each piece while the next is being copied, which leaves little for fsync. */
static bool write_through(int file, int64_t offset, const struct array *array) {
    struct span data = {array->data, (const char *)array->data + array_bytes(array)};
    if (lseek(file, offset, SEEK_SET) < 0) return false;
    for (int64_t size; (size = MIN(WRITE_BYTES, span_size(data))) > 0; data.at += size, offset += size) {
        if (!file_write_all(file, data.at, (size_t)size)) return false;
        int64_t from = offset / WRITE_BYTES * WRITE_BYTES, to = (offset + size) / WRITE_BYTES * WRITE_BYTES;
        if (to > from) sync_file_range(file, from, to - from, SYNC_FILE_RANGE_WRITE);
    }
    return true;
}

/* Keeps a job from filling the disk. The daemon adds what else the owner has. */
static enum status quota_check(const struct slot *slot, double more) {
    for (const struct output *output = slot->task.outputs; output; output = output->next)
        if (output->array.data || output->file) more += (double)array_bytes(&output->array);
    if (more <= (double)slot->worker->storage_quota) return OK;
    return fail(slot->task.run.err, ERR_QUOTA, "the outputs take %.0f bytes or more, and your quota is %lld",
                more, (long long)slot->worker->storage_quota);
}

enum status output_append(struct task *task, const char *name, struct array rows) {
    struct output *output;
    TRY(quota_check((struct slot *)task, (double)array_bytes(&rows)));
    TRY(task_output_find(task, name, &output));
    if (!output->file) {
        output->array = rows;
        output->array.shape[0] = 0;
        output->array.data = NULL;
    }
    char header[NPY_HEADER_MAX];
    SCOPED(file_close) int file = file_open((struct slot *)task, &output->file);
    if (file < 0 ||
        !write_through(file, npy_header(&output->array, header) + array_bytes(&output->array), &rows))
        return fail_errno(task->run.err, "cannot store %s", name);
    output->array.shape[0] += rows.shape[0];
    return OK;
}

/* An output that grows is handed over as a second name for its file, so a checkpoint copies nothing. Its
 * header never promises rows that are not on the disk. */
static bool output_write(struct slot *slot, const struct output *output, struct span header,
                         char path[PATH_BYTES]) {
    int number = output->file;
    SCOPED(file_close) int file = file_open(slot, &number);
    if (file < 0 ||
        !(output->file ? fdatasync(file) == 0 : write_through(file, span_size(header), &output->array)))
        return false;
    if (pwrite(file, header.at, (size_t)span_size(header), 0) != span_size(header) || fdatasync(file) != 0)
        return false;
    char own[PATH_BYTES];
    path_of(slot, output->file ? ++slot->files : number, path);
    return !output->file || link(path_of(slot, number, own), path) == 0;
}

static bool output_copy(struct slot *slot, const struct output *output, struct span header, char *room) {
    size_t bytes = (size_t)array_bytes(&output->array);
    room = mempcpy(room, header.at, (size_t)span_size(header));
    if (!output->file) return memcpy(room, output->array.data, bytes);
    SCOPED(file_close) int file = file_open(slot, &(int){output->file});
    return file >= 0 && lseek(file, span_size(header), SEEK_SET) >= 0 && file_read_all(file, room, bytes);
}

enum status outputs_save(struct slot *slot, struct frame *frame) {
    struct error *err = slot->task.run.err;
    TRY(quota_check(slot, 0));
    json_auto_t *list = json_array();
    for (const struct output *output = slot->task.outputs; output; output = output->next) {
        if (!output->array.data && !output->file) continue;
        char text[NPY_HEADER_MAX], path[PATH_BYTES];
        struct span header = {text, text + npy_header(&output->array, text)};
        int64_t bytes = span_size(header) + array_bytes(&output->array);
        json_t *entry =
            json_pack("{ss ss so sI}", "name", output->name, "dtype", dtype_names[output->array.dtype],
                      "shape", array_shape_to_json(&output->array), "bytes", (json_int_t)bytes);
        if (json_array_append_new(list, entry)) return fail_memory(err);
        char *room = bytes <= INLINE_FILE_MAX ? frame_attach(frame, entry, bytes) : NULL;
        if (!(room ? output_copy(slot, output, header, room) : output_write(slot, output, header, path)))
            return fail_errno(err, "cannot store an output");
        if (!room &&
            json_object_update_new(entry, json_pack("{ss si}", "path", path, "grows_as", output->file)))
            return fail_memory(err);
    }
    return json_object_set(frame->body, "outputs", list) ? fail_memory(err) : OK;
}
