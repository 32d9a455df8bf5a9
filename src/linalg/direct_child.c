/* The child's side of direct.h. It ends by being killed, so it frees nothing. */
#include "src/linalg/direct.h"

#include <signal.h>
#include <superlu/slu_ddefs.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "src/base/file.h"

/* Of each row's largest entry. Refinement removes it from every part of x whose eigenvalue is larger. */
#define SINGULAR_SHIFT 1e-10

struct lu {
    int rows, entries;
    int *row_start, *column, *column_order, *row_order, *tree;
    double *value, *scaled, *row_scale, *column_scale, *b, *x;
    char equilibrated;
    superlu_options_t options;
    SuperMatrix a, l, u, b_view, x_view;
    GlobalLU_t memory;
    SuperLUStat_t statistics;
};

static void *array_new(int64_t count, size_t item_bytes) {
    void *array = calloc((size_t)count + 1, item_bytes);
    if (!array) _exit(1);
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

static bool matrix_receive(int link, struct lu *lu) {
    struct direct_order order;
    if (!file_read_all(link, &order, sizeof order)) return false;
    memory_limit(order.memory_bytes);
    lu->rows = (int)order.rows;
    lu->entries = (int)order.entries;
    int **per_row_ints[] = {&lu->row_start, &lu->column_order, &lu->row_order, &lu->tree};
    double **per_row_reals[] = {&lu->row_scale, &lu->column_scale, &lu->b, &lu->x};
    for (int k = 0; k < COUNT_OF(per_row_ints); k++) *per_row_ints[k] = array_new(order.rows, sizeof(int));
    for (int k = 0; k < COUNT_OF(per_row_reals); k++)
        *per_row_reals[k] = array_new(order.rows, sizeof(double));
    lu->column = array_new(order.entries, sizeof(int));
    lu->value = array_new(order.entries, sizeof(double));
    lu->scaled = array_new(order.entries, sizeof(double));
    int64_t *wide = array_new(order.rows, sizeof *wide);
    if (!file_read_all(link, wide, sizeof *wide * (size_t)(order.rows + 1))) return false;
    for (int i = 0; i <= lu->rows; i++) lu->row_start[i] = (int)wide[i];
    free(wide);
    return file_read_all(link, lu->column, sizeof(int) * (size_t)order.entries) &&
           file_read_all(link, lu->value, sizeof(double) * (size_t)order.entries);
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

/* SuperLU scales its matrix in place, so each try starts from a copy. */
static int factorise(struct lu *lu, double shift) {
    memcpy(lu->scaled, lu->value, sizeof(double) * (size_t)lu->entries);
    for (int i = 0; i < lu->rows && shift > 0; i++) {
        double largest = 0, *diagonal = &lu->scaled[lu->row_start[i]];
        for (int e = lu->row_start[i]; e < lu->row_start[i + 1]; e++)
            largest = larger(largest, fabs(lu->value[e]));
        *diagonal += copysign(shift * largest, *diagonal);
    }
    return drive(lu, 0);
}

int direct_serve(int link) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    static struct lu lu;
    if (!matrix_receive(link, &lu)) _exit(1);
    set_default_options(&lu.options);
    lu.options.PrintStat = NO;
    StatInit(&lu.statistics);
    dCreate_CompRow_Matrix(&lu.a, lu.rows, lu.rows, lu.entries, lu.scaled, lu.column, lu.row_start, SLU_NR,
                           SLU_D, SLU_GE);
    dCreate_Dense_Matrix(&lu.b_view, lu.rows, 1, lu.b, lu.rows, SLU_DN, SLU_D, SLU_GE);
    dCreate_Dense_Matrix(&lu.x_view, lu.rows, 1, lu.x, lu.rows, SLU_DN, SLU_D, SLU_GE);
    int info = factorise(&lu, 0);
    if (info > 0 && info <= lu.rows) {
        Destroy_SuperNode_Matrix(&lu.l);
        Destroy_CompCol_Matrix(&lu.u);
        info = factorise(&lu, SINGULAR_SHIFT);
    }
    int32_t failed = info != 0;
    lu.options.Fact = FACTORED;
    size_t bytes = sizeof(double) * (size_t)lu.rows;
    if (!file_write_all(link, &failed, sizeof failed) || failed) _exit(1);
    while (file_read_all(link, lu.b, bytes) && drive(&lu, 1) == 0 && file_write_all(link, lu.x, bytes)) {
    }
    _exit(0);
}
