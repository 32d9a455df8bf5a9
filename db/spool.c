#include "db/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/lock.h"
#include "src/base/protocol.h"

enum { RING_BYTES = 8 << 20, PIECE_BYTES = 512 << 10 };

struct drain {
    struct spool *spool;
    int (*take)(struct spool *spool, const char *bytes, size_t size); /* returns an errno */
    pthread_t thread;
    bool running;
    int64_t taken;
};

struct spool {
    char *ring; /* byte k of the stream is at k % RING_BYTES */
    int64_t room, received;
    gnutls_hash_hd_t hash;
    int file;
    char path[FILE_PATH_MAX];

    pthread_mutex_t mutex; /* guards what follows */
    pthread_cond_t changed;
    int64_t published;
    bool ended;
    int failure;
    struct drain drains[2];
};

static int take_by_hashing(struct spool *spool, const char *bytes, size_t size) {
    return gnutls_hash(spool->hash, bytes, size) ? EIO : 0;
}

/* The disk starts on each piece at once, which leaves little for the final sync. */
static int take_by_writing(struct spool *spool, const char *bytes, size_t size) {
    if (!file_write_all(spool->file, bytes, size)) return errno;
    sync_file_range(spool->file, 0, 0, SYNC_FILE_RANGE_WRITE);
    return 0;
}

static void *drain_run(void *argument) {
    struct drain *drain = argument;
    struct spool *spool = drain->spool;
    LOCKED(&spool->mutex);
    for (;;) {
        while (drain->taken == spool->published && !spool->ended)
            pthread_cond_wait(&spool->changed, &spool->mutex);
        if (drain->taken == spool->published || spool->failure) return NULL;
        int64_t at = drain->taken % RING_BYTES,
                size = MIN(spool->published - drain->taken, MIN(RING_BYTES - at, RING_BYTES / 4));
        pthread_mutex_unlock(&spool->mutex);
        int failure = drain->take(spool, spool->ring + at, (size_t)size);
        pthread_mutex_lock(&spool->mutex);
        if (failure) spool->failure = failure;
        drain->taken += size;
        pthread_cond_broadcast(&spool->changed);
    }
}

enum status spool_open(struct spool **opened, struct error *err) {
    struct spool *spool = *opened = malloc(sizeof *spool);
    if (!spool) return fail_memory(err);
    *spool = (struct spool){.file = -1,
                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .drains = {{spool, take_by_hashing}, {spool, take_by_writing}}};
    return gnutls_hash_init(&spool->hash, GNUTLS_DIG_SHA256) ? fail_memory(err) : OK;
}

static enum status room_grow(struct spool *spool, int64_t room, struct error *err) {
    char *ring = realloc(spool->ring, (size_t)room);
    if (!ring) return fail_memory(err);
    spool->ring = ring;
    spool->room = room;
    return OK;
}

static enum status drains_start(struct spool *spool, struct error *err) {
    TRY(room_grow(spool, RING_BYTES, err));
    snprintf(spool->path, sizeof spool->path, SCRATCH_DIRECTORY "/%s", id_new().text);
    spool->file = open(spool->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (spool->file < 0) return fail_errno(err, "cannot store the upload");
    for (struct drain *drain = spool->drains; drain < spool->drains + 2; drain++) {
        drain->running = pthread_create(&drain->thread, NULL, drain_run, drain) == 0;
        if (!drain->running) return fail_memory(err);
    }
    return OK;
}

/* Hands over what has been received. Unless that is all, waits until the ring has room for another piece. */
static int publish(struct spool *spool, bool ended) {
    LOCKED(&spool->mutex);
    spool->published = spool->received;
    spool->ended = ended;
    pthread_cond_broadcast(&spool->changed);
    while (!ended && !spool->failure &&
           spool->received + PIECE_BYTES - MIN(spool->drains[0].taken, spool->drains[1].taken) > RING_BYTES)
        pthread_cond_wait(&spool->changed, &spool->mutex);
    return spool->failure;
}

enum status spool_add(struct spool *spool, const char *bytes, size_t size, struct error *err) {
    int64_t total = spool->received + (int64_t)size;
    if (total > INLINE_FILE_MAX && !spool->path[0]) TRY(drains_start(spool, err));
    if (total > spool->room && !spool->path[0]) TRY(room_grow(spool, 2 * total, err));
    while (spool->received < total) {
        int64_t piece = MIN(total - spool->received, PIECE_BYTES - spool->received % PIECE_BYTES);
        memcpy(spool->ring + spool->received % RING_BYTES, bytes, (size_t)piece);
        bytes += piece;
        spool->received += piece;
        if (spool->path[0] && spool->received % PIECE_BYTES == 0 && (errno = publish(spool, false)))
            return fail_errno(err, "cannot store the upload");
    }
    return OK;
}

static void drains_stop(struct spool *spool) {
    publish(spool, true);
    for (struct drain *drain = spool->drains; drain < spool->drains + 2; drain++) {
        if (drain->running) pthread_join(drain->thread, NULL);
        drain->running = false;
    }
}

enum status spool_finish(struct spool *spool, bool durable, struct new_file *file, struct error *err) {
    *file = (struct new_file){.bytes = spool->received};
    if (spool->path[0]) {
        drains_stop(spool);
        if ((errno = spool->failure) || (durable && fdatasync(spool->file) != 0))
            return fail_errno(err, "cannot store the upload");
        memcpy(file->path, spool->path, sizeof file->path);
        file_close(&spool->file);
        free(spool->ring);
        spool->ring = NULL;
    } else {
        file->content = spool->received ? spool->ring : "";
        if (take_by_hashing(spool, file->content, (size_t)file->bytes))
            return fail(err, ERR_INTERNAL, "cannot hash the upload");
    }
    unsigned char digest[SHA256_LENGTH / 2];
    gnutls_hash_output(spool->hash, digest);
    hex_encode(digest, sizeof digest, file->sha256);
    return OK;
}

void spool_close(struct spool **closing) {
    struct spool *spool = *closing;
    if (!spool) return;
    drains_stop(spool);
    file_close(&spool->file);
    if (spool->path[0]) unlink(spool->path);
    if (spool->hash) gnutls_hash_deinit(spool->hash, NULL);
    free(spool->ring);
    free(spool);
    *closing = NULL;
}
