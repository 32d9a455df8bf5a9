/* Generated kernels, kept loaded in the cache and as files for the next worker. The files can be deleted at
 * any time. */
#include "src/worker/worker.h"

#include <dirent.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/json.h"

#define KERNELS_DIRECTORY "kernels"
enum { FILES_MAX = 1000, DIGEST_BYTES = SHA256_LENGTH / 2, NAME_MAX_BYTES = 128 };

/* Removes the file that has gone unused the longest, if there are too many. */
static void directory_trim(void) {
    DIR *listing = opendir(KERNELS_DIRECTORY);
    if (!listing) return;
    char oldest[sizeof((struct dirent *)0)->d_name] = "";
    time_t oldest_time = 0;
    int count = 0;
    struct stat facts;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (fstatat(dirfd(listing), entry->d_name, &facts, 0) != 0 || !S_ISREG(facts.st_mode)) continue;
        if (count++ && facts.st_mtime >= oldest_time) continue;
        oldest_time = facts.st_mtime;
        snprintf(oldest, sizeof oldest, "%s", entry->d_name);
    }
    if (count > FILES_MAX) unlinkat(dirfd(listing), oldest, 0);
    closedir(listing);
}

/* The file ends in its own hash, since the driver trusts what it is given. If it cannot be written, the next
 * worker compiles again. */
static void file_store(const struct slot *slot, const char *path, struct span binary) {
    char temporary[NAME_MAX_BYTES];
    unsigned char digest[DIGEST_BYTES];
    snprintf(temporary, sizeof temporary, KERNELS_DIRECTORY "/%s", slot->order.attempt.text);
    SCOPED(file_close)
    int file = directory_make(KERNELS_DIRECTORY)
                   ? open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)
                   : -1;
    if (file < 0) return;
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, binary.at, (size_t)span_size(binary), digest) ||
        !file_write_all(file, binary.at, (size_t)span_size(binary)) ||
        !file_write_all(file, digest, sizeof digest) || rename(temporary, path) != 0)
        unlink(temporary);
    directory_trim();
}

static bool file_fetch(struct arena *arena, const char *path, struct span *binary) {
    int64_t size;
    unsigned char digest[DIGEST_BYTES];
    if (utimensat(AT_FDCWD, path, NULL, 0) != 0 || arena_map_file(arena, path, &binary->at, &size) != OK ||
        size <= DIGEST_BYTES)
        return false;
    binary->end = binary->at + size - DIGEST_BYTES;
    return gnutls_hash_fast(GNUTLS_DIG_SHA256, binary->at, (size_t)span_size(*binary), digest) == 0 &&
           memcmp(digest, binary->end, sizeof digest) == 0;
}

static bool is_over(const void *run) {
    return run_is_over(run);
}

static enum status kernel_make(struct slot *slot, const char *source, const char *name,
                               struct cached *cached) {
    struct run *run = &slot->task.run;
    const struct grid_backend *backend = run->backend->grid;
    char path[NAME_MAX_BYTES];
    struct span binary;
    snprintf(path, sizeof path, KERNELS_DIRECTORY "/%s", name);
    cached->release = backend->unload;
    SCRATCH(scratch, run->host);
    if (file_fetch(&scratch, path, &binary) && (cached->value = backend->load(binary))) return OK;
    enum status status = backend->compile(source, is_over, run, &scratch, &binary);
    TRY(status == ERR_CANCELLED ? run_poll(run) : status);
    file_store(slot, path, binary);
    cached->value = backend->load(binary);
    return cached->value ? OK : fail(run->err, ERR_INTERNAL, "the GPU's driver refused the model's kernel");
}

enum status kernel_find(struct task *task, const char *source, void **kernel) {
    char owner[sizeof((struct worker *)0)->model +
               NAME_MAX_BYTES]; /* with the model, since GPUs of several may share the files */
    snprintf(owner, sizeof owner, "%s/%s", json_member_text(task->order->body, "owner"),
             ((struct slot *)task)->worker->model);
    unsigned char digest[DIGEST_BYTES];
    char name[SHA256_LENGTH + 1];
    if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, owner, strlen(owner), source, strlen(source), digest))
        return fail_memory(task->run.err);
    hex_encode(digest, sizeof digest, name);
    enum run_stage stage = task->run.stage;
    run_enter(&task->run, STAGE_SETUP);
    struct cached *cached;
    TRY(cache_open(task, json_pack("[s s]", "kernel", name), &cached));
    if (!cached->value) {
        TRY(kernel_make((struct slot *)task, source, name, cached));
        TRY(cache_publish(task, cached));
    }
    *kernel = cached->value;
    run_enter(&task->run, stage);
    return OK;
}
