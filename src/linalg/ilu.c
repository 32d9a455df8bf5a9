#include "src/linalg/ilu.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/linalg/algebra.h"

/* Each level is a launch. Beyond this many, a colouring's weaker factors are still quicker. */
enum { NATURAL_LEVELS_MAX = 64, NATURAL_ROWS_MAX = 4096 };
/* Entries that are visited between two polls, which is about a millisecond. */
enum { POLL_WORK = 1 << 20 };
/* A pivot below this share of its row is replaced, which keeps the factors finite. */
#define PIVOT_SHARE_MIN 1e-10

/* Polls whenever enough work has been done. A row may be of any length, so counting rows would not do. */
struct pace {
    struct run *run;
    int64_t work;
};

static enum status pace_keep(struct pace *pace, const struct csr *a, int64_t row) {
    pace->work += 1 + a->row_start[row + 1] - a->row_start[row];
    if (pace->work < POLL_WORK) return OK;
    pace->work = 0;
    return run_poll(pace->run);
}

struct schedule {
    int32_t *level;    /* of each unknown */
    int32_t *sequence; /* the unknowns in the order of elimination */
    int32_t *rank;     /* undoes that */
    int64_t level_count;
};

/* A row comes after each earlier row that it touches or is touched by, so one schedule serves both triangles.
 */
static enum status levels_find(struct pace *pace, const struct csr *a, struct schedule *schedule) {
    int32_t *level = memset(schedule->level, 0, sizeof *level * (size_t)a->rows);
    schedule->level_count = 1;
    for (int32_t t = 0; t < a->rows; t++) schedule->rank[schedule->sequence[t]] = t;
    for (int32_t t = 0; t < a->rows; t++) {
        int32_t i = schedule->sequence[t];
        for (int64_t e = a->row_start[i]; e < a->row_start[i + 1]; e++)
            if (schedule->rank[a->column[e]] < t) level[i] = MAX(level[i], level[a->column[e]] + 1);
        for (int64_t e = a->row_start[i]; e < a->row_start[i + 1]; e++)
            if (schedule->rank[a->column[e]] > t)
                level[a->column[e]] = MAX(level[a->column[e]], level[i] + 1);
        schedule->level_count = MAX(schedule->level_count, level[i] + 1);
        TRY(pace_keep(pace, a, i));
    }
    return OK;
}

/* Greedy colouring, into `level`. Rows that need more than 64 colours share the last, and levels_find sorts
 * them out. */
static enum status colours_find(struct pace *pace, const struct csr *a, struct schedule *schedule,
                                uint64_t *taken) {
    enum { COLOURS = 64 };
    memset(taken, 0, sizeof *taken * (size_t)a->rows);
    for (int32_t t = 0; t < a->rows; t++) {
        int32_t i = schedule->sequence[t];
        for (int64_t e = a->row_start[i]; e < a->row_start[i + 1]; e++)
            if (schedule->rank[a->column[e]] < t) taken[i] |= UINT64_C(1) << schedule->level[a->column[e]];
        schedule->level[i] = __builtin_ctzll(~taken[i] | UINT64_C(1) << (COLOURS - 1));
        for (int64_t e = a->row_start[i]; e < a->row_start[i + 1]; e++)
            taken[a->column[e]] |= UINT64_C(1) << schedule->level[i];
        TRY(pace_keep(pace, a, i));
    }
    schedule->level_count = COLOURS;
    return OK;
}

/* A stable sort of the sequence by level. */
static enum status sequence_sort(struct arena *arena, int64_t rows, struct schedule *schedule,
                                 int64_t **level_start) {
    TRY(ALLOC(arena, *level_start, schedule->level_count + 2));
    int64_t *start = memset(*level_start, 0, sizeof *start * (size_t)(schedule->level_count + 2));
    for (int64_t i = 0; i < rows; i++) start[schedule->level[i] + 2]++;
    for (int64_t level = 0; level < schedule->level_count; level++) start[level + 2] += start[level + 1];
    for (int64_t t = 0; t < rows; t++)
        schedule->rank[schedule->sequence[t]] = (int32_t)start[schedule->level[schedule->sequence[t]] + 1]++;
    for (int32_t i = 0; i < rows; i++) schedule->sequence[schedule->rank[i]] = i;
    return OK;
}

static enum status schedule_make(struct run *run, struct arena *scratch, const struct linear_operator *op,
                                 const struct csr *a, struct schedule *schedule) {
    TRY(ALLOC(scratch, schedule->level, a->rows));
    TRY(ALLOC(scratch, schedule->sequence, a->rows));
    TRY(ALLOC(scratch, schedule->rank, a->rows));
    if (op->order) TRY(DOWNLOAD(run, schedule->rank, op->order, a->rows));
    for (int32_t i = 0; i < a->rows; i++) schedule->sequence[op->order ? schedule->rank[i] : i] = i;
    struct pace pace = {.run = run};
    TRY(levels_find(&pace, a, schedule));
    if (schedule->level_count <= NATURAL_LEVELS_MAX || a->rows <= NATURAL_ROWS_MAX) return OK;
    uint64_t *taken;
    int64_t *unused;
    TRY(ALLOC(scratch, taken, a->rows));
    TRY(colours_find(&pace, a, schedule, taken));
    TRY(sequence_sort(scratch, a->rows, schedule, &unused));
    return levels_find(&pace, a, schedule);
}

struct factors {
    struct csr lower, upper;
    real *inverse_pivot;
    real *row;      /* the one being eliminated, scattered */
    int32_t *owner; /* of each place in `row` */
};

static int by_rank(const void *left, const void *right, void *rank) {
    return ((int32_t *)rank)[*(const int32_t *)left] - ((int32_t *)rank)[*(const int32_t *)right];
}

static enum status row_eliminate(struct pace *pace, const struct csr *a, const struct schedule *schedule,
                                 int32_t t, struct factors *f) {
    int32_t i = schedule->sequence[t];
    int64_t first = f->lower.entries;
    real largest = 0;
    for (int64_t e = a->row_start[i]; e < a->row_start[i + 1]; e++) {
        int32_t j = a->column[e];
        f->row[j] = a->value[e];
        f->owner[j] = t;
        largest = larger(largest, fabs(a->value[e]));
        if (schedule->rank[j] < t) f->lower.column[f->lower.entries++] = j;
        if (schedule->rank[j] > t) f->upper.column[f->upper.entries++] = j;
    }
    f->lower.row_start[t + 1] = f->lower.entries;
    f->upper.row_start[t + 1] = f->upper.entries;
    qsort_r(f->lower.column + first, (size_t)(f->lower.entries - first), sizeof(int32_t), by_rank,
            schedule->rank);
    for (int64_t e = first; e < f->lower.entries; e++) {
        int32_t pivot_row = schedule->rank[f->lower.column[e]];
        real factor = f->lower.value[e] = f->row[f->lower.column[e]] * f->inverse_pivot[pivot_row];
        for (int64_t u = f->upper.row_start[pivot_row]; u < f->upper.row_start[pivot_row + 1]; u++)
            if (f->owner[f->upper.column[u]] == t) f->row[f->upper.column[u]] -= factor * f->upper.value[u];
        TRY(pace_keep(pace, &f->upper, pivot_row));
    }
    for (int64_t e = f->upper.row_start[t]; e < f->upper.entries; e++)
        f->upper.value[e] = f->row[f->upper.column[e]];
    if (largest == 0) largest = 1;
    f->inverse_pivot[t] =
        1 / (fabs(f->row[i]) > PIVOT_SHARE_MIN * largest ? f->row[i]
                                                         : copysign(largest, a->value[a->row_start[i]]));
    return pace_keep(pace, a, i);
}

static enum status factorise(struct run *run, struct arena *scratch, const struct csr *a,
                             const struct schedule *schedule, struct factors *f) {
    TRY(csr_alloc(scratch, a->rows, a->entries, &f->lower));
    TRY(csr_alloc(scratch, a->rows, a->entries, &f->upper));
    TRY(ALLOC(scratch, f->inverse_pivot, a->rows));
    TRY(ALLOC(scratch, f->row, a->rows));
    TRY(ALLOC(scratch, f->owner, a->rows));
    memset(f->owner, -1, sizeof *f->owner * (size_t)a->rows);
    f->lower.entries = f->upper.entries = f->lower.row_start[0] = f->upper.row_start[0] = 0;
    struct pace pace = {.run = run};
    for (int32_t t = 0; t < a->rows; t++) TRY(row_eliminate(&pace, a, schedule, t, f));
    return OK;
}

enum status ilu_build(struct run *run, struct arena *host, struct arena *device,
                      const struct linear_operator *op, struct ilu *ilu) {
    SCRATCH(scratch, host);
    struct csr a;
    struct schedule schedule;
    struct factors f;
    TRY(csr_unpack_to_host(run, &scratch, &op->a, &a));
    TRY(schedule_make(run, &scratch, op, &a, &schedule));
    *ilu = (struct ilu){.level_count = schedule.level_count,
                        .lanes = lanes_for(a.rows / schedule.level_count,
                                           a.entries / schedule.level_count / 2, op->longest_row)};
    TRY(sequence_sort(host, a.rows, &schedule, &ilu->level_start));
    TRY(factorise(run, &scratch, &a, &schedule, &f));
    TRY(csr_upload(run, device, &f.lower, &ilu->lower));
    TRY(csr_upload(run, device, &f.upper, &ilu->upper));
    TRY(ALLOC(device, ilu->row, a.rows));
    TRY(ALLOC(device, ilu->inverse_pivot, a.rows));
    UPLOAD(run, ilu->row, schedule.sequence, a.rows);
    UPLOAD(run, ilu->inverse_pivot, f.inverse_pivot, a.rows);
    return OK;
}

void ilu_apply(struct run *run, const struct ilu *ilu, int columns, const real *in, real *out) {
    const int64_t *start = ilu->level_start;
    for (int64_t level = 0; level < ilu->level_count; level++)
        RUN_MAP(run, triangle_solve, start[level + 1] - start[level], ilu->lanes, columns, ilu->lower,
                start[level], ilu->row, in, NULL, out);
    for (int64_t level = ilu->level_count - 1; level >= 0; level--)
        RUN_MAP(run, triangle_solve, start[level + 1] - start[level], ilu->lanes, columns, ilu->upper,
                start[level], ilu->row, out, ilu->inverse_pivot, out);
}
