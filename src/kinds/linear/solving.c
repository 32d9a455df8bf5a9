#include "src/kinds/linear/solving.h"

#include "src/base/json.h"

struct reporter {
    struct task *task;
    const struct solve *solve;
    enum status (*outputs_set)(void *context);
    void *context;
};

static enum status report(void *untyped) {
    const struct reporter *reporter = untyped;
    struct task *task = reporter->task;
    const struct solve *solve = reporter->solve;
    TRY(run_poll(&task->run));
    task->report(task, json_pack("{sf sI so}", "fraction", solve_fraction(solve), "iterations",
                                 (json_int_t)solve->iterations, "residual",
                                 json_from_double(solve->history[solve->iterations])));
    if (!reporter->outputs_set || !task->checkpoint_is_due(task)) return OK;
    run_enter(&task->run, STAGE_STORE);
    TRY(reporter->outputs_set(reporter->context));
    task->checkpoint(task);
    run_enter(&task->run, STAGE_SOLVE);
    return OK;
}

enum status solving_run(struct task *task, struct solve *solve, enum status (*outputs_set)(void *context),
                        void *context) {
    struct reporter reporter = {.task = task, .solve = solve, .outputs_set = outputs_set, .context = context};
    solve->observer = (struct observer){.notify = report, .context = &reporter};
    enum status status = OK;
    while (status == OK && !solve->finished) {
        status = solve_advance(solve);
        if (status == OK && !solve->finished) status = report(&reporter);
    }
    solve->observer = (struct observer){0};
    if (status == ERR_CANCELLED || status == ERR_TIMEOUT) TRY(solve_abandon(solve));
    return status;
}

static json_t *attempts_view(const struct solve *solve, enum status status) {
    json_t *list = json_array();
    for (const struct attempt *attempt = solve->strategy.attempts; attempt <= solve->attempt; attempt++) {
        if (!attempt->was_tried) continue;
        enum status outcome = attempt == solve->attempt ? status : attempt->outcome.status;
        json_t *view =
            json_pack("{ss ss ss sI so ss ss*}", "method", method_names[attempt->method], "preconditioner",
                      preconditioner_names[attempt->preconditioner], "reason", attempt->reason, "iterations",
                      (json_int_t)attempt->iterations, "residual", json_from_double(attempt->residual),
                      "outcome", outcome == OK ? "converged" : status_code(outcome), "detail",
                      attempt->outcome.status ? attempt->outcome.detail : NULL);
        if (attempt->levels)
            json_object_update_new(view, json_pack("{si sf}", "levels", attempt->levels,
                                                   "operator_complexity", attempt->complexity));
        json_array_append_new(list, view);
    }
    return list;
}

json_t *solving_result(const struct solve *solve, enum status status) {
    json_t *result = json_pack(
        "{sb sI sI so so}", "converged", status == OK, "iterations", (json_int_t)solve->iterations,
        "check_iterations", (json_int_t)solve->check_iterations, "residual",
        json_from_double(solve->residual), "scaled_residual", json_from_double(solve->scaled_residual));
    bool is_singular =
        solve->condition.is_singular || solve->op->traits.is_floating || solve->op->traits.has_empty_row;
    json_object_update_new(
        result, json_pack("{so ss? sb ss ss so}", "error_estimate",
                          isfinite(solve->error_estimate) ? json_real(solve->error_estimate) : json_null(),
                          "limited_by", solve->limited_by_rounding ? operator_format(solve->op) : NULL,
                          "singular", is_singular, "method", method_names[solve->attempt->method],
                          "preconditioner", preconditioner_names[solve->attempt->preconditioner], "attempts",
                          attempts_view(solve, status)));
    return result;
}
