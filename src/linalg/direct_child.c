/* The child's side of direct.h. It ends by being killed, so it frees little, and exits when anything fails.
 */
#include "src/linalg/direct.h"

#include <float.h>
#include <signal.h>
#include <superlu/slu_ddefs.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "src/base/file.h"

struct lu {
    int rows;
    int *column_order, *row_order, *tree;
    double *row_scale, *column_scale, *b, *x;
    char equilibrated;
    superlu_options_t options;
    SuperMatrix a, l, u, b_view, x_view;
    GlobalLU_t memory;
    SuperLUStat_t statistics;
};

static void *array_new(int64_t count, size_t item_bytes) {
    void *array = count <= INT32_MAX ? calloc((size_t)count + 1, item_bytes) : NULL;
    if (!array) _exit(1);
    return array;
}

static void *array_receive(int link, int64_t count, size_t item_bytes) {
    void *array = array_new(count, item_bytes);
    if (!file_read_all(link, array, (size_t)count * item_bytes)) _exit(1);
    return array;
}

/* On top of what the program's libraries have mapped already. */
static void memory_limit(int64_t bytes) {
    enum { DATA_FIELD = 5 };
    char text[256] = "", *at = text;
    FILE *statm = fopen("/proc/self/statm", "r");
    if (!statm || !fgets(text, sizeof text, statm)) _exit(1);
    fclose(statm);
    long long pages = 0;
    for (int field = 0; field <= DATA_FIELD; field++) pages = strtoll(at, &at, 10);
    rlim_t limit = (rlim_t)(pages * sysconf(_SC_PAGESIZE) + bytes);
    setrlimit(RLIMIT_DATA, &(struct rlimit){limit, limit});
}

/* Factorises or solves, as the options say. Returns SuperLU's `info`: 0, up to `rows` for a singular matrix,
 * or more for no memory. */
static int drive(struct lu *lu, int columns) {
    double growth, condition, forward_error, backward_error;
    mem_usage_t usage;
    int info = 0;
    lu->b_view.ncol = lu->x_view.ncol = columns;
    dgssvx(&lu->options, &lu->a, lu->column_order, lu->row_order, lu->tree, &lu->equilibrated, lu->row_scale,
           lu->column_scale, &lu->l, &lu->u, NULL, 0, &lu->b_view, &lu->x_view, &growth, &condition,
           &forward_error, &backward_error, &lu->memory, &usage, &lu->statistics, &info);
    return info;
}

/* Returns false for a singular matrix. SuperLU scales its matrix in place, so it gets a copy. */
static bool factorise(struct lu *lu, const struct csr *a) {
    *lu = (struct lu){.rows = (int)a->rows};
    int *row_start, **per_row_ints[] = {&row_start, &lu->column_order, &lu->row_order, &lu->tree};
    double **per_row_reals[] = {&lu->row_scale, &lu->column_scale, &lu->b, &lu->x};
    for (int k = 0; k < COUNT_OF(per_row_ints); k++) *per_row_ints[k] = array_new(a->rows, sizeof(int));
    for (int k = 0; k < COUNT_OF(per_row_reals); k++) *per_row_reals[k] = array_new(a->rows, sizeof(double));
    for (int i = 0; i <= lu->rows; i++) row_start[i] = (int)a->row_start[i];
    double *value =
        memcpy(array_new(a->entries, sizeof *value), a->value, sizeof *value * (size_t)a->entries);

    set_default_options(&lu->options);
    lu->options.PrintStat = NO;
    StatInit(&lu->statistics);
    dCreate_CompRow_Matrix(&lu->a, lu->rows, lu->rows, (int)a->entries, value, a->column, row_start, SLU_NR,
                           SLU_D, SLU_GE);
    dCreate_Dense_Matrix(&lu->b_view, lu->rows, 1, lu->b, lu->rows, SLU_DN, SLU_D, SLU_GE);
    dCreate_Dense_Matrix(&lu->x_view, lu->rows, 1, lu->x, lu->rows, SLU_DN, SLU_D, SLU_GE);
    int info = drive(lu, 0);
    if (info < 0 || info > lu->rows) _exit(1);
    lu->options.Fact = FACTORED;
    return info == 0;
}

static double weight_for(double largest) {
    return largest >= DBL_MIN ? ldexp(1, -ilogb(largest)) : 1;
}

/* Scales each row to a largest entry near 1, and returns the factors. Pivoting by the sizes of unscaled rows
 * would let the rounding of the large ones swamp the small ones. */
static double *rows_scale(const struct csr *a) {
    double *weight = array_new(a->rows, sizeof *weight);
    for (int64_t i = 0; i < a->rows; i++) {
        double largest = 0;
        for (int64_t e = a->row_start[i]; e < a->row_start[i + 1]; e++)
            largest = larger(largest, fabs(a->value[e]));
        weight[i] = weight_for(largest);
        for (int64_t e = a->row_start[i]; e < a->row_start[i + 1]; e++) a->value[e] *= weight[i];
    }
    return weight;
}

/* The same for the columns, so that regularisation does not depend on the unknowns' units. */
static double *columns_scale(const struct csr *a) {
    double *weight = array_new(a->rows, sizeof *weight);
    for (int64_t e = 0; e < a->entries; e++)
        weight[a->column[e]] = larger(weight[a->column[e]], fabs(a->value[e]));
    for (int64_t j = 0; j < a->rows; j++) weight[j] = weight_for(weight[j]);
    for (int64_t e = 0; e < a->entries; e++) a->value[e] *= weight[a->column[e]];
    return weight;
}

/* [[εI, A], [Aᵀ, -εI]] is never singular. For a right-hand side of (b, 0), the second half of its solution is
 * the regularised least-squares x. */
static struct csr augmented(const struct csr *a, double epsilon) {
    int64_t n = a->rows, entries = 2 * (a->entries + n);
    struct csr k = {2 * n, entries, array_new(2 * n + 1, sizeof(int64_t)),
                    array_new(entries, sizeof(int32_t)), array_new(entries, sizeof(real))};
    int64_t *next = k.row_start + 1; /* each row's cursor, which ends as the next one's start */
    for (int64_t i = 0; i < n; i++) next[i + 1] = a->row_start[i + 1] - a->row_start[i];
    for (int64_t e = 0; e < a->entries; e++) next[n + a->column[e] + 1]++;
    for (int64_t i = 0; i < 2 * n; i++) next[i + 1] += next[i] + 1;
    for (int32_t i = 0; i < 2 * n; i++) {
        k.column[next[i]] = i;
        k.value[next[i]++] = i < n ? epsilon : -epsilon;
    }
    for (int32_t i = 0; i < n; i++) {
        for (int64_t e = a->row_start[i]; e < a->row_start[i + 1]; e++) {
            int32_t j = (int32_t)n + a->column[e];
            k.column[next[i]] = j, k.column[next[j]] = i;
            k.value[next[i]++] = k.value[next[j]++] = a->value[e];
        }
    }
    return k;
}

int direct_serve(int link) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct direct_order order;
    if (!file_read_all(link, &order, sizeof order)) _exit(1);
    memory_limit(order.memory_bytes);
    struct csr a = {.rows = order.rows, .entries = order.entries};
    a.row_start = array_receive(link, a.rows + 1, sizeof *a.row_start);
    a.column = array_receive(link, a.entries, sizeof *a.column);
    a.value = array_receive(link, a.entries, sizeof *a.value);

    static struct lu lu;
    double *weight = rows_scale(&a);
    double *unit = columns_scale(&a);
    struct csr factorised = order.regularisation > 0 ? augmented(&a, order.regularisation) : a;
    bool has_zero_pivot = !factorise(&lu, &factorised);
    if (!file_write_all(link, &has_zero_pivot, sizeof has_zero_pivot) || has_zero_pivot) _exit(1);

    size_t bytes = sizeof(double) * (size_t)a.rows;
    while (file_read_all(link, lu.b, bytes)) {
        for (int64_t i = 0; i < lu.rows; i++) lu.b[i] = i < a.rows ? weight[i] * lu.b[i] : 0;
        if (drive(&lu, 1) != 0) break;
        double *x = lu.x + lu.rows - a.rows;
        for (int64_t i = 0; i < a.rows; i++) x[i] *= unit[i];
        if (!file_write_all(link, x, bytes)) break;
    }
    _exit(0);
}
