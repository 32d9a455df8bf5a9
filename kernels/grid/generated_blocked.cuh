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

__device__ __forceinline__ long long cells_of(const struct grid_launch &launch) {
    return (long long)launch.extent[0] * launch.extent[1] * (HAS_Z ? launch.extent[2] : 1);
}

/* The arrays are the fields, and then the maps. */
__device__ __forceinline__ const number *values_at(const struct grid_launch &launch, int array, int x, int y,
                                                   int z = 0) {
    const number *first = array < FIELDS ? (const number *)launch.in + array * cells_of(launch)
                                         : (const number *)launch.maps + (array - FIELDS) * cells_of(launch);
    return first + (unsigned)((z * launch.extent[1] + y) * launch.extent[0] + x);
}
