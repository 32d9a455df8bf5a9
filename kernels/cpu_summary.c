/* Summaries of lines on the CPU. The pieces depend on the shape alone, so the bits do not depend on the
 * threads. */
#include "kernels/cpu.h"

#include <sys/param.h>

#include "src/base/parallel.h"

/* A strand across rows is short, so that the next line's finds those rows in the cache. */
enum { STRAND = 4096, STRAND_ACROSS_ROWS = 64, PIECES_MAX = 256, PIECE_VALUES = 1 << 16, BLOCK_LINES = 64 };

struct summarising {
    const struct summary_args *args;
    int64_t lines, parts, part_length;
    struct summary *partial;
};

/* Items run over the lines of one part, and then those of the next. */
static void items_summarise(void *context, int64_t begin, int64_t end) {
    const struct summarising *job = context;
    const struct summary_args args = *job->args;
    int64_t strand = args.inner == 1 ? STRAND : STRAND_ACROSS_ROWS;
    for (int64_t item = begin; item < end; item++) job->partial[item] = summary_empty();
    for (int64_t done = 0; done < job->part_length; done += strand) {
        for (int64_t item = begin; item < end; item++) {
            int64_t first = item / job->lines * job->part_length + done,
                    count = MIN(strand, MIN(job->part_length - done, args.length - first));
            if (count > 0)
                summary_merge(&job->partial[item],
                              summary_of_strand(&args, item % job->lines, first, 1, (int32_t)count),
                              args.wants_squares);
        }
    }
}

enum status cpu_summarise(struct stream *stream, struct arena *scratch, const struct summary_args *args,
                          struct summary *lines) {
    (void)stream;
    int64_t count = args->outer * args->inner, together = args->inner == 1 ? 1 : MIN(count, BLOCK_LINES);
    int64_t parts = MAX(1, MIN(PIECES_MAX * together / count, args->length * together / PIECE_VALUES));
    struct summarising job = {args, count, parts, howmany(args->length, parts), lines};
    if (parts > 1) TRY(ALLOC(scratch, job.partial, count * parts));
    parallel_for(count * parts, MAX(together, PIECE_VALUES / job.part_length), items_summarise, &job);
    for (int64_t line = 0; line < count && parts > 1; line++) {
        lines[line] = summary_empty();
        for (int64_t part = 0; part < parts; part++)
            summary_merge(&lines[line], job.partial[part * count + line], args->wants_squares);
    }
    return OK;
}

enum { TILE_COLUMNS = 2048 };

struct margining {
    const struct margins_args *args;
    int64_t band_rows;
    struct summary *partial;
};

static void tile_summarise(void *context, int64_t item, int64_t end) {
    (void)end;
    const struct margining *job = context;
    const struct margins_args args = *job->args;
    int64_t band = item / args.tiles, tile = item % args.tiles, first = tile * TILE_COLUMNS,
            width = MIN(TILE_COLUMNS, args.box.length - first),
            row_end = MIN(args.box.outer, (band + 1) * job->band_rows);
    double across[TILE_COLUMNS] = {0};
    struct summary own = summary_empty();
    for (int64_t row = band * job->band_rows; row < row_end; row += STRAND_ACROSS_ROWS) {
        for (int64_t done = 0; done < width; done += SUMMARY_BATCH) {
            struct margin_path path = {{0, 1},  tile, first + done,
                                       row,     1,    (int32_t)MIN(STRAND_ACROSS_ROWS, row_end - row),
                                       done > 0};
            summary_merge(&own, summary_of_path(&args, path, across + done), args.box.wants_squares);
        }
    }
    job->partial[item] = own;
    memcpy(args.column_parts + band * args.box.length + first, across, sizeof *across * (size_t)width);
}

enum status cpu_margins(struct stream *stream, struct arena *scratch, struct margins_args *args,
                        struct summary *whole) {
    (void)stream;
    int64_t rows = args->box.outer, columns = args->box.length;
    args->tiles = howmany(columns, TILE_COLUMNS);
    struct margining job = {
        args, MAX(howmany(rows * args->tiles, PIECES_MAX), PIECE_VALUES / MIN(columns, TILE_COLUMNS))};
    args->bands = howmany(rows, job.band_rows);
    TRY(ALLOC(scratch, args->row_parts, args->tiles * rows));
    TRY(ALLOC(scratch, args->column_parts, args->bands * columns));
    TRY(ALLOC(scratch, job.partial, args->tiles * args->bands));
    parallel_for(args->tiles * args->bands, 1, tile_summarise, &job);
    *whole = summary_empty();
    for (int64_t item = 0; item < args->tiles * args->bands; item++)
        summary_merge(whole, job.partial[item], args->box.wants_squares);
    return OK;
}
