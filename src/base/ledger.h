/* The budget for the RAM of all jobs on one machine. Its workers share it as a page of memory, in which each
 * writes its own account and reads the others'. Their parent makes it, and clears the account of one that has
 * ended. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "src/base/error.h"

enum { LEDGER_ACCOUNTS = 256 };

struct balance {
    int64_t taken;    /* what no other job can have: that of running jobs, and what is promised to them */
    int64_t resident; /* what is in RAM: that of running jobs, and the cache */
};

struct ledger {
    atomic_int account_count;
    struct {
        _Atomic int64_t taken, resident;
    } accounts[LEDGER_ACCOUNTS];
};

/* With a `*file` of -1 it makes a new one, and gives its descriptor. */
MUST_USE enum status ledger_open(int *file, struct ledger **ledger, struct error *err);
void ledger_close(struct ledger *ledger); /* takes NULL */

/* Sets an account, and returns the sum of all. Of two workers that race, at least one sees the other. */
struct balance ledger_post(struct ledger *ledger, int account, struct balance balance);
