#include "src/linalg/direct.h"

#include <float.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "src/base/file.h"
#include "src/base/process.h"
#include "src/linalg/algebra.h"

enum { POLL_MS = 20 };

/* SuperLU does not always survive running out of memory, and the kernel may end it for the same reason. */
static enum status no_memory(struct run *run, const struct direct *direct) {
    return fail(run->err, ERR_MEMORY,
                "the LU factors do not fit in the %lld bytes of host memory that the job has left, or in "
                "SuperLU's 2^31 entries",
                (long long)direct->memory_bytes);
}

/* Nobody knows the size of the factors beforehand, so the child's memory is counted as it grows. */
static enum status child_charge(struct direct *direct) {
    int64_t more = process_private_bytes(direct->child) - direct->charged_bytes;
    if (more <= 0) return OK;
    TRY(arena_charge(direct->host, more));
    direct->charged_bytes += more;
    return OK;
}

static enum status answer_read(struct run *run, struct direct *direct, void *bytes, size_t size) {
    while (poll(&(struct pollfd){.fd = direct->link, .events = POLLIN}, 1, POLL_MS) <= 0) {
        TRY(run_poll(run));
        enum status status = child_charge(direct);
        TRY(status == ERR_MEMORY ? no_memory(run, direct) : status);
    }
    return file_read_all(direct->link, bytes, size) ? OK : no_memory(run, direct);
}

enum status direct_open(struct run *run, struct arena *host, const struct linear_operator *op,
                        bool is_least_squares, struct direct *direct) {
    *direct = (struct direct){.link = -1, .rows = op->a.rows, .host = host};
    TRY(process_spawn("/proc/self/exe", DIRECT_ARGUMENT, &direct->child, &direct->link, run->err));
    TRY(ALLOC(host, direct->vector, op->a.rows));
    direct->memory_bytes = host->pool->limit - host->pool->used;
    SCRATCH(scratch, host);
    struct csr a;
    TRY(csr_unpack_to_host(run, &scratch, &op->a, &a));
    struct direct_order order = {.rows = a.rows, .entries = a.entries, .memory_bytes = direct->memory_bytes};
    /* Far above the rounding of the entries, and far below the singular values of an ordinary matrix. */
    if (is_least_squares) order.regularisation = op->traits.digits == DBL_MANT_DIG ? 1e-10 : 1e-5;
    if (!file_write_all(direct->link, &order, sizeof order) ||
        !file_write_all(direct->link, a.row_start, sizeof *a.row_start * (size_t)(a.rows + 1)) ||
        !file_write_all(direct->link, a.column, sizeof *a.column * (size_t)a.entries) ||
        !file_write_all(direct->link, a.value, sizeof *a.value * (size_t)a.entries))
        return no_memory(run, direct);
    arena_release(&scratch);
    bool has_zero_pivot;
    TRY(answer_read(run, direct, &has_zero_pivot, sizeof has_zero_pivot));
    if (!has_zero_pivot) return OK;
    return fail(run->err, ERR_ILL_CONDITIONED,
                "LU met a zero pivot: the matrix is singular, or too close to that for float64");
}

enum status direct_solve(struct run *run, struct direct *direct, const real *b, real *x) {
    size_t bytes = sizeof(real) * (size_t)direct->rows;
    TRY(DOWNLOAD(run, direct->vector, b, direct->rows));
    if (!file_write_all(direct->link, direct->vector, bytes)) return no_memory(run, direct);
    TRY(answer_read(run, direct, direct->vector, bytes));
    UPLOAD(run, x, direct->vector, direct->rows);
    return OK;
}

void direct_close(struct direct *direct) {
    if (direct->child <= 0) return;
    kill(direct->child, SIGKILL);
    waitpid(direct->child, NULL, 0);
    file_close(&direct->link);
    direct->child = 0;
}
