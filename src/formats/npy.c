#include "src/formats/npy.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/number.h"

enum { DICT_MAX = 4096 };

struct npy_parts {
    char dict[DICT_MAX];
    struct span data;
};

static enum status npy_split(struct span file, struct npy_parts *parts, struct error *err) {
    enum { VERSION_AT = 6, LENGTH_AT = 8, SHORTEST = 12 };
    if (!SPAN_STARTS(file, NPY_MAGIC)) return fail(err, ERR_INVALID, "not a .npy file");
    if (span_size(file) < SHORTEST)
        return fail(err, ERR_INVALID, "the .npy file is truncated inside its header");
    size_t length_bytes = file.at[VERSION_AT] == 1 ? 2 : 4;
    uint32_t length = 0;
    memcpy(&length, file.at + LENGTH_AT, length_bytes);
    length = le32toh(length);
    const char *dict = file.at + LENGTH_AT + length_bytes;
    if (length > file.end - dict)
        return fail(err, ERR_INVALID, "the .npy file is truncated inside its header");
    if (length >= DICT_MAX)
        return fail(err, ERR_INVALID, "the .npy header is too long for a plain array of numbers");
    *(char *)mempcpy(parts->dict, dict, length) = 0;
    parts->data = (struct span){dict + length, file.end};
    return OK;
}

/* The text after "key": in the dict, or "". */
static const char *dict_value(const char *dict, const char *key) {
    const char *found = strstr(dict, key);
    if (!found) return "";
    found += strlen(key);
    return found + strspn(found, "'\": ");
}

static enum status descr_read(const char *descr, struct array *array, struct error *err) {
    const char *type = descr + strspn(descr, "<>|=");
    array->swapped = *descr == (BYTE_ORDER == LITTLE_ENDIAN ? '>' : '<');
    for (array->dtype = 0; *type && array->dtype < DTYPE_COUNT; array->dtype++)
        if (dtype_kind(array->dtype) == *type && dtype_bytes(array->dtype) == strtol(type + 1, NULL, 10))
            return OK;
    if (*type == 'c')
        return fail(err, ERR_INVALID, "the array is complex, and only real numbers are supported");
    if (*type == 'O')
        return fail(err, ERR_INVALID,
                    "the file holds pickled Python objects; save a sparse matrix with scipy.sparse.save_npz");
    return fail(err, ERR_INVALID, "the array's dtype '%.*s' is not a type of real numbers",
                (int)strcspn(descr, "'\""), descr);
}

static enum status shape_read(const char *at, struct array *array, struct error *err) {
    const char *end = at + strlen(at);
    if (*at++ != '(') return fail(err, ERR_INVALID, "the .npy header has no shape");
    for (; *(at += strspn(at, ", L")) != ')'; array->rank++) {
        if (array->rank == RANK_MAX)
            return fail(err, ERR_INVALID, "the array has more than %d axes", RANK_MAX);
        at = number_parse_digits(at, end, &array->shape[array->rank]);
        if (!at) return fail(err, ERR_INVALID, "the .npy header has a malformed shape");
    }
    return OK;
}

static enum status array_read(struct span file, bool may_be_longer, struct array *array, struct error *err) {
    struct npy_parts parts;
    TRY(npy_split(file, &parts, err));
    *array = (struct array){.data = parts.data.at};
    TRY(descr_read(dict_value(parts.dict, "descr"), array, err));
    TRY(shape_read(dict_value(parts.dict, "shape"), array, err));
    array->column_major = *dict_value(parts.dict, "fortran_order") == 'T' && !array_is_vector(array);
    int64_t wanted = array_bytes(array), held = span_size(parts.data);
    if (wanted == held || (wanted < held && may_be_longer)) return OK;
    char shape[SHAPE_TEXT_MAX];
    return fail(err, ERR_INVALID,
                "the .npy file %s: %s of shape %s takes %lld bytes, and %lld follow the header",
                held < wanted ? "is truncated" : "holds more than one array", dtype_names[array->dtype],
                array_shape_text(array, shape), (long long)wanted, (long long)held);
}

enum status npy_read(struct span file, struct array *array, struct error *err) {
    return array_read(file, false, array, err);
}

enum status npy_read_growing(struct span file, struct array *array, struct error *err) {
    return array_read(file, true, array, err);
}

enum status npy_read_word(struct span file, char *word, size_t room, struct error *err) {
    struct npy_parts parts;
    TRY(npy_split(file, &parts, err));
    size_t length = 0;
    for (const char *at = parts.data.at; at < parts.data.end && length + 1 < room; at++)
        if (*at) word[length++] = *at;
    word[length] = 0;
    return OK;
}
