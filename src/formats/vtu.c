#include "src/formats/field_view.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum block { POINTS, CONNECTIVITY, OFFSETS, TYPES, VALUES, BLOCKS };
enum { VTK_TRIANGLE = 5, VTK_TETRA = 10 };
static const char tail[] = "\n</AppendedData>\n</VTKFile>\n";

static uint64_t block_bytes(const struct mesh_field *field, enum block block) {
    int64_t cells = field->cells.shape[0];
    const int64_t bytes[BLOCKS] = {field->points.shape[0] * 3 * 8, array_bytes(&field->cells), cells * 8,
                                   cells, array_bytes(&field->values)};
    return (uint64_t)bytes[block];
}

void vtu_open(struct vtu *vtu, struct mesh_field field, const char *name) {
    long long starts[BLOCKS + 1] = {0};
    for (enum block block = POINTS; block < BLOCKS; block++)
        starts[block + 1] = starts[block] + (long long)(sizeof(uint64_t) + block_bytes(&field, block));
    vtu->field = field;
    vtu->bytes = starts[BLOCKS] + (int64_t)strlen(tail);
#define DATA_ARRAY(attributes) "<DataArray " attributes " format=\"appended\" offset=\"%lld\"/>\n"
    vtu->bytes += snprintf(
        vtu->head, sizeof vtu->head,
        "<?xml version=\"1.0\"?>\n<VTKFile type=\"UnstructuredGrid\" version=\"1.0\" byte_order=\"%sEndian\" "
        "header_type=\"UInt64\">\n"
        "<UnstructuredGrid>\n<Piece NumberOfPoints=\"%lld\" NumberOfCells=\"%lld\">\n<Points>\n" DATA_ARRAY(
            "type=\"Float64\" NumberOfComponents=\"3\"") "</Points>\n<Cells>\n" DATA_ARRAY("type=\"Int32\" "
                                                                                           "Name="
                                                                                           "\"connectivity\"")
            DATA_ARRAY("type=\"Int64\" Name=\"offsets\"")
                DATA_ARRAY("type=\"UInt8\" Name=\"types\"") "</Cells>\n<PointData "
                                                            "Scalars=\"%s\">\n" DATA_ARRAY(
                                                                "type=\"%s%d\" Name=\"%s\"") "</"
                                                                                             "PointData>\n</"
                                                                                             "Piece>\n</"
                                                                                             "UnstructuredGri"
                                                                                             "d>\n<"
                                                                                             "AppendedData "
                                                                                             "encoding="
                                                                                             "\"raw\">\n_",
        BYTE_ORDER == LITTLE_ENDIAN ? "Little" : "Big", (long long)field.points.shape[0],
        (long long)field.cells.shape[0], starts[POINTS], starts[CONNECTIVITY], starts[OFFSETS], starts[TYPES],
        name, dtype_kind(field.values.dtype) == 'f' ? "Float" : "Int", 8 * dtype_bytes(field.values.dtype),
        name, starts[VALUES]);
}

static size_t part_copy(const void *part, uint64_t size, uint64_t position, char *bytes, size_t room) {
    room = MIN(room, size - position);
    memcpy(bytes, (const char *)part + position, room);
    return room;
}

static size_t block_fill(const struct mesh_field *field, enum block block, uint64_t position, char *bytes,
                         size_t room) {
    uint64_t size = block_bytes(field, block), corners = (uint64_t)field->cells.shape[1];
    const struct array *stored = block == POINTS && field->points.shape[1] == 3 ? &field->points
                                 : block == CONNECTIVITY                        ? &field->cells
                                 : block == VALUES                              ? &field->values
                                                                                : NULL;
    if (stored) return part_copy(stored->data, size, position, bytes, room);
    room = MIN(room, size - position);
    if (block == TYPES) memset(bytes, corners == 3 ? VTK_TRIANGLE : VTK_TETRA, room);
    for (size_t done = 0; block != TYPES && done < room;) {
        uint64_t item = (position + done) / 8, word = block == OFFSETS ? (item + 1) * corners : 0;
        if (block == POINTS && item % 3 < 2)
            memcpy(&word, (const char *)field->points.data + (item / 3 * 2 + item % 3) * 8, sizeof word);
        done += part_copy(&word, sizeof word, (position + done) % 8, bytes + done, room - done);
    }
    return room;
}

size_t vtu_fill(const struct vtu *vtu, int64_t position, char *bytes, size_t room) {
    uint64_t at = (uint64_t)position, size = strlen(vtu->head);
    if (at < size) return part_copy(vtu->head, size, at, bytes, room);
    for (enum block block = POINTS; at -= size, block < BLOCKS; block++) {
        size = block_bytes(&vtu->field, block);
        if (at < sizeof size) return part_copy(&size, sizeof size, at, bytes, room);
        if ((at -= sizeof size) < size) return block_fill(&vtu->field, block, at, bytes, room);
    }
    return part_copy(tail, strlen(tail), at, bytes, room);
}
