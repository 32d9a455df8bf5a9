/* A large stream passes through a ring to a thread that writes it. Another hashes the file behind that one,
 * so that the parts of a form, which arrive faster than one core hashes, are hashed side by side. */
#include "db/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <stdatomic.h>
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
    SHARED_BYTES = 26 << 20,
    OWN_BYTES = 32 << 10, /* a spool may always have this much, so a small job's request never goes to disk */
};

static _Atomic int64_t shared_bytes_used;

struct stage {
    struct spool *spool;
    const struct stage *source;
    int (*take)(struct spool *spool, int64_t offset, size_t size); /* returns an errno */
    pthread_t thread;
    bool running, ended;
    int64_t taken;
};

struct spool {
    char *ring; /* byte k of the stream is at k % RING_BYTES; NULL if it goes straight to the file */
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

static int64_t shared_part(int64_t room) {
    return MAX(0, room - OWN_BYTES);
}

static bool room_grow(struct spool *spool, int64_t room) {
    int64_t more = shared_part(room) - shared_part(spool->room);
    bool is_allowed = atomic_fetch_add(&shared_bytes_used, more) + more <= SHARED_BYTES || more == 0;
    char *ring = is_allowed ? realloc(spool->ring, (size_t)room) : NULL;
    if (!ring) {
        shared_bytes_used -= more;
        return false;
    }
    spool->ring = ring;
    spool->room = room;
    return true;
}

static void room_release(struct spool *spool) {
    free(spool->ring);
    shared_bytes_used -= shared_part(spool->room);
    spool->ring = NULL;
    spool->room = 0;
}

static enum status stage_start(struct stage *stage, struct error *err) {
    stage->running = pthread_create(&stage->thread, NULL, stage_run, stage) == 0;
    return stage->running ? OK : fail_memory(err);
}

static enum status file_open(struct spool *spool, struct error *err) {
    snprintf(spool->path, sizeof spool->path, SCRATCH_DIRECTORY "/%s", id_new().text);
    spool->file = open(spool->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return spool->file < 0 ? fail_errno(err, "cannot store the upload") : OK;
}

/* One piece at a time, so that a crowd of uploads does not take the processors from everybody else. */
static enum status direct_write(struct spool *spool, const char *bytes, size_t size, struct error *err) {
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    LOCKED(&one_at_a_time);
    if (!file_write_all(spool->file, bytes, size)) return fail_errno(err, "cannot store the upload");
    return gnutls_hash(spool->hash, bytes, size) ? fail(err, ERR_INTERNAL, "cannot hash the upload") : OK;
}

enum status spool_keep_on_disk(struct spool *spool, struct error *err) {
    if (spool->path[0]) return OK;
    TRY(file_open(spool, err));
    if (spool->received > 0) TRY(direct_write(spool, spool->ring, (size_t)spool->received, err));
    room_release(spool);
    return OK;
}

/* For a stream that is still in memory, and is about to have `total` bytes. */
static enum status room_make(struct spool *spool, int64_t total, struct error *err) {
    if (total <= spool->room) return OK;
    if (!room_grow(spool, total > INLINE_FILE_MAX ? RING_BYTES : MIN(2 * total, INLINE_FILE_MAX)))
        return spool_keep_on_disk(spool, err);
    if (total <= INLINE_FILE_MAX) return OK;
    TRY(file_open(spool, err));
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
    if (size == 0) return OK;
    int64_t total = spool->received + (int64_t)size;
    if (!spool->path[0]) TRY(room_make(spool, total, err));
    if (!spool->ring) {
        TRY(direct_write(spool, bytes, size, err));
        /* Pages that pile up unwritten would hold up the database's next sync. */
        if (total / PIECE_BYTES > spool->received / PIECE_BYTES)
            sync_file_range(spool->file, 0, 0, SYNC_FILE_RANGE_WRITE);
        spool->received = total;
        return OK;
    }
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
    room_release(spool);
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
    room_release(spool);
    free(spool);
    *closing = NULL;
}
