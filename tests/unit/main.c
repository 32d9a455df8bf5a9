#include "tests/unit/unit.h"

/* An argument picks tests by name, with wildcards. */
int main(int argc, char **argv) {
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return mtx_tests() + number_tests() + protocol_tests() + solver_tests() != 0;
}
