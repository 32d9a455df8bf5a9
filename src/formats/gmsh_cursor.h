/* Reads a Gmsh file's numbers, as text or binary. After a failure every read gives 0, and `status` says why.
 */
#pragma once

#include "src/base/run.h"
#include "src/base/text.h"

struct cursor {
    struct run *run;
    struct span file;
    const char *at;
    bool is_binary, is_swapped; /* `is_binary` is turned off for the parts that are always text */
    int size_bytes;             /* of what format 4.1 calls size_t */
    enum status status;
};

/* Says where: a line, or in a binary file a byte. */
void cursor_fail(struct cursor *cursor, const char *format, ...) PRINTF_LIKE(2);

int32_t cursor_int(struct cursor *cursor);
int64_t cursor_size(struct cursor *cursor);
/* A number of items that the rest of the file has room for. */
int64_t cursor_count(struct cursor *cursor);
double cursor_real(struct cursor *cursor);

/* The next run of characters that are not white space; empty at the end. */
struct span cursor_word(struct cursor *cursor);
/* The rest of the line, without its ending, after which the cursor stands. */
struct span cursor_line(struct cursor *cursor);
