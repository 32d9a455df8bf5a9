/* What the kernels share that take several steps for each pass through memory. A thread has a segment of each
 * row. */

enum { WIDTH = 32 * COLUMNS, ACCESS_BYTES = COLUMNS * sizeof(number) };

struct alignas(ACCESS_BYTES) segment {
    number at[COLUMNS];
};

__device__ __forceinline__ int modulo(int at, int extent) {
    if ((unsigned)at < (unsigned)extent) return at;
    at %= extent;
    return at < 0 ? at + extent : at;
}

__device__ __forceinline__ const number *values_at(const struct grid_launch &launch, int plane, int x,
                                                   int y) {
    long long cells = (long long)launch.extent[0] * launch.extent[1];
    const number *first = plane < FIELDS ? (const number *)launch.in + plane * cells
                                         : (const number *)launch.maps + (plane - FIELDS) * cells;
    return first + (unsigned)(y * launch.extent[0] + x);
}
