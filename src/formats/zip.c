/* libzip reads the directory. libdeflate inflates and checks the members, several times faster than libzip
 * would. */
#include "src/formats/zip.h"

#include <libdeflate.h>
#include <stdio.h>
#include <sys/param.h>
#include <zip.h>
#include <zlib.h>

#include "src/base/parallel.h"
#include "src/formats/contents.h"

enum { CRC_PIECES = 64 };

struct archive {
    double unpacked; /* bytes */
    struct span file;
    zip_source_t *source;
    zip_t *zip;
    struct zip_member *members;
    struct {
        struct span deflated; /* empty for a stored member */
        uint32_t crc;
    } packed[ZIP_MEMBERS_MAX];
};

static void archive_close(struct archive *archive) {
    if (archive->zip)
        zip_discard(archive->zip);
    else
        zip_source_free(archive->source);
}

struct checksum {
    const char *bytes;
    int64_t grain;
    uint32_t piece[CRC_PIECES];
};

static void checksum_piece(void *context, int64_t begin, int64_t end) {
    struct checksum *sum = context;
    sum->piece[begin / sum->grain] = libdeflate_crc32(0, sum->bytes + begin, (size_t)(end - begin));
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

/* Returns the member if it is damaged. */
static int64_t member_inflate(void *context, int64_t member, int64_t end) {
    (void)end;
    const struct archive *archive = context;
    struct span from = archive->packed[member].deflated, to = archive->members[member].bytes;
    if (span_size(from) == 0) return -1;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool inflated =
        inflater && libdeflate_deflate_decompress(inflater, from.at, (size_t)span_size(from), (void *)to.at,
                                                  (size_t)span_size(to), NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return inflated ? -1 : member;
}

static enum status damaged(struct error *err, const struct zip_member *member) {
    return fail(err, ERR_INVALID, "the zip archive is damaged in its member \"%s\"", member->name);
}

/* The library does not say where a member starts, but reading its first byte shows it. The CRC confirms the
 * place. */
static uint64_t member_start(const struct archive *archive, int index) {
    zip_file_t *member = zip_fopen_index(archive->zip, (zip_uint64_t)index, ZIP_FL_COMPRESSED);
    uint64_t start = member && zip_fread(member, &(char){0}, 1) == 1
                         ? (uint64_t)zip_source_tell(archive->source) - 1
                         : UINT64_MAX;
    if (member) zip_fclose(member);
    return start;
}

static enum status member_locate(struct run *run, struct archive *archive, struct arena *arena, int index) {
    struct error *err = run->err;
    struct zip_member *member = &archive->members[index];
    *member = (struct zip_member){.bytes = {archive->file.at, archive->file.at}};
    zip_stat_t facts;
    if (zip_stat_index(archive->zip, (zip_uint64_t)index, 0, &facts) != 0) return damaged(err, member);
    snprintf(member->name, sizeof member->name, "%s", facts.name);
    if (facts.encryption_method != ZIP_EM_NONE ||
        (facts.comp_method != ZIP_CM_STORE && facts.comp_method != ZIP_CM_DEFLATE))
        return fail(err, ERR_INVALID,
                    "the zip member \"%s\" is encrypted, or compressed by another method than deflate",
                    member->name);
    if (facts.size == 0) return OK;
    uint64_t start = member_start(archive, index), whole = (uint64_t)span_size(archive->file);
    if (start > whole || facts.comp_size > whole - start || facts.size / DEFLATE_RATIO_MAX >= facts.comp_size)
        return damaged(err, member);
    member->bytes = (struct span){archive->file.at + start, archive->file.at + start + facts.comp_size};
    archive->packed[index].crc = facts.crc;
    if (facts.comp_method == ZIP_CM_STORE) return OK;
    char *inflated;
    TRY(unpacked_check(run, archive->unpacked += (double)facts.size));
    TRY(ALLOC(arena, inflated, (int64_t)facts.size));
    archive->packed[index].deflated = member->bytes;
    member->bytes = (struct span){inflated, inflated + facts.size};
    return OK;
}

enum status zip_read(struct run *run, struct arena *arena, struct span file,
                     struct zip_member members[ZIP_MEMBERS_MAX], int *count) {
    SCOPED(archive_close) struct archive archive = {.file = file, .members = members};
    archive.source = zip_source_buffer_create(file.at, (zip_uint64_t)span_size(file), 0, NULL);
    if (archive.source) archive.zip = zip_open_from_source(archive.source, ZIP_RDONLY, NULL);
    if (!archive.zip)
        return fail(run->err, ERR_INVALID,
                    "the zip archive is truncated or damaged: its %lld bytes do not end in a directory",
                    (long long)span_size(file));
    if (zip_get_num_entries(archive.zip, 0) > ZIP_MEMBERS_MAX)
        return fail(run->err, ERR_INVALID,
                    "the zip archive has more than %d members; send one array or matrix", ZIP_MEMBERS_MAX);
    *count = (int)zip_get_num_entries(archive.zip, 0);
    for (int index = 0; index < *count; index++) TRY(member_locate(run, &archive, arena, index));
    int64_t bad = parallel_find(*count, 1, member_inflate, &archive);
    for (int index = 0; index < *count && bad < 0; index++)
        if (checksum_of(members[index].bytes) != archive.packed[index].crc) bad = index;
    return bad < 0 ? run_poll(run) : damaged(run->err, &members[bad]);
}
