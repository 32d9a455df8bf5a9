#include "tests/unit/unit.h"

int main(void) {
    return mtx_tests() + number_tests() + protocol_tests() + solver_tests() != 0;
}
