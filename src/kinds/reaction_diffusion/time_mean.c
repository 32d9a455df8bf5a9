/* The arrays that `time_mean` stands for. Each is the integral of u' = f from 0, which the adaptive stepper
 * takes with all its care for pulses. */
#include "src/kinds/reaction_diffusion/simulation.h"

#include <string.h>

#include "src/kinds/reaction_diffusion/pulses.h"

#define MEAN_TOLERANCE 1e-8

static enum status integral_take(struct simulation *s, const struct landscape *land, term integrand,
                                 double *integral) {
    struct run *run = land->run;
    struct model *m = land->model;
    SCRATCH(host, run->host);
    SCRATCH(device, run->device);
    struct program program;
    struct hoisted hoisted = {0};
    struct field_scale scale = {0};
    struct interval times = {s->params->t_start, s->params->t_end};
    TRY(graph_schedule(&m->graph, &integrand, 1, &hoisted, &program));
    SCOPED(march_close)
    struct march march = {.run = run,
                          .grid = {.extent = {1, 1, 1},
                                   .cells = 1,
                                   .slopes = &program,
                                   .map_count = hoisted.count,
                                   .finder = s->march.grid.finder},
                          .stops = &times.high,
                          .stop_count = 1,
                          .stepper = STEPPER_RK45,
                          .tolerance = MEAN_TOLERANCE,
                          .span = times.high - times.low,
                          .host = integral,
                          .at = {.t = times.low},
                          .scales = &scale};
    if (m->graph.terms[integrand].depends & ON_PLACE) {
        memcpy(march.grid.extent, m->extent, sizeof m->extent);
        march.grid.cells = m->cells;
    }
    memset(integral, 0, sizeof *integral * (size_t)march.grid.cells);
    march_plan(&march);
    TRY(pulses_find(land, &integrand, 1, times, &host, &march.pulses));
    TRY(landscape_upload(land, &hoisted, &device, &march.grid.maps));
    TRY(march_open(&march, &host, &device));
    while (!march_is_over(&march)) {
        enum status status = march_advance(&march);
        if (status == ERR_DIVERGED)
            return fail(run->err, ERR_INVALID, "a formula inside time_mean is not finite at t = %.9g",
                        march.failed_at);
        TRY(status);
    }
    TRY(march_save(&march));
    for (int32_t cell = m->cells; cell-- > 0;)
        integral[cell] = integral[cell % march.grid.cells] / march.span;
    return OK;
}

enum status time_means_fill(struct simulation *s) {
    struct landscape wide = s->landscape;
    wide.is_narrow = false;
    for (int k = 0; k < s->model.map_count; k++) {
        const struct map *map = &s->model.maps[k];
        double *mean;
        if (map->given) continue;
        TRY(ALLOC(wide.run->host, mean, s->model.cells));
        TRY(s->march.span > 0 ? integral_take(s, &wide, map->averaged, mean)
                              : landscape_fill(&wide, &map->averaged, 1, s->params->t_start, mean));
        wide.maps[k] = (struct plane){mean};
    }
    return OK;
}
