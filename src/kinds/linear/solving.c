#include "src/kinds/linear/solving.h"

#include "src/base/json.h"

static enum status iterate(struct task *task, struct solve *solve, enum status (*outputs_set)(void *context),
                           void *context) {
    for (;;) {
        TRY(solve_advance(solve));
        if (solve->finished) return OK;
        TRY(run_poll(&task->run));
        task->report(task, json_pack("{sf sI so}", "fraction", solve_fraction(solve), "iterations",
                                     (json_int_t)solve->iterations, "residual",
                                     json_from_double(solve->history[solve->iterations])));
        if (!outputs_set || !task->checkpoint_is_due(task)) continue;
        run_enter(&task->run, STAGE_STORE);
        TRY(outputs_set(context));
        task->checkpoint(task);
        run_enter(&task->run, STAGE_SOLVE);
    }
}

enum status solving_run(struct task *task, struct solve *solve, enum status (*outputs_set)(void *context),
                        void *context) {
    enum status status = iterate(task, solve, outputs_set, context);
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
    return json_pack(
        "{sb sI so so ss? ss ss so}", "converged", status == OK, "iterations", (json_int_t)solve->iterations,
        "residual", json_from_double(solve->residual), "scaled_residual",
        json_from_double(solve->scaled_residual), "limited_by", solve->limited_by_rounding ? "float64" : NULL,
        "method", method_names[solve->attempt->method], "preconditioner",
        preconditioner_names[solve->attempt->preconditioner], "attempts", attempts_view(solve, status));
}
