/* What db.c, writer.c and room.c share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "db/db.h"

struct db {
    int lock;
    atomic_bool is_stopping, has_news;

    pthread_mutex_t mutex; /* guards what follows */
    struct sql *idle_readers;
    int idle_reader_count;
    json_t *held_batches;                   /* each id → how many hold off its expiry */
    STAILQ_HEAD(write_list, write) waiting; /* for the next group commit */
    int64_t turns_asked, turns_served;      /* of those who want the writer alone */
    pthread_cond_t turn_ended;
    bool is_writing, was_alone; /* the latter of whoever had the writer last */

    /* For whoever has the writer. */
    struct sql *writer;  /* also the only one to checkpoint, which older SQLite needs to be safe */
    int slice_reduction; /* a slice's steps are halved this many times, to fit a full disk */

    pthread_mutex_t reserving;
    atomic_bool has_reserve, has_shrunk; /* the latter until the file has been cut to its new size */
};

/* Moves the log into the database, between other changes. False if readers were in the way. */
bool writer_log_empty(struct db *db);
