/* Compiles generated kernels with NVRTC, which needs no GPU, and loads them. */
#include "kernels/grid/cuda_grid.cuh"

#include <nvrtc.h>

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

namespace {

struct watcher {
    bool (*is_over)(const void *context);
    const void *context;
};

int should_stop(void *payload, void *) {
    auto *watching = static_cast<watcher *>(payload);
    return watching->is_over(watching->context);
}

enum status refusal(nvrtcProgram program, nvrtcResult result, struct error *err) {
    if (result == NVRTC_ERROR_CANCELLED) return fail(err, ERR_CANCELLED, "the job was cancelled");
    size_t size = 1;
    nvrtcGetProgramLogSize(program, &size);
    std::string log(size, '\0');
    nvrtcGetProgramLog(program, log.data());
    return fail(err, ERR_INTERNAL, "the model's kernel did not compile (%s): %s", nvrtcGetErrorString(result),
                log.c_str());
}

/* The newest architecture that NVRTC knows, among those up to the GPU's. */
int architecture_known(int of_gpu) {
    int count = 0, newest = 0;
    nvrtcGetNumSupportedArchs(&count);
    std::vector<int> known(count);
    nvrtcGetSupportedArchs(known.data());
    for (int architecture : known)
        if (architecture <= of_gpu) newest = std::max(newest, architecture);
    return newest;
}

} // namespace

enum status cuda_compile(const char *source, bool (*is_over)(const void *context), const void *context,
                         struct arena *arena, struct span *binary) {
    struct error *err = arena->pool->err;
    nvrtcProgram program = nullptr;
    if (nvrtcCreateProgram(&program, source, "model.cu", 0, nullptr, nullptr)) return fail_memory(err);
    std::unique_ptr<nvrtcProgram, nvrtcResult (*)(nvrtcProgram *)> destroyed(&program, nvrtcDestroyProgram);
    watcher watching = {is_over, context};
    nvrtcSetFlowCallback(program, should_stop, &watching);
    /* For a GPU that is newer than NVRTC, the result is PTX, which the driver compiles when it loads it. */
    int of_gpu = atoi(source + strlen("// sm_")), known = architecture_known(of_gpu);
    bool is_ptx = known != of_gpu;
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=%s_%d", is_ptx ? "compute" : "sm", known);
    /* The program says which products are fused, so that every kernel of a model gives the same bits. */
    const char *options[] = {target,      "--fmad=false", "--std=c++17",
                             "--minimal", "--no-cache",   "--disable-warnings"};
    nvrtcResult result = nvrtcCompileProgram(program, COUNT_OF(options), options);
    size_t size = 0;
    if (!result) result = is_ptx ? nvrtcGetPTXSize(program, &size) : nvrtcGetCUBINSize(program, &size);
    if (result) return refusal(program, result, err);
    char *bytes;
    TRY(ALLOC(arena, bytes, size));
    *binary = {bytes, bytes + size};
    result = is_ptx ? nvrtcGetPTX(program, bytes) : nvrtcGetCUBIN(program, bytes);
    return result ? refusal(program, result, err) : OK;
}

void *cuda_load(struct span binary) {
    auto loaded = std::make_unique<loaded_kernel>();
    if (cudaLibraryLoadData(&loaded->library, binary.at, nullptr, nullptr, 0, nullptr, nullptr, 0) ==
        cudaSuccess) {
        if (cudaLibraryGetKernel(&loaded->kernel, loaded->library, "run") == cudaSuccess)
            return loaded.release();
        cudaLibraryUnload(loaded->library);
    }
    cudaGetLastError();
    return nullptr;
}

void cuda_unload(void *kernel) {
    std::unique_ptr<loaded_kernel> loaded(static_cast<loaded_kernel *>(kernel));
    cudaLibraryUnload(loaded->library);
}
