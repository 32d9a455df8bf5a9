/* One list of systems that reaches every layout and, on a GPU, every driver. GPUSOLVE_DEVICE=cuda picks the
 * back end, and GPUSOLVE_ROWS_MIN and GPUSOLVE_ROWS_MAX the systems. */
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

#include "src/linalg/algebra.h"
#include "src/linalg/shelf.h"
#include "src/linalg/solve.h"

enum shape { CONSTANT, VARYING, RAGGED, SHUFFLED, ARROW };

static const struct system {
    enum shape shape;
    int32_t rows;
    enum layout layout;
    bool renumbered;
} systems[] = {
    {VARYING, 1, LAYOUT_CSR},
    {VARYING, 33, LAYOUT_CSR},
    {CONSTANT, 1001, LAYOUT_DIAGONALS},
    {VARYING, 1901, LAYOUT_DIAGONALS},
    {VARYING, 9973, LAYOUT_DIAGONALS},
    {VARYING, 100003, LAYOUT_DIAGONALS},
    {RAGGED, 1201, LAYOUT_SLICES, true},
    {RAGGED, 20011, LAYOUT_SLICES, true},
    {SHUFFLED, 100003, LAYOUT_SLICES, true},
    {ARROW, 5003, LAYOUT_CSR},
    /* Too large for a GPU's shared memory. */
    {CONSTANT, 4000037, LAYOUT_DIAGONALS},
    {SHUFFLED, 4000037, LAYOUT_SLICES, true},
};

static struct {
    const struct backend *backend;
    struct stream *stream;
    int64_t takes_left, iterations_max;
    struct error err;
} device;

static void *take_or_refuse(void *stream, size_t bytes) {
    return device.takes_left-- == 0 ? NULL : device.backend->take(stream, bytes);
}

/* ---- A graph Laplacian plus the identity, so positive definite, with a known solution. */

struct built {
    struct csr a;
    double *x, *b;
    int32_t *number; /* of each node of the graph */
    int64_t *next;   /* per row: its length while counting, then its cursor */
};

static void entry_add(struct built *built, int32_t i, int32_t j, double value) {
    int64_t at = built->next[i]++;
    if (!built->a.column) return;
    for (; at > built->a.row_start[i] && built->a.column[at - 1] > j; at--) {
        built->a.column[at] = built->a.column[at - 1];
        built->a.value[at] = built->a.value[at - 1];
    }
    built->a.column[at] = j;
    built->a.value[at] = value;
    built->b[i] += value * built->x[j];
}

static void entries_add(struct built *built, const struct system *system) {
    uint64_t seed = 7;
    int64_t rows = system->rows;
    for (int64_t node = 0; node < rows; node++) {
        int32_t i = built->number[node];
        int64_t ragged = 2 + (int64_t)(random_next(&seed) % 300),
                reach = system->shape == RAGGED ? ragged : 31;
        int64_t others[] = {node + 1, system->shape == ARROW ? rows - 1 : node + reach};
        for (int k = 0; k < 2; k++) {
            if (others[k] >= rows || others[k] == node || (k == 1 && others[1] == others[0])) continue;
            double weight = system->shape == CONSTANT ? 1 : random_unit(&seed);
            entry_add(built, i, built->number[others[k]], -weight);
            entry_add(built, built->number[others[k]], i, -weight);
        }
    }
    for (int32_t i = 0; i < rows; i++) {
        double diagonal = 1;
        for (int64_t e = built->a.row_start[i]; built->a.column && e < built->next[i]; e++)
            diagonal -= built->a.value[e];
        entry_add(built, i, i, system->shape == CONSTANT ? 5 : diagonal);
    }
}

static void *zeroed(struct arena *arena, int64_t count, size_t item_bytes) {
    void *memory = NULL;
    if (arena_alloc(arena, count, item_bytes, &memory) != OK) abort();
    memset(memory, 0, (size_t)count * item_bytes);
    return memory;
}

static struct built system_build(struct arena *arena, const struct system *system) {
    int64_t rows = system->rows;
    struct built built = {{.rows = rows, .row_start = zeroed(arena, rows + 1, 8)},
                          zeroed(arena, rows, 8),
                          zeroed(arena, rows, 8),
                          zeroed(arena, rows, 4),
                          zeroed(arena, rows, 8)};
    uint64_t seed = 3;
    for (int32_t i = 0; i < rows; i++) {
        uint64_t other = system->shape == SHUFFLED ? random_next(&seed) % ((uint64_t)i + 1) : (uint64_t)i;
        built.number[i] = built.number[other];
        built.number[other] = i;
    }
    entries_add(&built, system);
    for (int64_t i = 0; i < rows; i++) {
        built.a.row_start[i + 1] = built.a.entries += built.next[i];
        built.next[i] = built.a.row_start[i];
        built.x[i] = random_unit(&seed) - 0.5;
    }
    built.a.column = zeroed(arena, built.a.entries, 4);
    built.a.value = zeroed(arena, built.a.entries, 8);
    entries_add(&built, system);
    return built;
}

/* ---- Solving it. */

static const struct recipe {
    enum method method;
    enum preconditioner preconditioner;
    int columns, rows_max;
} recipes[] = {
    {METHOD_CG, PRECONDITIONER_JACOBI, 1, INT32_MAX}, {METHOD_CG, PRECONDITIONER_AMG, 1, 200000},
    {METHOD_CG, PRECONDITIONER_JACOBI, 2, 200000},    {METHOD_MINRES, PRECONDITIONER_AMG, 2, 10000},
    {METHOD_BICGSTAB, PRECONDITIONER_ILU, 2, 1000},   {METHOD_BICGSTAB, PRECONDITIONER_JACOBI, 1, 10000},
    {METHOD_GMRES, PRECONDITIONER_ILU, 2, 30000},
};

/* Column c of the right-hand side is (c + 1) b. Plain CG must stay within what a job reserves for it. */
static enum status system_solve(struct arena *host, const struct system *system, const struct recipe *recipe,
                                const struct built *built, double *x) {
    struct pool pool = {"device",      take_or_refuse,     device.backend->give,
                        device.stream, .limit = INT64_MAX, .err = &device.err};
    if (recipe->method == METHOD_CG && recipe->preconditioner == PRECONDITIONER_JACOBI)
        pool.limit = (int64_t)(operator_bytes(system->rows, (double)built->a.entries) +
                               solve_bytes(system->rows, recipe->columns));
    SCOPED(arena_release) struct arena arena = {.pool = &pool};
    struct run run = {.err = &device.err,
                      .host = host,
                      .device = &arena,
                      .backend = device.backend,
                      .stream = device.stream};
    device.backend->stream_begin(device.stream, &device.err);
    struct csr a;
    TRY(csr_upload(&run, &arena, &built->a, &a));
    struct linear_operator op;
    TRY(operator_build(&run, &arena, a, &op));
    assert_int_equal(op.a.layout, system->layout);
    assert_int_equal(op.order != NULL, system->renumbered);

    for (int64_t k = 0; k < (int64_t)system->rows * recipe->columns; k++)
        x[k] = (double)(k % recipe->columns + 1) * built->b[k / recipe->columns];
    SCOPED(shelf_clear) struct shelf shelf;
    struct solve_request request = {
        recipe->method,        recipe->preconditioner,     {.relative = 1e-12},
        device.iterations_max, {x, recipe->columns, 0, 1}, .keeper = shelf_open(&shelf, &run)};
    SCOPED(solve_close) struct solve solve;
    TRY(solve_begin(&solve, &run, &op, &request));
    enum status status = OK;
    while (status == OK && !solve.finished) status = solve_advance(&solve);
    if (status == OK || status == ERR_NOT_CONVERGED) TRY(solve_export(&solve, x));
    return status;
}

static void solves_to_the_known_bits(struct arena *host, const struct system *system,
                                     const struct recipe *recipe, const struct built *built) {
    int64_t count = (int64_t)system->rows * recipe->columns;
    double *x = zeroed(host, count, 8), *again = zeroed(host, count, 8);
    device.takes_left = -1;
    assert_int_equal(system_solve(host, system, recipe, built, x), OK);
    /* The eigenvalues are at least 1, so the error is below 1e-12 ‖b‖, and ‖b‖ is below 1e4. */
    for (int64_t k = 0; k < count; k++)
        assert_true(fabs(x[k] - (double)(k % recipe->columns + 1) * built->x[k / recipe->columns]) <= 1e-8);
    assert_int_equal(system_solve(host, system, recipe, built, again), OK);
    assert_true(memcmp((const char *)x, (const char *)again, sizeof *x * (size_t)count) == 0);
}

static void repeats_its_bits(struct arena *host, const struct system *system, const struct recipe *recipe,
                             const struct built *built) {
    int64_t count = (int64_t)system->rows * recipe->columns;
    double *x = zeroed(host, count, 8), *again = zeroed(host, count, 8);
    device.takes_left = -1;
    enum status status = system_solve(host, system, recipe, built, x);
    assert_true(status == OK || status == ERR_NOT_CONVERGED);
    assert_int_equal(system_solve(host, system, recipe, built, again), status);
    assert_true(memcmp((const char *)x, (const char *)again, sizeof *x * (size_t)count) == 0);
}

static void survives_each_failed_allocation(struct arena *host, const struct system *system,
                                            const struct recipe *recipe, const struct built *built) {
    double *x = zeroed(host, (int64_t)system->rows * recipe->columns, 8);
    for (int64_t allowed = 0;; allowed++) {
        device.takes_left = allowed;
        enum status status = system_solve(host, system, recipe, built, x);
        assert_int_equal(status, device.takes_left < 0 ? ERR_MEMORY : OK);
        if (status == OK) return;
        assert_non_null(strstr(device.err.detail, "bytes of device memory"));
    }
}

static long setting(const char *name, long usual) {
    const char *given = getenv(name);
    return given ? strtol(given, NULL, 10) : usual;
}

static void each_case(int rows_max, int iterations_max,
                      void (*check)(struct arena *, const struct system *, const struct recipe *,
                                    const struct built *)) {
    device.iterations_max = iterations_max;
    for (const struct system *system = systems; system < systems + COUNT_OF(systems); system++) {
        if (system->rows > rows_max || system->rows > setting("GPUSOLVE_ROWS_MAX", rows_max) ||
            system->rows < setting("GPUSOLVE_ROWS_MIN", 0))
            continue;
        print_message("shape %d, %d rows\n", system->shape, system->rows);
        struct pool pool = pool_of_host(INT64_MAX, &device.err);
        SCOPED(arena_release) struct arena host = {.pool = &pool};
        struct built built = system_build(&host, system);
        for (const struct recipe *recipe = recipes; recipe < recipes + COUNT_OF(recipes); recipe++)
            if (system->rows <= recipe->rows_max) check(&host, system, recipe, &built);
    }
}

/* The CPU has one driver for all sizes. */
static void every_layout_gives_the_known_solution(void **state) {
    (void)state;
    each_case(device.backend == &cpu_backend ? 1000000 : INT32_MAX, 200, solves_to_the_known_bits);
}

/* Short enough for compute-sanitizer's racecheck. */
static void a_solve_cut_short_repeats_its_bits(void **state) {
    (void)state;
    each_case(200000, 3, repeats_its_bits);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    each_case(1500, 200, survives_each_failed_allocation);
}

static int device_open(void **state) {
    (void)state;
    device.backend = backend_under_test();
    struct device_facts facts;
    return !device.backend || device.backend->open(0, &facts, &device.err) ||
           device.backend->stream_open(&device.stream, &device.err);
}

static int device_close(void **state) {
    (void)state;
    if (device.stream) device.backend->stream_close(device.stream);
    return 0;
}

int solver_tests(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_layout_gives_the_known_solution),
                                       cmocka_unit_test(a_solve_cut_short_repeats_its_bits),
                                       cmocka_unit_test(any_allocation_may_fail)};
    return cmocka_run_group_tests_name("solver", tests, device_open, device_close);
}
