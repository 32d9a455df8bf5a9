/* Outputs are stored as .npy files, which the daemon can send as they are. */
#include "src/worker/worker.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/text.h"
#include "src/formats/npy.h"

enum { WRITE_BYTES = 2 << 20 };

/* The disk starts on each piece while the next is being copied, which leaves little for fsync. */
static bool write_through(int file, struct span data) {
    for (; data.at < data.end; data.at += MIN(WRITE_BYTES, span_size(data))) {
        if (!file_write_all(file, data.at, (size_t)MIN(WRITE_BYTES, span_size(data)))) return false;
        sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    return fdatasync(file) == 0;
}

static enum status output_write(struct slot *slot, struct span header, struct span data, json_t *entry) {
    struct error *err = slot->task.run.err;
    char directory[64], path[PATH_MAX];
    snprintf(directory, sizeof directory, SCRATCH_DIRECTORY "/%s", slot->order.attempt.text);
    snprintf(path, sizeof path, "%s/%d.npy", directory, slot->saves++);
    if (!directory_make(directory)) return fail_errno(err, "cannot store an output");
    SCOPED(file_close) int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || !file_write_all(file, header.at, (size_t)span_size(header)) || !write_through(file, data))
        return fail_errno(err, "cannot store an output");
    json_t *place =
        json_pack("{ss sI}", "path", path, "bytes", (json_int_t)span_size(header) + span_size(data));
    return json_object_update_new(entry, place) ? fail_memory(err) : OK;
}

enum status outputs_save(struct slot *slot, struct frame *frame) {
    struct error *err = slot->task.run.err;
    json_auto_t *list = json_array();
    for (int k = 0; k < slot->task.output_count; k++) {
        const struct output *output = &slot->task.outputs[k];
        json_t *entry =
            json_pack("{ss ss so}", "name", output->name, "dtype", dtype_names[output->array.dtype], "shape",
                      array_shape_to_json(&output->array));
        if (json_array_append_new(list, entry)) return fail_memory(err);
        char text[NPY_HEADER_MAX];
        const char *bytes = output->array.data;
        struct span header = {text, text + npy_header(&output->array, text)},
                    data = {bytes, bytes + array_bytes(&output->array)};
        if (span_size(header) + span_size(data) > INLINE_FILE_MAX) {
            TRY(output_write(slot, header, data, entry));
            continue;
        }
        char *room = frame_attach(frame, entry, span_size(header) + span_size(data));
        if (!room) return fail_memory(err);
        memcpy(mempcpy(room, header.at, (size_t)span_size(header)), data.at, (size_t)span_size(data));
    }
    return json_object_set(frame->body, "outputs", list) ? fail_memory(err) : OK;
}
