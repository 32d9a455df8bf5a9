/* Picks a driver for a method's loop, and advances it. The choice rests on the job and the device alone, so
 * the same job gives the same bits whatever else is running. */
#include "kernels/cuda_graph.cuh"
#include "kernels/cuda_resident.cuh"

#include <array>

namespace {

struct loop_plan {
    resident_plan resident;
    graph_plan graph;
};

/* Planning asks the driver several questions, which takes as long as a small solve's launch, and jobs tend to
 * repeat. */
resident_plan resident_plan_recalled(struct stream *stream, const struct loop *loop) {
    thread_local std::array<int64_t, 4> known_sizes;
    thread_local resident_plan known;
    std::array<int64_t, 4> sizes = {loop->a->layout, loop->a->rows, loop->a->entries, loop->columns};
    if (sizes != known_sizes) known = resident_plan_for(stream, *loop->a, loop->columns);
    known_sizes = stream->failure ? decltype(sizes){} : sizes;
    return known;
}

enum status plan_loop(struct stream *stream, struct loop *loop) {
    auto *plan = static_cast<loop_plan *>(loop->plan = calloc(1, sizeof(loop_plan)));
    if (!plan) return fail_memory(stream->err);
    if (loop->list == LIST_cg) plan->resident = resident_plan_recalled(stream, loop);
    return plan->resident.kernel ? stream->failure : graph_builder{stream, loop, &plan->graph}.build();
}

} // namespace

enum status cuda_advance(struct stream *stream, struct loop *loop) {
    if (!loop->plan) TRY(plan_loop(stream, loop));
    auto *plan = static_cast<loop_plan *>(loop->plan);
    report *reports = stream->mailbox->report;
    for (int column = 0; column < loop->columns; column++) {
        reports[column].state = loop->state[column];
        if (plan->resident.kernel && !loop->state[column].stop)
            resident_launch(stream, &plan->resident, loop, column);
    }
    if (!plan->resident.kernel) cuda_check(stream, cudaGraphLaunch(plan->graph.graph, stream->cuda));
    TRY(cuda_wait(stream));
    for (int column = 0; column < loop->columns; column++) {
        std::copy_n(reports[column].history,
                    reports[column].state.iterations - loop->state[column].iterations, loop->history[column]);
        loop->state[column] = reports[column].state;
    }
    return OK;
}

void cuda_loop_close(struct stream *, struct loop *loop) {
    auto *plan = static_cast<loop_plan *>(loop->plan);
    if (!plan) return;
    if (plan->graph.graph) cudaGraphExecDestroy(plan->graph.graph);
    library_product_close(&plan->graph.product);
    free(plan);
}
