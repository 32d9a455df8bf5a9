#include "src/linalg/pack.h"

/* Below this many entries, repacking takes longer than it saves. */
enum { PACKED_ENTRIES_MIN = 2048 };

enum status pack(struct run *run, struct arena *arena, const struct packing *packing, struct matrix *packed,
                 const int32_t **order) {
    const struct csr *a = &packing->a;
    *packed = (struct matrix){.layout = LAYOUT_CSR, .rows = a->rows, .entries = a->entries};
    *order = NULL;
    if (a->entries >= PACKED_ENTRIES_MIN) {
        TRY(pack_diagonals(run, arena, packing, packed));
        if (packed->layout == LAYOUT_CSR) TRY(pack_slices(run, arena, packing, packed, order));
    }
    if (packed->layout == LAYOUT_CSR) {
        packed->csr = *a;
        RUN_MAP(run, values_scale, a->entries, a->value, packing->scale);
        return OK;
    }
    arena_free(arena, a->row_start);
    if (packed->layout != LAYOUT_SLICES) arena_free(arena, a->column); /* pack_slices frees them early */
    arena_free(arena, a->value);
    return OK;
}
