/* A hash of one word, for the host and the device. NVRTC is given this file as text, so it includes nothing.
 */
#pragma once

#ifdef __CUDACC_RTC__
#define PORTABLE static __device__ __forceinline__
#elif defined(__CUDACC__)
#define PORTABLE static __host__ __device__ inline
#else
#define PORTABLE static inline
#endif

/* SplitMix64's finaliser. */
PORTABLE unsigned long long random_mix(unsigned long long z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}
