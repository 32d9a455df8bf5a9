/* The peer that tests/bench/cg.py times: plain CG from cuSPARSE and cuBLAS calls, with its scalars on the
 * device, replayed as a CUDA graph.
 *
 * usage: cusparse-cg FILE FEW MANY [products]
 * FILE holds rows and entries as int64, then indptr and indices as int32, then data and b as float64. Prints
 * the seconds per iteration, as the slope between FEW and MANY iterations, and the relative residual after
 * FEW. With a fourth argument an iteration is only the product, for tests/bench/mesh.py. */
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cusparse.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                                                                          \
    do {                                                                                                     \
        if (int result = (call)) fprintf(stderr, "%s gave %d\n", #call, result), exit(1);                    \
    } while (0)

constexpr int GRAPH_ITERATIONS = 10, REPEATS = 3;

struct scalars {
    double rr, rr_next, pq, alpha, minus_alpha, beta, one, zero;
};

__global__ void alpha_step(scalars *s) {
    s->alpha = s->rr / s->pq;
    s->minus_alpha = -s->alpha;
}

__global__ void beta_step(scalars *s) {
    s->beta = s->rr_next / s->rr;
    s->rr = s->rr_next;
}

template <class T> T *device_array(size_t count, FILE *from = nullptr) {
    T *device;
    CHECK(cudaMalloc(&device, count * sizeof(T)));
    std::vector<T> host(count);
    CHECK(from && fread(host.data(), sizeof(T), count, from) != count);
    CHECK(cudaMemcpy(device, host.data(), count * sizeof(T), cudaMemcpyHostToDevice));
    return device;
}

int main(int argc, char **argv) {
    CHECK(argc != 4 && argc != 5);
    FILE *file = fopen(argv[1], "rb");
    int64_t size[2];
    CHECK(!file || fread(size, sizeof size, 1, file) != 1);
    int n = size[0], few = atoi(argv[2]), many = atoi(argv[3]);
    CHECK(few % GRAPH_ITERATIONS || many % GRAPH_ITERATIONS);
    int *indptr = device_array<int>(n + 1, file), *indices = device_array<int>(size[1], file);
    double *data = device_array<double>(size[1], file), *b = device_array<double>(n, file);
    double *x = device_array<double>(n), *r = device_array<double>(n), *p = device_array<double>(n),
           *q = device_array<double>(n);
    scalars *s = device_array<scalars>(1), start = {.one = 1};
    CHECK(cudaMemcpy(s, &start, sizeof start, cudaMemcpyHostToDevice));

    cudaStream_t stream;
    cublasHandle_t blas;
    cusparseHandle_t sparse;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cublasCreate(&blas) || cublasSetStream(blas, stream) ||
          cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE));
    CHECK(cublasSetWorkspace(blas, device_array<char>(32 << 20), 32 << 20));
    CHECK(cusparseCreate(&sparse) || cusparseSetStream(sparse, stream));
    cusparseSpMatDescr_t a;
    cusparseDnVecDescr_t p_vector, q_vector;
    CHECK(cusparseCreateCsr(&a, n, n, size[1], indptr, indices, data, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                            CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F));
    CHECK(cusparseCreateDnVec(&p_vector, n, p, CUDA_R_64F) ||
          cusparseCreateDnVec(&q_vector, n, q, CUDA_R_64F));
    auto spmv = [&](auto call, auto last) {
        CHECK(call(sparse, CUSPARSE_OPERATION_NON_TRANSPOSE, &start.one, a, p_vector, &start.zero, q_vector,
                   CUDA_R_64F, CUSPARSE_SPMV_ALG_DEFAULT, last));
    };
    size_t bytes;
    spmv(cusparseSpMV_bufferSize, &bytes);
    void *buffer = device_array<char>(bytes + 1);
    spmv(cusparseSpMV_preprocess, buffer);

    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int k = 0; k < GRAPH_ITERATIONS; k++) {
        spmv(cusparseSpMV, buffer);
        if (argc == 5) continue;
        CHECK(cublasDdot(blas, n, p, 1, q, 1, &s->pq));
        alpha_step<<<1, 1, 0, stream>>>(s);
        CHECK(cublasDaxpy(blas, n, &s->alpha, p, 1, x, 1) ||
              cublasDaxpy(blas, n, &s->minus_alpha, q, 1, r, 1));
        CHECK(cublasDdot(blas, n, r, 1, r, 1, &s->rr_next));
        beta_step<<<1, 1, 0, stream>>>(s);
        CHECK(cublasDgeam(blas, CUBLAS_OP_N, CUBLAS_OP_N, n, 1, &s->beta, p, n, &s->one, r, n, p, n));
    }
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    CHECK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&replay, graph));

    double residual = 0;
    auto seconds_for = [&](int iterations) {
        double best = INFINITY, first, last;
        for (int repeat = 0; repeat <= REPEATS; repeat++) {
            CHECK(cublasDcopy(blas, n, b, 1, r, 1) || cublasDcopy(blas, n, b, 1, p, 1) ||
                  cublasDdot(blas, n, r, 1, r, 1, &s->rr));
            CHECK(cudaMemcpy(&first, &s->rr, sizeof first, cudaMemcpyDeviceToHost));
            auto begin = std::chrono::steady_clock::now();
            for (int k = 0; k < iterations; k += GRAPH_ITERATIONS) CHECK(cudaGraphLaunch(replay, stream));
            CHECK(cudaStreamSynchronize(stream));
            best = std::min(best,
                            std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count());
            CHECK(cudaMemcpy(&last, &s->rr, sizeof last, cudaMemcpyDeviceToHost));
        }
        residual = sqrt(last / first);
        return best;
    };
    double longer = seconds_for(many), shorter = seconds_for(few);
    printf("%g %g\n", (longer - shorter) / (many - few), residual);
}
