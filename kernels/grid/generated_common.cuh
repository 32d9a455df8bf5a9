/* What every generated kernel starts with. source.c defines the words in capitals before it. */

__device__ __forceinline__ float fused(float a, float b, float c) {
    return __fmaf_rn(a, b, c);
}

__device__ __forceinline__ double fused(double a, double b, double c) {
    return __fma_rn(a, b, c);
}

/* Both are within an ulp. A division has a slow path, whose branch would keep cells from overlapping. */
__device__ __forceinline__ float reciprocal(float a) {
    float result;
    asm("rcp.approx.f32 %0, %1;" : "=f"(result) : "f"(a));
    return result;
}

__device__ __forceinline__ double reciprocal(double a) {
    double rough;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(rough) : "d"(a));
    double miss = fused(-a, rough, 1.0);
    double refined = fused(rough, fused(miss, miss, miss), rough);
    /* For 0 and infinity the rough value is right, and refining it is not. */
    return (__double2hiint(miss) & 0x7ff00000) == 0x7ff00000 ? rough : refined;
}

#define weight(scalar) (scalar).PRECISION

/* A few constants come as arguments, where reading them is free. */
struct constants {
#if CONSTANTS_BY_VALUE
    union scalar at[CONSTANTS_BY_VALUE];
#else
    const union scalar *__restrict__ at;
#endif
};

struct moment {
    double time, length;
    long long step;
};

__device__ __forceinline__ struct grid_clock clock_of(const struct grid_launch &launch) {
    struct grid_clock clock = launch.clock;
    if (USES_CLOCK && launch.replay_clock) {
        clock.origin += launch.replay_clock->origin;
        clock.taken += launch.replay_clock->taken;
        clock.step += launch.replay_clock->step;
    }
    return clock;
}

__device__ __forceinline__ struct moment moment_of(const struct grid_launch &launch, struct grid_clock clock,
                                                   int step, const struct stage &stage) {
    return {clock.origin + ((double)(clock.taken + step) + stage.at) * launch.length, launch.length,
            clock.step + step};
}

/* For a position that is less than one lap outside. */
__device__ __forceinline__ int wrapped(int at, int by, int extent) {
    at += by;
    return by < 0 && at < 0 ? at + extent : by > 0 && at >= extent ? at - extent : at;
}

/* The leaves that do not depend on where a kernel keeps the fields. */
struct place {
    const struct grid_launch &launch;
    int at[3];
    int shift[3]; /* from there. It is known when compiling, so that cells see when they read the same value.
                   */

    __device__ __forceinline__ int along(int axis, int by) const {
        return wrapped(at[axis], shift[axis] + by, launch.extent[axis]);
    }
    __device__ __forceinline__ int number_at(int dx, int dy, int dz) const {
        return ((HAS_Z ? along(2, dz) : 0) * launch.extent[1] + along(1, dy)) * launch.extent[0] +
               along(0, dx);
    }
    __device__ __forceinline__ number position(int axis, int by) const {
        return (number)along(axis, by);
    }
    __device__ __forceinline__ number at_edge(int side, int distance) const {
        return along(side / 2, 0) == (side % 2 ? launch.extent[side / 2] - 1 - distance : distance);
    }
    __device__ __forceinline__ number noise(int sequence, long long step) const {
        return random_at(launch.seed, sequence, step, number_at(0, 0, 0));
    }
};

#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)
