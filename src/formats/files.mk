libcommon_a_SOURCES += \
  src/formats/colour.c src/formats/colour.h src/formats/npy.c src/formats/npy.h src/formats/npy_write.c

libcompute_a_SOURCES += \
  src/formats/contents.c src/formats/contents.h src/formats/curves.c src/formats/dense.c src/formats/dense.h \
  src/formats/esri.c src/formats/heading.c \
  src/formats/gmsh.c src/formats/gmsh_cursor.c src/formats/gmsh_cursor.h src/formats/gzip.c \
  src/formats/lines.c src/formats/lines.h src/formats/mesh.h src/formats/mtx.c src/formats/npz.c \
  src/formats/ragged.c src/formats/sparse.c src/formats/sparse.h src/formats/table.c src/formats/triplets.c \
  src/formats/simplices.c src/formats/zip.c src/formats/zip.h

gpusolved_SOURCES += \
  src/formats/field_view.h src/formats/picture.c src/formats/picture.h src/formats/print.c \
  src/formats/print.h src/formats/raster.c src/formats/vtu.c
