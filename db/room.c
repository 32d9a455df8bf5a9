#include "db/room.h"

#include <sys/param.h>
#include <sys/statvfs.h>

#include "db/files.h"
#include "db/reserve.h"
#include "db/state.h"
#include "src/base/clock.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/log.h"

#define RECLAIM_SECONDS 0.25
enum {
    SCARCE_BYTES = 32 << 20, /* of free room, below which a disk counts as full */
    SURPLUS_PAGES_MIN = 16,
    SPARE_BYTES = 1 << 20, /* that the database keeps for new rows, */
    SPARE_SHARE = 8,       /* with this share of its size, */
    SPARE_DISK_SHARE = 16, /* but no more than this share of the disk's free room */
};

/* 0 if the file system does not say. */
static int64_t disk_free_bytes(void) {
    struct statvfs disk;
    return statvfs(".", &disk) == 0 ? (int64_t)(disk.f_bavail * disk.f_frsize) : 0;
}

static bool reserve_restore(struct db *db) {
    if (db->has_reserve) return true;
    LOCKED(&db->reserving);
    bool is_whole = reserve_take();
    db->has_reserve = is_whole;
    return is_whole;
}

enum status db_room_check(struct db *db, struct error *err) {
    return reserve_restore(db)
               ? OK
               : fail_errno(err, "the server has no room for anything new; delete jobs or datasets");
}

/* Shrinking moves pages, which is wasted where new rows would soon fill the gaps. */
static enum status surplus_find(struct sql *sql, int64_t *pages) {
    json_auto_t *row = NULL;
    TRY(sql_row(sql, &row,
                "SELECT freelist_count, page_count FROM pragma_freelist_count, pragma_page_count,"
                " pragma_auto_vacuum WHERE auto_vacuum",
                ""));
    int64_t spare = MIN(SPARE_BYTES + json_member_integer(row, "page_count") * SQL_PAGE_BYTES / SPARE_SHARE,
                        disk_free_bytes() / SPARE_DISK_SHARE);
    *pages = json_member_integer(row, "freelist_count") - spare / SQL_PAGE_BYTES;
    return OK;
}

static enum status surplus_read(struct db *db, int64_t *pages, struct error *err) {
    READING(sql, db, err);
    return surplus_find(sql, pages);
}

static enum status shrink_slice(struct sql *sql, void *unused, bool *is_done) {
    (void)unused;
    int64_t pages;
    TRY(surplus_find(sql, &pages));
    for (; pages > 0 && sql_slice_goes_on(sql); pages -= 4)
        TRY(sql_run(sql, "PRAGMA incremental_vacuum(4)", ""));
    *is_done = pages <= 0;
    return OK;
}

static bool database_shrink(struct db *db) {
    struct error err;
    int64_t pages;
    bool is_done;
    if (surplus_read(db, &pages, &err) != OK || pages < SURPLUS_PAGES_MIN) return false;
    enum status status = db_write_slice(db, DRAW_ALL, shrink_slice, NULL, &is_done, &err);
    if (status == ERR_INTERNAL) log_problem("cannot shrink the database: %s", err.detail);
    if (status == OK) db->has_shrunk = true;
    return status == OK;
}

bool room_reclaim_some(struct db *db) {
    bool has_purged = files_purge(db), has_shrunk = database_shrink(db);
    bool must_cut = atomic_exchange(&db->has_shrunk, false) || !db->has_reserve;
    if (must_cut && !writer_log_empty(db)) db->has_shrunk = true;
    reserve_restore(db); /* before results that wait for room can take it */
    return has_purged || has_shrunk;
}

void room_reclaim(struct db *db) {
    double deadline = clock_now() + RECLAIM_SECONDS;
    while (room_reclaim_some(db) && !db->is_stopping &&
           (clock_now() < deadline || disk_free_bytes() < SCARCE_BYTES)) {
    }
}
