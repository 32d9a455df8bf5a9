/* What CUB and cuSPARSE do for us: scan, sort, and the product with an irregular matrix. */
#include "kernels/cuda.cuh"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cusparse.h>

namespace {

/* A CUB call is made twice: first to learn the size of its work space. */
template <class Call> enum status cub_run(struct stream *stream, struct arena *scratch, Call call) {
    size_t bytes = 0;
    void *space = nullptr;
    CUDA_TRY(stream, call(space, bytes));
    TRY(arena_alloc(scratch, static_cast<int64_t>(bytes), 1, &space));
    CUDA_TRY(stream, call(space, bytes));
    return OK;
}

enum status sparse_check(struct stream *stream, cusparseStatus_t result) {
    if (result != CUSPARSE_STATUS_SUCCESS && !stream->failure) {
        enum status status = result == CUSPARSE_STATUS_ALLOC_FAILED ? ERR_MEMORY : ERR_DEVICE;
        stream->failure = fail(stream->err, status, "cuSPARSE: %s", cusparseGetErrorString(result));
    }
    return stream->failure;
}

/* Of the algorithms for CSR, this one gives the same bits on every run. */
template <class Call, class Last>
enum status spmv_call(struct stream *stream, const struct library_product *product, Call call, Last last) {
    const real one = 1, zero = 0;
    return sparse_check(stream,
                        call(stream->cusparse, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, product->a, product->x,
                             &zero, product->y, CUDA_R_64F, CUSPARSE_SPMV_CSR_ALG2, last));
}

} // namespace

enum status cuda_scan(struct stream *stream, struct arena *scratch, int64_t *lengths, int64_t count) {
    CUDA_TRY(stream, cudaMemsetAsync(lengths + count, 0, sizeof *lengths, stream->cuda));
    return cub_run(stream, scratch, [=](void *space, size_t &bytes) {
        return cub::DeviceScan::ExclusiveSum(space, bytes, lengths, count + 1, stream->cuda);
    });
}

enum status cuda_sort(struct stream *stream, struct arena *scratch, uint32_t *keys, int32_t *values,
                      int64_t count, int bits) {
    cub::DoubleBuffer<uint32_t> key(keys, nullptr);
    cub::DoubleBuffer<int32_t> value(values, nullptr);
    TRY(ALLOC(scratch, key.d_buffers[1], count));
    TRY(ALLOC(scratch, value.d_buffers[1], count));
    TRY(cub_run(stream, scratch, [&](void *space, size_t &bytes) {
        return cub::DeviceRadixSort::SortPairs(space, bytes, key, value, static_cast<int>(count), 0, bits,
                                               stream->cuda);
    }));
    if (value.Current() == values) return OK;
    CUDA_TRY(stream, cudaMemcpyAsync(keys, key.Current(), count * sizeof *keys, cudaMemcpyDeviceToDevice,
                                     stream->cuda));
    CUDA_TRY(stream, cudaMemcpyAsync(values, value.Current(), count * sizeof *values,
                                     cudaMemcpyDeviceToDevice, stream->cuda));
    return OK;
}

enum status library_product_open(struct stream *stream, struct loop *loop, real *x, real *y,
                                 struct library_product *product) {
    if (!stream->cusparse) {
        TRY(sparse_check(stream, cusparseCreate(&stream->cusparse)));
        TRY(sparse_check(stream, cusparseSetStream(stream->cusparse, stream->cuda)));
    }
    const struct csr &a = loop->a->csr;
    /* cuSPARSE wants offsets as wide as the columns. */
    struct offsets_narrow_args offsets = {a.row_start, nullptr};
    TRY(ALLOC(loop->arena, offsets.narrow, a.rows + 1));
    cuda_kernels.offsets_narrow(stream, &offsets, a.rows + 1);
    TRY(sparse_check(stream, cusparseCreateCsr(&product->a, a.rows, a.rows, a.entries, offsets.narrow,
                                               a.column, a.value, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                                               CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F)));
    TRY(sparse_check(stream, cusparseCreateDnVec(&product->x, a.rows, x, CUDA_R_64F)));
    TRY(sparse_check(stream, cusparseCreateDnVec(&product->y, a.rows, y, CUDA_R_64F)));
    size_t bytes;
    TRY(spmv_call(stream, product, cusparseSpMV_bufferSize, &bytes));
    TRY(arena_alloc(loop->arena, static_cast<int64_t>(bytes), 1, &product->buffer));
    return spmv_call(stream, product, cusparseSpMV_preprocess, product->buffer);
}

void library_product_apply(struct stream *stream, const struct library_product *product, real *x, real *y) {
    sparse_check(stream, cusparseDnVecSetValues(product->x, x));
    sparse_check(stream, cusparseDnVecSetValues(product->y, y));
    spmv_call(stream, product, cusparseSpMV, product->buffer);
}

void library_product_close(struct library_product *product) {
    if (product->a) cusparseDestroySpMat(product->a);
    if (product->x) cusparseDestroyDnVec(product->x);
    if (product->y) cusparseDestroyDnVec(product->y);
}

void library_close(struct stream *stream) {
    if (stream->cusparse) cusparseDestroy(stream->cusparse);
}
