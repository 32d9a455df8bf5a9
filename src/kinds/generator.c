#include "src/kinds/generator.h"

#include "src/base/json.h"
#include "src/base/names.h"
#include "src/kinds/array_spec.h"

/* Far above any device, so that the job can fail with the bytes it needs, yet safe from overflow. */
#define GENERATED_ROWS_MAX INT64_C(1000000000000000)

static void couple(struct generator *generator, int64_t distance, int64_t period, real self) {
    generator->pattern.coupling[generator->pattern.count++] = (struct coupling){distance, period, self};
    generator->entries += 2 * (generator->rows / period) * (period - distance);
}

/* The 3-, 5- or 7-point Laplacian with Dirichlet walls; the last axis runs fastest. */
static enum status poisson_read(const json_t *shape, const char *field, struct generator *generator,
                                struct error *err) {
    struct array grid;
    if (array_shape_from_json(&grid, shape, err) != OK || grid.rank < 1 || grid.rank > 3 ||
        array_count(&grid) == 0)
        return fail_field(err, field, "must be one to three lengths of at least 1, such as [100, 100]");
    if (array_count(&grid) > GENERATED_ROWS_MAX)
        return fail_field(err, field, "has more than %.0e points", (double)GENERATED_ROWS_MAX);
    generator->rows = generator->entries = array_count(&grid);
    generator->pattern.diagonal = 2 * grid.rank;
    for (int64_t axis = grid.rank - 1, stride = 1; axis >= 0; stride *= grid.shape[axis--])
        couple(generator, stride, stride * grid.shape[axis], 0);
    return OK;
}

/* 13 diagonals: the neighbours, and five on each side that are about n / 13 apart. */
static enum status banded_read(const json_t *n, const char *field, struct generator *generator,
                               struct error *err) {
    enum { FAR_DIAGONALS = 5, ROWS_MIN = 26 };
    if (!json_to_integer(n, &generator->rows) || generator->rows < ROWS_MIN ||
        generator->rows > GENERATED_ROWS_MAX)
        return fail_field(err, field, "must be a whole number from %d to %.0e", ROWS_MIN,
                          (double)GENERATED_ROWS_MAX);
    generator->entries = generator->rows;
    generator->pattern.diagonal = 11.001;
    couple(generator, 1, generator->rows, 0);
    for (int k = 1; k <= FAR_DIAGONALS; k++)
        couple(generator, k * (generator->rows / ROWS_MIN * 2), generator->rows, 1);
    return OK;
}

enum status generator_read(const json_t *spec, const char *path, struct generator *generator,
                           struct error *err) {
    static const char *const names[] = {"poisson", "banded", NULL}, *const sizes[] = {"shape", "n"};
    *generator = (struct generator){0};
    char field[PATH_TEXT_MAX];
    const char *name = json_member_text(spec, "generate");
    int which = names_find(names, name);
    if (which < 0)
        return fail_unknown(err, path_join(path, "generate", field), "generator", name ? name : "", names);
    if (json_object_get(spec, sizes[!which]))
        return fail_field(err, path_join(path, sizes[!which], field),
                          "does not apply to %s, which takes \"%s\"", name, sizes[which]);
    return (which ? banded_read : poisson_read)(json_object_get(spec, sizes[which]),
                                                path_join(path, sizes[which], field), generator, err);
}
