#pragma once

#include "kernels/cuda.cuh"

struct loaded_kernel {
    cudaLibrary_t library;
    cudaKernel_t kernel;
};

enum status cuda_compile(const char *source, bool (*is_over)(const void *context), const void *context,
                         struct arena *arena, struct span *binary);
void *cuda_load(struct span binary);
void cuda_unload(void *kernel);
