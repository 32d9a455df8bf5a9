#include "src/base/ledger.h"

#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

enum status ledger_open(int *file, struct ledger **ledger, struct error *err) {
    if (*file < 0) {
        *file = memfd_create("ledger", MFD_CLOEXEC);
        if (*file < 0 || ftruncate(*file, sizeof **ledger) != 0)
            return fail_errno(err, "cannot make the workers' memory budget");
    }
    void *page = mmap(NULL, sizeof **ledger, PROT_READ | PROT_WRITE, MAP_SHARED, *file, 0);
    if (page == MAP_FAILED) return fail_errno(err, "cannot map the workers' memory budget");
    *ledger = page;
    return OK;
}

void ledger_close(struct ledger *ledger) {
    if (ledger) munmap(ledger, sizeof *ledger);
}

struct balance ledger_post(struct ledger *ledger, int account, struct balance balance) {
    int count = ledger->account_count;
    while (count <= account && !atomic_compare_exchange_weak(&ledger->account_count, &count, account + 1)) {
    }
    ledger->accounts[account].taken = balance.taken;
    ledger->accounts[account].resident = balance.resident;
    struct balance sum = {0};
    for (int k = ledger->account_count - 1; k >= 0; k--) {
        sum.taken += ledger->accounts[k].taken;
        sum.resident += ledger->accounts[k].resident;
    }
    return sum;
}
