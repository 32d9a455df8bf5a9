/* Generated kernels: they compile without a GPU, and on one every tiling gives the bits of the plain kernel
 * and agrees with the interpreter. */
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

#include "config.h"
#include "kernels/grid/source.h"
#include "src/base/file.h"
#include "src/kinds/kind.h"
#include "src/kinds/reaction_diffusion/simulation.h"

/* Between them they have every kind of leaf, wall and stage, on sizes that no tile divides. */
static const struct model_case {
    const char *request;
    struct tiling tilings[2];
} cases[] = {
    {"{'shape': [175, 132], 'dt': 1, 'precision': 'float32', 'initial': {'u': 'random()', 'v': "
     "'0.3*random()'},"
     " 'equations': {'u': '0.16*laplace(u) - u*v^2 + 0.035*(1 - u)', 'v': '0.08*laplace(v) + u*v^2 - "
     "0.095*v'}}",
     {{4, 4, 8, 1, 7}, {1, 1, 8, 1, 3}}},
    {"{'shape': [87, 61], 'dt': 0.1, 'stepper': 'rk4', 'parameters': {'D': '0.5 + random()'}, 'initial': "
     "{'u': 'random()'},"
     " 'equations': {'u': 'diffuse(D, u) + advect(u, sin(y), cos(t)) - u/(1 + w^2)', 'w': 'u - w + x/Lx'},"
     " 'boundary': {'x-': {'value': 'sin(t + y)'}, 'x+': {'robin': [2, 1]}, 'y-': 'no_flux', 'y+': "
     "{'derivative': 0.5}}}",
     {{2, 2, 12, 1, 2}, {2, 3, 3, 1, 1}}},
    {"{'shape': [1003], 'dt': 0.2, 'stepper': 'heun', 'precision': 'float32', 'indices': {'i': 3}, 'noise': "
     "{'P': 0.1},"
     " 'parameters': {'w': 0.37}, 'equations': {'P[i]': 'laplace(P[i]) - sum(i, P[i])/4 + cos(w*t)'}, "
     "'boundary': 'no_flux'}",
     {{4, 1, 1, 1, 9}, {2, 1, 1, 1, 2}}},
    {"{'shape': [53, 134], 'dt': 0.1, 'initial': {'u': 'random()'}, 'noise': {'w': 0.1}, 'boundary': {'u': "
     "'no_flux'},"
     " 'equations': {'u': 'laplace(u) - u*w + t', 'w': '0.5*laplace(w) + u'}}",
     {{2, 0, 4, 2, 5, 5}}},
    {"{'shape': [13, 21, 66], 'dt': 0.1, 'parameters': {'k': 'random()'}, 'initial': {'u': 'random()'}, "
     "'noise': {'w': 0.1},"
     " 'equations': {'u': 'laplace(u) - k*u*w + t', 'w': '0.5*laplace(w) + u*z/Lz'}, 'boundary': {'z': "
     "'no_flux'}}",
     {{2, 2, 8, 1, 3, 2}, {1, 1, 8, 2, 2, 6}}},
    {"{'shape': [3, 19, 37], 'dt': 0.1, 'stepper': 'rk4', 'precision': 'float32', 'initial': {'u': "
     "'random()'},"
     " 'equations': {'u': 'laplace(u) - u^2 + cos(t)'}, 'boundary': {'x': {'value': 'z'}, 'y': 'no_flux'}}",
     {{2, 2, 8, 1, 1, 1}, {1, 3, 8, 1, 2, 2}}},
    {"{'shape': [5, 6, 7], 'dt': 0.005, 'initial': {'u': 'random()'}, 'boundary': {'z': 'no_flux'},"
     " 'equations': {'u': 'laplace(u^3 - u - laplace(u))'}}"},
    {"{'shape': [7, 9], 'dt': 0.01, 'stepper': 'heun', 'initial': {'u': 'random()'}, 'parameters': {'Z': "
     "'random()'},"
     " 'equations': {'u': 'transport(u, cos(y), sin(x + t)) + diffuse(u, Z)'}, 'boundary': {'x': {'flux': "
     "1}}}"},
    {"{'shape': [9, 40], 'tolerance': 1e-9, 'indices': {'i': 21, 'j': 21}, 'parameters': {'k': 0.5}, "
     "'initial': {'P': 'random()'},"
     " 'equations': {'P[i]': 'laplace(P[i]) - sum(j, k/(1 + i + 21*j)*P[j])'}}"},
};

struct trial {
    struct task task; /* first, so that its callbacks find the rest */
    struct error err;
    struct pool host_pool, device_pool;
    struct arena host, device;
    json_t *json;
    struct request request;
    struct simulation simulation;
    void *kernels[4];
    int kernel_count;
};

static void trial_close(struct trial *trial) {
    arena_release(&trial->device);
    for (int k = 0; k < trial->kernel_count; k++) trial->task.run.backend->grid->unload(trial->kernels[k]);
    trial->task.run.backend->stream_close(trial->task.run.stream);
    arena_release(&trial->host);
    request_release(&trial->request);
    json_decref(trial->json);
    json_decref(trial->task.result);
}

static bool never(const void *context) {
    return context == NULL;
}

static bool never_due(struct task *task) {
    return never(task);
}

static void report_drop(struct task *task, json_t *progress) {
    (void)task;
    json_decref(progress);
}

static enum status kernel_make(struct task *task, const char *source, void **kernel) {
    struct span binary;
    TRY(task->run.backend->grid->compile(source, never, task, task->run.host, &binary));
    struct trial *trial = (struct trial *)task;
    assert_true(trial->kernel_count < COUNT_OF(trial->kernels));
    *kernel = trial->kernels[trial->kernel_count++] = task->run.backend->grid->load(binary);
    assert_non_null(*kernel);
    return OK;
}

static void trial_plan(struct trial *trial, const struct model_case *model, const struct backend *backend) {
    static const struct frame no_order;
    *trial = (struct trial){{{&trial->err, &trial->host, &trial->device, backend},
                             &no_order,
                             .report = report_drop,
                             .checkpoint_is_due = never_due,
                             .kernel_find = kernel_make},
                            .host_pool = pool_of_host(INT64_MAX, &trial->err),
                            .host.pool = &trial->host_pool,
                            .device.pool = &trial->device_pool};
    struct device_facts facts;
    assert_int_equal(backend->open(0, &facts, &trial->err), OK);
    assert_int_equal(backend->stream_open(&trial->task.run.stream, &trial->err), OK);
    backend->stream_begin(trial->task.run.stream, &trial->err);
    SCOPED(memory_free) char *text = strdup(model->request);
    for (char *quote = text; (quote = strchr(quote, '\''));) *quote = '"';
    trial->json = json_loads(text, 0, NULL);
    double dt = json_number_value(json_object_get(trial->json, "dt")), bytes = 0;
    if (dt > 0 && !json_object_get(trial->json, "stepper"))
        json_object_set_new(trial->json, "stepper", json_string("euler"));
    json_object_update_new(
        trial->json, json_pack("{ss sf}", "kind", "reaction_diffusion", "t_end", dt > 0 ? 23.5 * dt : 0.01));
    enum status status = request_read(trial->json, &trial->request, &trial->err);
    if (status == OK)
        status = simulation_plan(&trial->simulation, &trial->task, trial->request.params, &bytes);
    assert_string_equal(status == OK ? "" : trial->err.detail, "");
    trial->device_pool = (struct pool){
        "device",          backend->take, backend->give, trial->task.run.stream, .limit = (int64_t)bytes,
        .err = &trial->err};
}

static void trial_run(struct trial *trial, const struct model_case *model, const struct backend *backend,
                      struct tiling tiling) {
    trial_plan(trial, model, backend);
    trial->simulation.march.grid.may_block = false;
    trial->simulation.march.grid.forced = tiling;
    assert_string_equal(simulation_run(&trial->task, NULL, &trial->simulation) == OK ? "" : trial->err.detail,
                        "");
}

static void kernels_compile(void **state) {
    (void)state;
#ifdef HAVE_CUDA
    for (const struct model_case *model = cases; model < cases + COUNT_OF(cases); model++) {
        SCOPED(trial_close) struct trial trial;
        trial_plan(&trial, model, &cpu_backend);
        for (int is_tiled = 0; is_tiled <= (model->tilings->steps > 0); is_tiled++) {
            SCOPED(memory_free)
            char *source =
                grid_source(&trial.simulation.march.grid, is_tiled ? model->tilings : &(struct tiling){0},
                            model == cases ? 75 : 90);
            struct span binary;
            assert_string_equal(
                cuda_grid.compile(source, never, model, &trial.host, &binary) == OK ? "" : trial.err.detail,
                "");
        }
    }
#else
    skip();
#endif
}

/* On the CPU this shows only that each model runs within its plan, and twice with the same values. */
static void every_kernel_agrees(void **state) {
    (void)state;
    const struct backend *backend = backend_under_test();
    for (const struct model_case *model = cases; model < cases + COUNT_OF(cases); model++) {
        SCOPED(trial_close) struct trial interpreted, plain;
        trial_run(&interpreted, model, &cpu_backend, (struct tiling){0});
        trial_run(&plain, model, backend, (struct tiling){0});
        const struct grid *grid = &plain.simulation.march.grid;
        /* Values are of order 1, and 24 steps round differently. */
        for (int64_t i = 0; i < (int64_t)grid->cells * grid->slopes->outputs; i++)
            assert_true(fabs(state_get(plain.simulation.march.host, grid->is_narrow, i) -
                             state_get(interpreted.simulation.march.host, grid->is_narrow, i)) <=
                        (grid->is_narrow ? 1e-5 : 1e-12));
        for (int k = 0; backend != &cpu_backend && k < COUNT_OF(model->tilings) && model->tilings[k].steps;
             k++) {
            SCOPED(trial_close) struct trial tiled;
            trial_run(&tiled, model, backend, model->tilings[k]);
            assert_true(memcmp(tiled.simulation.march.host, plain.simulation.march.host,
                               (size_t)grid_state_bytes(grid)) == 0);
        }
    }
}

int grid_tests(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(kernels_compile),
                                       cmocka_unit_test(every_kernel_agrees)};
    return cmocka_run_group_tests_name("grid", tests, NULL, NULL);
}
