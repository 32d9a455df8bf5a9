/* A large stream passes through a ring to a thread that writes it. Another hashes the file behind that one,
 * so that the parts of a form, which arrive faster than one core hashes, are hashed side by side. */
#include "db/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/lock.h"
#include "src/base/protocol.h"

enum {
    RING_BYTES = 8 << 20,
    PIECE_BYTES = 512 << 10,  /* a multiple of any page size */
    UNHASHED_MAX = 512 << 20, /* so that it is still in the page cache */
};

struct stage {
    struct spool *spool;
    const struct stage *source;
    int (*take)(struct spool *spool, int64_t offset, size_t size); /* returns an errno */
    pthread_t thread;
    bool running, ended;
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
    int failure;
    struct stage receiving, writing, hashing;
};

/* The disk starts on each piece at once, which leaves little for the final sync. */
static int take_by_writing(struct spool *spool, int64_t offset, size_t size) {
    if (!file_write_all(spool->file, spool->ring + offset % RING_BYTES, size)) return errno;
    sync_file_range(spool->file, 0, 0, SYNC_FILE_RANGE_WRITE);
    return 0;
}

static int take_by_hashing(struct spool *spool, int64_t offset, size_t size) {
    void *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, spool->file, offset);
    if (bytes == MAP_FAILED) return errno;
    int failure = gnutls_hash(spool->hash, bytes, size) ? EIO : 0;
    munmap(bytes, size);
    return failure;
}

static void *stage_run(void *argument) {
    struct stage *stage = argument;
    struct spool *spool = stage->spool;
    LOCKED(&spool->mutex);
    while (!stage->ended) {
        while (stage->taken == stage->source->taken && !stage->source->ended)
            pthread_cond_wait(&spool->changed, &spool->mutex);
        int64_t size = MIN(stage->source->taken - stage->taken,
                           MIN(RING_BYTES - stage->taken % RING_BYTES, RING_BYTES / 4));
        stage->ended = size == 0 || spool->failure;
        pthread_mutex_unlock(&spool->mutex);
        int failure = stage->ended ? 0 : stage->take(spool, stage->taken, (size_t)size);
        pthread_mutex_lock(&spool->mutex);
        if (failure) spool->failure = failure;
        stage->taken += size;
        pthread_cond_broadcast(&spool->changed);
    }
    return NULL;
}

static void stage_join(struct stage *stage) {
    if (stage->running) pthread_join(stage->thread, NULL);
    stage->running = false;
}

enum status spool_open(struct spool **opened, struct error *err) {
    struct spool *spool = *opened = malloc(sizeof *spool);
    if (!spool) return fail_memory(err);
    *spool = (struct spool){.file = -1,
                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .writing = {spool, &spool->receiving, take_by_writing},
                            .hashing = {spool, &spool->writing, take_by_hashing}};
    return gnutls_hash_init(&spool->hash, GNUTLS_DIG_SHA256) ? fail_memory(err) : OK;
}

static enum status room_grow(struct spool *spool, int64_t room, struct error *err) {
    char *ring = realloc(spool->ring, (size_t)room);
    if (!ring) return fail_memory(err);
    spool->ring = ring;
    spool->room = room;
    return OK;
}

static enum status stage_start(struct stage *stage, struct error *err) {
    stage->running = pthread_create(&stage->thread, NULL, stage_run, stage) == 0;
    return stage->running ? OK : fail_memory(err);
}

static enum status file_begin(struct spool *spool, struct error *err) {
    TRY(room_grow(spool, RING_BYTES, err));
    snprintf(spool->path, sizeof spool->path, SCRATCH_DIRECTORY "/%s", id_new().text);
    spool->file = open(spool->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (spool->file < 0) return fail_errno(err, "cannot store the upload");
    TRY(stage_start(&spool->writing, err));
    return stage_start(&spool->hashing, err);
}

/* Hands over what has been received. Unless that is all, waits until there is room for another piece. */
static int publish(struct spool *spool, bool ended) {
    LOCKED(&spool->mutex);
    spool->receiving.taken = spool->received;
    spool->receiving.ended = ended;
    pthread_cond_broadcast(&spool->changed);
    while (!ended && !spool->failure &&
           (spool->received + PIECE_BYTES - spool->writing.taken > RING_BYTES ||
            spool->received - spool->hashing.taken > UNHASHED_MAX))
        pthread_cond_wait(&spool->changed, &spool->mutex);
    return spool->failure;
}

enum status spool_add(struct spool *spool, const char *bytes, size_t size, struct error *err) {
    int64_t total = spool->received + (int64_t)size;
    if (total > INLINE_FILE_MAX && !spool->path[0]) TRY(file_begin(spool, err));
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

void spool_end(struct spool *spool) {
    if (!spool->path[0]) return;
    publish(spool, true);
    stage_join(&spool->writing);
    free(spool->ring);
    spool->ring = NULL;
}

enum status spool_finish(struct spool *spool, bool durable, struct new_file *file, struct error *err) {
    *file = (struct new_file){.bytes = spool->received};
    if (spool->path[0]) {
        spool_end(spool);
        if (durable && fdatasync(spool->file) != 0) return fail_errno(err, "cannot store the upload");
        stage_join(&spool->hashing);
        if ((errno = spool->failure)) return fail_errno(err, "cannot store the upload");
        memcpy(file->path, spool->path, sizeof file->path);
        file_close(&spool->file);
    } else {
        file->content = spool->received ? spool->ring : "";
        if (gnutls_hash(spool->hash, file->content, (size_t)file->bytes))
            return fail(err, ERR_INTERNAL, "cannot hash the upload");
    }
    unsigned char digest[SHA256_LENGTH / 2];
    gnutls_hash_output(spool->hash, digest);
    hex_encode(digest, sizeof digest, file->sha256);
    return OK;
}

static void stages_abandon(struct spool *spool) {
    LOCKED(&spool->mutex);
    spool->failure = ECANCELED;
}

void spool_close(struct spool **closing) {
    struct spool *spool = *closing;
    if (!spool) return;
    stages_abandon(spool);
    spool_end(spool);
    stage_join(&spool->hashing);
    file_close(&spool->file);
    if (spool->path[0]) unlink(spool->path);
    if (spool->hash) gnutls_hash_deinit(spool->hash, NULL);
    free(spool->ring);
    free(spool);
    *closing = NULL;
}
