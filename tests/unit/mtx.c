/* The public collection of Matrix Market forms, against the shapes, counts and sums that SciPy gives or,
 * where SciPy refuses a file, that its description implies. */
#include "tests/unit/unit.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "src/formats/sparse.h"

static const struct form {
    const char *name;
    int rows, columns, nonzeros;
    double sum;
} forms[] = {
    {"matrix_array_real_general", 3, 2, 6, 72},
    {"matrix_array_integer_general", 3, 2, 6, 72},
    {"2col_array", 3, 2, 6, 96},
    {"matrix_coordinate_integer_general", 3, 3, 3, 3},
    {"matrix_coordinate_pattern_general", 3, 3, 3, 3},
    {"matrix_coordinate_pattern_symmetric", 3, 3, 5, 5},
    {"matrix_coordinate_real_symmetric", 3, 3, 5, 90},
    {"windows_newlines", 3, 3, 3, 3},
    {"row_3by4", 3, 4, 4, 10},
    {"nist_ex1", 5, 5, 8, 33.335},
    {"nist_ex1_freeformat", 5, 5, 8, 33.335},
    {"nist_ex1_more_freeformat", 5, 5, 8, 33.335},
    {"windows_lineendings_nist_ex1_more_freeformat", 5, 5, 8, 33.335},
    {"matrix_int32", 3, 1, 3, 4},
    {"permissive_banner_leading_spaces_eye3", 3, 3, 3, 3},
    {"permissive_banner_one_percent_eye3", 3, 3, 3, 3},
    {"permissive_lines_indented", 1, 1, 1, 1},
    {"coordinate_symmetric_row", 3, 3, 5, 90},
    {"coordinate_symmetric_row_general", 3, 3, 5, 90},
    {"coordinate_symmetric_row_general_dup", 3, 3, 5, 120},
    {"coordinate_symmetric_row_general_zero", 3, 3, 5, 90},
    {"array_symmetric", 3, 3, 9, 204},
    {"array_symmetric_general", 3, 3, 9, 204},
    {"array_skew-symmetric", 3, 3, 6, 0},
    {"array_skew-symmetric_general", 3, 3, 6, 0},
    {"ginkgo_A", 19, 19, 147, 765},
    {"ginkgo_b", 19, 1, 19, 19},
    {"amgx_matrix", 12, 12, 61, 1891},
    {"lis_testmat", 100, 100, 460, 40},
    {"lis_testvec0", 100, 1, 36, 40},
    {"m_05_05_crk", 5, 5, 8, 0},
    {"can___24", 24, 24, 160, 160},
    {"pts5ldd03", 161, 161, 745, 3840},
};

static struct array form_read(struct arena *arena, const char *name) {
    const char *shared = getenv("GPUSOLVE_SHARED");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/data/matrix-market-forms/%s.mtx", shared ? shared : "../shared", name);
    if (access(path, R_OK) != 0) skip();
    struct run run = {.err = arena->pool->err, .unpacked_max = INT32_MAX};
    struct span file;
    int64_t size;
    assert_int_equal(arena_map_file(arena, path, &file.at, &size), OK);
    file.end = file.at + size;
    struct contents contents;
    assert_int_equal(contents_read(&run, arena, file, WANTED_NUMBERS, &contents), OK);
    if (contents.is_sparse)
        assert_int_equal(sparse_to_dense(&run, arena, &contents.sparse, &contents.dense), OK);
    return contents.dense;
}

static void every_real_form_is_read(void **state) {
    (void)state;
    struct error err;
    struct pool pool = pool_of_host(INT64_MAX, &err);
    SCOPED(arena_release) struct arena arena = {.pool = &pool};
    for (const struct form *form = forms; form < forms + COUNT_OF(forms); form++) {
        struct array array = form_read(&arena, form->name);
        int nonzeros = 0;
        double sum = 0;
        for (int64_t k = 0; k < array_count(&array); k++)
            nonzeros += array_get(&array, k) != 0, sum += array_get(&array, k);
        assert_int_equal(array.shape[0], form->rows);
        assert_int_equal(array.shape[1], form->columns);
        assert_int_equal(nonzeros, form->nonzeros);
        assert_true(fabs(sum - form->sum) <= 1e-12); /* the order of summation */
    }
}

/* Sums would not show a transposed or wrongly mirrored matrix. */
static void a_triangle_equals_the_matrix_written_out(void **state) {
    (void)state;
    static const char *const pairs[][2] = {{"array_symmetric", "array_symmetric_general"},
                                           {"array_skew-symmetric", "array_skew-symmetric_general"},
                                           {"coordinate_symmetric_row", "coordinate_symmetric_row_general"}};
    struct error err;
    struct pool pool = pool_of_host(INT64_MAX, &err);
    SCOPED(arena_release) struct arena arena = {.pool = &pool};
    for (int pair = 0; pair < COUNT_OF(pairs); pair++) {
        struct array triangle = form_read(&arena, pairs[pair][0]), whole = form_read(&arena, pairs[pair][1]);
        for (int64_t k = 0; k < array_count(&whole); k++)
            assert_true(array_get(&triangle, k) == array_get(&whole, k));
    }
}

int mtx_tests(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_real_form_is_read),
                                       cmocka_unit_test(a_triangle_equals_the_matrix_written_out)};
    return cmocka_run_group_tests_name("Matrix Market", tests, NULL, NULL);
}
