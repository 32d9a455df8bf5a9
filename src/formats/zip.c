#include "src/formats/zip.h"

#include <stdio.h>
#include <sys/param.h>
#include <zip.h>
#include <zlib.h>

#include "src/base/parallel.h"

enum { STEP_BYTES = 8 << 20, CRC_PIECES = 64, DEFLATE_RATIO_MAX = 1032 };

struct archive {
    zip_source_t *source;
    zip_t *zip; /* NULL if the file is not a whole archive */
    zip_file_t *member;
};

static struct archive archive_open(struct span file) {
    struct archive archive = {.source =
                                  zip_source_buffer_create(file.at, (zip_uint64_t)span_size(file), 0, NULL)};
    if (archive.source) archive.zip = zip_open_from_source(archive.source, ZIP_RDONLY, NULL);
    return archive;
}

static bool member_open(struct archive *archive, int64_t index) {
    if (archive->member) zip_fclose(archive->member);
    archive->member = archive->zip ? zip_fopen_index(archive->zip, (zip_uint64_t)index, 0) : NULL;
    return archive->member;
}

static void archive_close(struct archive *archive) {
    if (archive->member) zip_fclose(archive->member);
    if (archive->zip)
        zip_discard(archive->zip);
    else
        zip_source_free(archive->source);
}

struct checksum {
    const char *bytes;
    int64_t grain;
    uLong piece[CRC_PIECES];
};

static void checksum_piece(void *context, int64_t begin, int64_t end) {
    struct checksum *sum = context;
    sum->piece[begin / sum->grain] = crc32_z(0, (const Bytef *)sum->bytes + begin, (size_t)(end - begin));
}

static uLong checksum_of(struct span bytes) {
    int64_t size = span_size(bytes);
    struct checksum sum = {bytes.at, MAX(1 << 20, howmany(size, CRC_PIECES)), {0}};
    parallel_for(size, sum.grain, checksum_piece, &sum);
    uLong crc = 0;
    for (int64_t at = 0; at < size; at += sum.grain)
        crc = crc32_combine(crc, sum.piece[at / sum.grain], MIN(sum.grain, size - at));
    return crc;
}

struct unpacking {
    struct run *run;
    struct span file;
    struct zip_member *members;
    char *inflated[ZIP_MEMBERS_MAX]; /* NULL for a stored member */
};

/* Each compressed member has a thread, and an archive handle, of its own. Returns the member if it is
 * damaged. */
static int64_t member_inflate(void *context, int64_t member, int64_t end) {
    (void)end;
    const struct unpacking *work = context;
    char *to = work->inflated[member];
    if (!to) return -1;
    SCOPED(archive_close) struct archive archive = archive_open(work->file);
    if (!member_open(&archive, member)) return member;
    for (const char *last = work->members[member].bytes.end; to < last;) {
        zip_int64_t got = zip_fread(archive.member, to, (zip_uint64_t)MIN(last - to, STEP_BYTES));
        if (got <= 0 || run_is_over(work->run)) return member;
        to += got;
    }
    return zip_fread(archive.member, &(char){0}, 1) == 0 ? -1 : member; /* the CRC is checked at the end */
}

static enum status damaged(struct error *err, const struct zip_member *member) {
    return fail(err, ERR_INVALID, "the zip archive is damaged in its member \"%s\"", member->name);
}

static enum status member_locate(struct unpacking *work, struct arena *arena, struct archive *archive,
                                 int index) {
    struct zip_member *member = &work->members[index];
    struct error *err = work->run->err;
    *member = (struct zip_member){.bytes = {work->file.at, work->file.at}};
    zip_stat_t facts;
    if (zip_stat_index(archive->zip, (zip_uint64_t)index, 0, &facts) != 0) return damaged(err, member);
    snprintf(member->name, sizeof member->name, "%s", facts.name);
    uint64_t whole = (uint64_t)span_size(work->file);
    if (facts.size == 0) return OK;
    if (facts.comp_method != ZIP_CM_STORE) {
        if (facts.size / DEFLATE_RATIO_MAX > whole) return damaged(err, member);
        TRY(ALLOC(arena, work->inflated[index], (int64_t)facts.size));
        member->bytes = (struct span){work->inflated[index], work->inflated[index] + facts.size};
        return OK;
    }
    /* The library does not say where a member starts, but reading its first byte shows it. The CRC confirms
     * the place. */
    if (!member_open(archive, index) || zip_fread(archive->member, &(char){0}, 1) != 1)
        return damaged(err, member);
    uint64_t start = (uint64_t)zip_source_tell(archive->source) - 1;
    if (start > whole || facts.size > whole - start) return damaged(err, member);
    member->bytes = (struct span){work->file.at + start, work->file.at + start + facts.size};
    return checksum_of(member->bytes) == facts.crc ? OK : damaged(err, member);
}

enum status zip_read(struct run *run, struct arena *arena, struct span file,
                     struct zip_member members[ZIP_MEMBERS_MAX], int *count) {
    SCOPED(archive_close) struct archive archive = archive_open(file);
    if (!archive.zip)
        return fail(run->err, ERR_INVALID,
                    "the zip archive is truncated or damaged: its %lld bytes do not end in a directory",
                    (long long)span_size(file));
    if (zip_get_num_entries(archive.zip, 0) > ZIP_MEMBERS_MAX)
        return fail(run->err, ERR_INVALID,
                    "the zip archive has more than %d members; send one array or matrix", ZIP_MEMBERS_MAX);
    *count = (int)zip_get_num_entries(archive.zip, 0);
    struct unpacking work = {.run = run, .file = file, .members = members};
    for (int index = 0; index < *count; index++) TRY(member_locate(&work, arena, &archive, index));
    int64_t bad = parallel_find(*count, 1, member_inflate, &work);
    TRY(run_poll(run));
    return bad < 0 ? OK : damaged(run->err, &members[bad]);
}
