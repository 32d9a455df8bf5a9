/* Lists of (row, column, value), and the SciPy forms that are unrolled into them. */
#include "src/formats/sparse.h"

#include <math.h>
#include <sys/param.h>

#include "src/formats/dense.h"

enum status triplets_alloc(struct arena *arena, int64_t count, struct triplets *triplets) {
    TRY(ALLOC(arena, triplets->row, count));
    TRY(ALLOC(arena, triplets->column, count));
    return ALLOC(arena, triplets->value, count);
}

void triplets_into(const struct triplets *triplets, int64_t count, struct sparse *sparse) {
    sparse->form = SPARSE_COO;
    sparse->major = array_vector(DTYPE_INT32, triplets->row, count);
    sparse->minor = array_vector(DTYPE_INT32, triplets->column, count);
    sparse->values = array_vector(DTYPE_FLOAT64, triplets->value, count);
}

/* Both forms pad with zeros, which are not entries. */
static inline void triplets_add(const struct triplets *triplets, int64_t *count, int64_t row, int64_t column,
                                double value) {
    if (value == 0) return;
    triplets->row[*count] = (int32_t)row;
    triplets->column[*count] = (int32_t)column;
    triplets->value[(*count)++] = value;
}

/* data[d][j] is A[j - offsets[d]][j]; what falls outside the matrix may hold anything. */
enum status sparse_from_diagonals(struct run *run, struct arena *arena, struct sparse *sparse) {
    const struct array *data = &sparse->values;
    TRY(sparse_check_shape(sparse, run->err));
    if (data->rank != 2 || data->shape[0] != array_count(&sparse->minor))
        return fail(run->err, ERR_INVALID, "data must have one row for each of the offsets");
    struct triplets triplets;
    TRY(triplets_alloc(arena, array_count(data), &triplets));
    int64_t count = 0;
    for (int64_t d = 0; d < data->shape[0]; d++) {
        TRY(run_poll(run));
        double stated = array_get(&sparse->minor, d);
        if (!(fabs(stated) < 0x1p53) || stated != floor(stated))
            return fail(run->err, ERR_INVALID, "offsets[%lld] is %g, which is not a whole number",
                        (long long)d, stated);
        int64_t offset = (int64_t)stated,
                end = MIN(MIN(data->shape[1], sparse->columns), sparse->rows + offset);
        for (int64_t j = MAX(0, offset); j < end; j++) {
            double value = array_get(data, d * data->shape[1] + j);
            if (!isfinite(value))
                return fail(run->err, ERR_INVALID, "data[%lld][%lld] is not finite", (long long)d,
                            (long long)j);
            triplets_add(&triplets, &count, j - offset, j, value);
        }
    }
    triplets_into(&triplets, count, sparse);
    return OK;
}

enum status sparse_from_blocks(struct run *run, struct arena *arena, struct sparse *sparse) {
    const struct array *data = &sparse->values;
    int64_t blocks = array_count(&sparse->minor), height = data->shape[1], width = data->shape[2];
    TRY(sparse_check_shape(sparse, run->err));
    if (data->rank != 3 || data->shape[0] != blocks || !height || !width || sparse->rows % height ||
        sparse->columns % width)
        return fail(run->err, ERR_INVALID,
                    "data must hold one block for each of the indices, of a size that divides the shape");
    SCRATCH(scratch, arena);
    const int64_t *start;
    const loose_int32 *column;
    const loose_float64 *value;
    double largest;
    TRY(dense_offsets(run, &scratch, &sparse->major, "indptr", sparse->rows / height, blocks, &start));
    TRY(dense_indices(run, &scratch, &sparse->minor, "indices", sparse->columns / width, &column));
    TRY(dense_finite(run, &scratch, data, "data", array_count(data), &value, &largest));
    struct triplets triplets;
    TRY(triplets_alloc(arena, array_count(data), &triplets));
    int64_t count = 0;
    for (int64_t row = 0; row < sparse->rows; row++)
        for (int64_t block = start[row / height]; block < start[row / height + 1]; block++)
            for (int64_t j = 0; j < width; j++)
                triplets_add(&triplets, &count, row, column[block] * width + j,
                             value[(block * height + row % height) * width + j]);
    triplets_into(&triplets, count, sparse);
    return OK;
}
