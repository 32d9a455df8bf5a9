#include "src/formats/zip.h"

#include <minizip/unzip.h>
#include <stdio.h>
#include <sys/param.h>

#include "src/base/parallel.h"

enum { STEP_BYTES = 8 << 20, CRC_PIECES = 64, DEFLATE_RATIO_MAX = 1032 };

static voidpf memory_open(voidpf opaque, const void *name, int mode) {
    (void)opaque, (void)mode;
    const struct span *file = name;
    return fmemopen((void *)file->at, (size_t)span_size(*file), "r");
}

static unzFile archive_open(const struct span *file) {
    zlib_filefunc64_def functions;
    fill_fopen64_filefunc(&functions);
    functions.zopen64_file = memory_open;
    return unzOpen2_64(file, &functions);
}

static void archive_close(unzFile *archive) {
    if (*archive) unzClose(*archive);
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
    struct {
        unz64_file_pos place;
        char *inflated; /* NULL for a stored member */
    } packed[ZIP_MEMBERS_MAX];
};

/* Each compressed member has a thread, and an archive handle, of its own. Returns the member if it is
 * damaged. */
static int64_t member_inflate(void *context, int64_t member, int64_t end) {
    (void)end;
    const struct unpacking *work = context;
    char *to = work->packed[member].inflated;
    if (!to) return -1;
    SCOPED(archive_close) unzFile archive = archive_open(&work->file);
    if (!archive || unzGoToFilePos64(archive, &work->packed[member].place) || unzOpenCurrentFile(archive))
        return member;
    for (const char *last = work->members[member].bytes.end; to < last;) {
        int got = unzReadCurrentFile(archive, to, (unsigned)MIN(last - to, STEP_BYTES));
        if (got <= 0 || run_is_over(work->run)) return member;
        to += got;
    }
    return unzCloseCurrentFile(archive) == UNZ_OK ? -1 : member;
}

static enum status damaged(struct error *err, const struct zip_member *member) {
    return fail(err, ERR_INVALID, "the zip archive is damaged in its member \"%s\"", member->name);
}

static enum status member_locate(struct unpacking *work, struct arena *arena, unzFile archive, int index) {
    struct zip_member *member = &work->members[index];
    struct error *err = work->run->err;
    *member = (struct zip_member){0};
    unz_file_info64 facts;
    if (unzGetCurrentFileInfo64(archive, &facts, member->name, ZIP_NAME_MAX - 1, NULL, 0, NULL, 0) ||
        unzGetFilePos64(archive, &work->packed[index].place) || unzOpenCurrentFile(archive))
        return damaged(err, member);
    uint64_t start = unzGetCurrentFileZStreamPos64(archive), size = facts.uncompressed_size,
             whole = (uint64_t)span_size(work->file);
    if (facts.compression_method == 0) {
        if (start > whole || size > whole - start) return damaged(err, member);
        member->bytes = (struct span){work->file.at + start, work->file.at + start + size};
        return checksum_of(member->bytes) == facts.crc ? OK : damaged(err, member);
    }
    if (size / DEFLATE_RATIO_MAX > whole) return damaged(err, member);
    TRY(ALLOC(arena, work->packed[index].inflated, (int64_t)size));
    member->bytes = (struct span){work->packed[index].inflated, work->packed[index].inflated + size};
    return OK;
}

enum status zip_read(struct run *run, struct arena *arena, struct span file,
                     struct zip_member members[ZIP_MEMBERS_MAX], int *count) {
    SCOPED(archive_close) unzFile archive = archive_open(&file);
    if (!archive)
        return fail(run->err, ERR_INVALID,
                    "the zip archive is truncated or damaged: its %lld bytes do not end in a directory",
                    (long long)span_size(file));
    struct unpacking work = {.run = run, .file = file, .members = members};
    *count = 0;
    for (int next = unzGoToFirstFile(archive); next != UNZ_END_OF_LIST_OF_FILE;
         next = unzGoToNextFile(archive)) {
        if (next != UNZ_OK) return fail(run->err, ERR_INVALID, "the zip archive's directory is damaged");
        if (*count == ZIP_MEMBERS_MAX)
            return fail(run->err, ERR_INVALID,
                        "the zip archive has more than %d members; send one array or matrix",
                        ZIP_MEMBERS_MAX);
        TRY(member_locate(&work, arena, archive, (*count)++));
    }
    int64_t bad = parallel_find(*count, 1, member_inflate, &work);
    TRY(run_poll(run));
    return bad < 0 ? OK : damaged(run->err, &members[bad]);
}
