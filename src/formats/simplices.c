#include "src/formats/mesh.h"

#include <string.h>

#include "src/base/mix.h"

struct node_set {
    int32_t nodes[DIMENSIONS]; /* rising, and then zeros */
};

static struct node_set node_set_of(const int32_t *nodes, int corners) {
    struct node_set set = {0};
    for (int k = 0; k < corners; k++) {
        int at = k;
        for (; at > 0 && set.nodes[at - 1] > nodes[k]; at--) set.nodes[at] = set.nodes[at - 1];
        set.nodes[at] = nodes[k];
    }
    return set;
}

enum status simplices_match(struct run *run, const int32_t *nodes, int64_t count, int corners,
                            int32_t *first_alike) {
    enum { POLL_ITEMS = 1 << 16 };
    SCRATCH(scratch, run->host);
    int32_t *table; /* of 1 + a simplex */
    uint64_t slots = 16;
    while (slots < 2 * (uint64_t)count) slots *= 2;
    TRY(ALLOC(&scratch, table, (int64_t)slots));
    memset(table, 0, sizeof *table * slots);
    for (int64_t i = 0; i < count; i++) {
        struct node_set own = node_set_of(nodes + i * corners, corners);
        uint64_t slot = 0;
        for (int k = 0; k < corners; k++) slot = random_mix(slot + (uint64_t)own.nodes[k] + 1);
        for (slot &= slots - 1; table[slot]; slot = (slot + 1) & (slots - 1)) {
            struct node_set other = node_set_of(nodes + (int64_t)(table[slot] - 1) * corners, corners);
            if (memcmp(&own, &other, sizeof own) == 0) break;
        }
        if (!table[slot]) table[slot] = (int32_t)i + 1;
        first_alike[i] = table[slot] - 1;
        if (i % POLL_ITEMS == 0) TRY(run_poll(run));
    }
    return OK;
}
