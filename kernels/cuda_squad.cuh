/* How the blocks of a resident kernel meet: as one block, a cluster or a cooperative grid. */
#pragma once

#include "kernels/cuda_phase.cuh"

#include <cooperative_groups.h>
#include <cuda/ptx>
#include <cuda_awbarrier_primitives.h>

constexpr int CLUSTER_BLOCKS_MAX = 16;

/* A squad is the blocks of one kernel. `sync` makes their writes visible to each other. `exchange` is called
 * by all threads, and turns each block's sum, held by its first warp, into the squad's. */
struct block_squad {
    static constexpr bool is_grid = false;
    __device__ explicit block_squad(meeting *) {
    }
    __device__ void sync() {
        __syncthreads();
    }
    template <int SUMS> __device__ void exchange(terms &) {
    }
};

/* Sums go straight into the peers' shared memory and are counted there by a barrier object, which unlike
 * a cluster barrier neither waits for global writes nor empties the first-level cache. */
struct cluster_squad {
    static constexpr bool is_grid = false;
    struct inbox {
        uint64_t filled;
        double terms[TERMS_MAX][CLUSTER_BLOCKS_MAX];
    };
    inbox *inboxes; /* two, because a peer can be one exchange ahead */
    unsigned exchanges = 0;

#if __CUDA_ARCH__ >= 900
    __device__ explicit cluster_squad(meeting *) {
        __shared__ inbox shared[2];
        inboxes = shared;
        if (threadIdx.x == 0)
            for (inbox &each : shared) cuda::ptx::mbarrier_init(&each.filled, 1);
        cuda::ptx::fence_mbarrier_init(cuda::ptx::sem_release, cuda::ptx::scope_cluster);
    }
    /* PTX wants a barrier invalidated before its memory serves another purpose. */
    __device__ ~cluster_squad() {
        if (threadIdx.x == 0)
            for (int k = 0; k < 2; k++) __mbarrier_inval(&inboxes[k].filled);
    }
    __device__ void sync() {
        cooperative_groups::this_cluster().sync();
    }
    template <int SUMS> __device__ void exchange(terms &sum) {
        namespace ptx = cuda::ptx;
        inbox *mine = &inboxes[exchanges % 2];
        unsigned parity = exchanges++ / 2 % 2, lane = threadIdx.x;
        if (lane >= WARP) return;
        if (lane == 0)
            ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &mine->filled,
                                           SUMS * sizeof(double) * gridDim.x);
        if (lane < gridDim.x) {
            inbox *peers = cooperative_groups::this_cluster().map_shared_rank(mine, lane);
            for (int t = 0; t < SUMS; t++)
                ptx::st_async(&peers->terms[t][blockIdx.x], sum.term[t], &peers->filled);
        }
        while (!ptx::mbarrier_try_wait_parity(&mine->filled, parity)) {
        }
        for (int t = 0; t < SUMS; t++) sum.term[t] = lane < gridDim.x ? mine->terms[t][lane] : 0;
        warp_sum<SUMS>(sum);
    }
#else /* never launched: resident_plan asks which code the device got */
    __device__ explicit cluster_squad(meeting *) {
        __trap();
    }
    __device__ void sync() {
    }
    template <int SUMS> __device__ void exchange(terms &) {
    }
#endif
};

struct grid_squad {
    static constexpr bool is_grid = true;
    meeting *place;
    unsigned exchanges = 0;

    __device__ explicit grid_squad(meeting *place) : place(place) {
    }
    __device__ void sync() {
        cooperative_groups::this_grid().sync();
    }
    template <int SUMS> __device__ void exchange(terms &sum) {
        double(*left)[BLOCKS_MAX] = place->terms[exchanges++ % 2];
        if (threadIdx.x == 0)
            for (int t = 0; t < SUMS; t++) left[t][blockIdx.x] = sum.term[t];
        sync();
        if (threadIdx.x >= WARP) return;
        sum = blocks_gather<SUMS>(left, gridDim.x, WARP);
        warp_sum<SUMS>(sum);
    }
};
