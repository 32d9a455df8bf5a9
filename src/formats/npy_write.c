#include "src/formats/npy.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>

int64_t npy_header(const struct array *array, char header[NPY_HEADER_MAX]) {
    enum { PREFIX = 10, ALIGNMENT = 64, DIGITS_MAX = 19 };
    char shape[SHAPE_TEXT_MAX];
    int used = PREFIX + snprintf(header + PREFIX, NPY_HEADER_MAX - PREFIX,
                                 "{'descr': '%c%c%d', 'fortran_order': False, 'shape': %s, }",
                                 BYTE_ORDER == LITTLE_ENDIAN ? '<' : '>', dtype_kind(array->dtype),
                                 dtype_bytes(array->dtype), array_shape_text(array, shape));
    int growth = array->rank ? DIGITS_MAX - snprintf(NULL, 0, "%lld", (long long)array->shape[0]) : 0;
    int length = ((used + growth) / ALIGNMENT + 1) * ALIGNMENT;
    memset(header + used, ' ', (size_t)(length - used));
    header[length - 1] = '\n';
    const unsigned char version_and_length[] = {1, 0, (length - PREFIX) & 255,
                                                (unsigned char)((length - PREFIX) >> 8)};
    memcpy(mempcpy(header, NPY_MAGIC, sizeof NPY_MAGIC - 1), version_and_length, sizeof version_and_length);
    return length;
}
