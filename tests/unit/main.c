#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

#include "config.h"
#include "kernels/backend.h"

const struct backend *backend_under_test(void) {
    const char *name = getenv("GPUSOLVE_DEVICE");
    if (!name || strncmp(name, "cuda", 4) != 0) return &cpu_backend;
#ifdef HAVE_CUDA
    return &cuda_backend;
#else
    return NULL;
#endif
}

/* An argument picks tests by name, with wildcards. */
int main(int argc, char **argv) {
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return mtx_tests() + number_tests() + protocol_tests() + solver_tests() + grid_tests() != 0;
}
