/* Picks a driver for a method's loop, and advances it. The choice rests on the matrix and the device alone,
 * so the same job gives the same bits whatever else is running. */
#include "kernels/cuda_graph.cuh"
#include "kernels/cuda_resident.cuh"

namespace {

struct loop_plan {
    resident_plan resident;
    graph_plan graph;
};

template <class Method>
enum status plan_loop(struct stream *stream, struct loop *loop, const typename Method::vectors &vectors) {
    auto *plan = static_cast<loop_plan *>(loop->plan = calloc(1, sizeof(loop_plan)));
    if (!plan) return fail_memory(stream->err);
    plan->resident = resident_plan_for<Method>(stream, *loop->a);
    if (plan->resident.kernel) return stream->failure;
    graph_builder<Method> builder = {
        stream, loop, &plan->graph, {*loop->a, vectors, stream->meeting, 0, false}};
    return builder.build(typename Method::phases{});
}

template <class Method>
enum status advance(struct stream *stream, struct loop *loop, const typename Method::vectors &vectors,
                    typename Method::state *state) {
    if (!loop->plan) TRY(plan_loop<Method>(stream, loop, vectors));
    auto *plan = static_cast<loop_plan *>(loop->plan);
    if (plan->resident.kernel) {
        resident_launch<Method>(stream, &plan->resident, *loop->a, vectors, *state);
    } else {
        memcpy(stream->mailbox->state, state, sizeof *state);
        cuda_check(stream, cudaGraphLaunch(plan->graph.graph, stream->cuda));
    }
    TRY(cuda_wait(stream));
    int64_t before = state->progress.iterations;
    memcpy(state, stream->mailbox->state, sizeof *state);
    std::copy_n(stream->mailbox->history, state->progress.iterations - before, loop->history);
    return OK;
}

} // namespace

#define CUDA_ADVANCE(name)                                                                                   \
    enum status name##_advance_on_cuda(struct stream *stream, struct loop *loop,                             \
                                       const struct name##_vectors *vectors, struct name##_state *state) {   \
        return advance<name##_method>(stream, loop, *vectors, state);                                        \
    }
METHODS(CUDA_ADVANCE)

void cuda_loop_close(struct stream *, struct loop *loop) {
    auto *plan = static_cast<loop_plan *>(loop->plan);
    if (!plan) return;
    if (plan->graph.graph) cudaGraphExecDestroy(plan->graph.graph);
    library_product_close(&plan->graph.product);
    free(plan);
    loop->plan = nullptr;
}
