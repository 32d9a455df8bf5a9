/* NVRTC is given this file as text, after what it includes. */
#pragma once

#ifndef __CUDACC_RTC__
#include "src/base/mix.h"
#endif

/* In a kernel that may be launched before the last one has ended: waits for that one's results. */
PORTABLE void last_launch_await(void) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}
