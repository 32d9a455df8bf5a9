#include "db/reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "src/base/file.h"

enum {
    LOG_BYTES = 8 << 20,
    FILE_BYTES = 24 << 20,
    DISK_SHARE = 16, /* that each part takes at most */
    PIECES = 32,
    PIECES_FOR_DELETIONS = 8,
};

static int64_t part_bytes(int64_t most) {
    struct statvfs disk;
    bool is_known = statvfs(".", &disk) == 0 && disk.f_blocks > 0;
    return is_known ? MIN(most, (int64_t)(disk.f_blocks * disk.f_frsize / DISK_SHARE)) : most;
}

int64_t reserve_log_bytes(void) {
    return part_bytes(LOG_BYTES);
}

/* SQLite keeps no lock on the log, which closing it would drop. Its length must stay SQLite's business. */
static bool log_allocate(void) {
    SCOPED(file_close) int log = open(LOG_FILE, O_WRONLY | O_CLOEXEC);
    if (log < 0) return false;
    off_t piece = reserve_log_bytes() / PIECES;
    for (int k = 0; k < PIECES; k++)
        if (fallocate(log, FALLOC_FL_KEEP_SIZE, k * piece, piece) != 0) return errno == EOPNOTSUPP;
    return true;
}

bool reserve_take(void) {
    if (!log_allocate()) return false;
    SCOPED(file_close) int file = open(RESERVE_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) return false;
    off_t piece = part_bytes(FILE_BYTES) / PIECES;
    for (int k = 0; k < PIECES; k++)
        if ((errno = posix_fallocate(file, k * piece, piece))) return false;
    return true;
}

bool reserve_release_piece(enum draw draw) {
    off_t piece = part_bytes(FILE_BYTES) / PIECES, kept = draw == DRAW_ALL ? 0 : PIECES_FOR_DELETIONS * piece;
    struct stat facts;
    return stat(RESERVE_FILE, &facts) == 0 && facts.st_size > kept &&
           truncate(RESERVE_FILE, MAX(kept, facts.st_size - piece)) == 0;
}

bool reserve_log_empty(struct sql *writer, int wait_ms) {
    struct stat facts;
    bool is_cut = stat(LOG_FILE, &facts) == 0 && facts.st_size > reserve_log_bytes();
    bool is_empty = sql_log_empty(writer, is_cut, wait_ms);
    if (is_cut) log_allocate();
    return is_empty;
}
