/* The C library is the reference: its conversions are correctly rounded. */
#include "tests/unit/unit.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/number.h"

enum { CASES = 200000 };

static double any_finite(uint64_t *seed) {
    double value = (double)NAN;
    while (!isfinite(value)) memcpy(&value, &(uint64_t){random_next(seed)}, sizeof value);
    return value;
}

static void assert_parses(const char *text, char point, double expected) {
    double value;
    assert_ptr_equal(number_parse(text, text + strlen(text), point, &value), text + strlen(text));
    assert_memory_equal(&value, &expected, sizeof value);
}

static void parsing_agrees_with_strtod(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int k = 0; k < CASES; k++) {
        char text[128];
        if (k % 2)
            snprintf(text, sizeof text, "%.*e", k % 23, any_finite(&seed));
        else
            snprintf(text, sizeof text, "%.*f", k % 25, ldexp(random_unit(&seed), k % 60 - 30));
        assert_parses(text, '.', strtod(text, NULL));
    }
}

static void ties_and_extremes_round_correctly(void **state) {
    (void)state;
    const char *const texts[] = {"9007199254740993",
                                 "9007199254740995",
                                 "9007199254740993.0000000001",
                                 "1e23",
                                 "4.9e-324",
                                 "2.4703282292062327e-324",
                                 "2.4703282292062328e-324",
                                 "1.7976931348623158e308",
                                 "1.7976931348623159e308",
                                 "1e-999",
                                 "1e999",
                                 "-0",
                                 "0.000000000000000000000000000000000001",
                                 "18446744073709551616",
                                 "+.5",
                                 "5."};
    for (size_t k = 0; k < sizeof texts / sizeof *texts; k++)
        assert_parses(texts[k], '.', strtod(texts[k], NULL));
}

static void fortran_and_decimal_commas_are_read(void **state) {
    (void)state;
    assert_parses("1.5D+03", '.', 1500);
    assert_parses("-0.25-100", '.', -0.25e-100);
    assert_parses("1,25e2", ',', 125);
    double value;
    const char *text = "2020-101";
    assert_ptr_equal(number_parse(text, text + 8, '.', &value), text + 4);
    assert_null(number_parse(text + 4, text + 5, '.', &value));
}

static void printed_numbers_read_back(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (int k = 0; k < CASES; k++) {
        double value = k % 2 ? any_finite(&seed) : ldexp(random_unit(&seed), k % 80 - 20);
        if (k < 2000) value = nextafter(pow(10, floor(k / 3.25) - 307), k % 3 - 1.0);
        char text[NUMBER_TEXT_MAX];
        *number_format(value, text) = 0;
        assert_true(strtod(text, NULL) == value);
    }
}

static void short_numbers_print_short(void **state) {
    (void)state;
    const struct {
        double value;
        const char *text;
    } cases[] = {{0.1, "0.1"},
                 {-1200, "-1200.0"},
                 {1e-8, "1.0e-8"},
                 {0.00025, "0.00025"},
                 {1e22, "1.0e22"},
                 {-0.0, "-0.0"},
                 {-(double)INFINITY, "-Infinity"}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        char text[NUMBER_TEXT_MAX];
        *number_format(cases[k].value, text) = 0;
        assert_string_equal(text, cases[k].text);
    }
}

int number_tests(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parsing_agrees_with_strtod), cmocka_unit_test(ties_and_extremes_round_correctly),
        cmocka_unit_test(fortran_and_decimal_commas_are_read), cmocka_unit_test(printed_numbers_read_back),
        cmocka_unit_test(short_numbers_print_short)};
    return cmocka_run_group_tests_name("numbers", tests, NULL, NULL);
}
