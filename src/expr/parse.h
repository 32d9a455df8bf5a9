/* Equation text as a checked tree: every name and function is known, and has the right number of arguments.
 */
#pragma once

#include "kernels/grid/program.h"
#include "src/base/arena.h"

enum { FORMULA_BYTES_MAX = 1 << 16, NAME_BYTES_MAX = 64 };

enum syntax_kind {
    SYNTAX_NUMBER,
    SYNTAX_NAME,      /* `which` is the vocabulary's number for it; its arguments are subscripts */
    SYNTAX_OPERATION, /* `which` is an enum operation; OP_ADD, OP_MULTIPLY, OP_MIN and OP_MAX take any number
                       */
    SYNTAX_FUNCTION,  /* `which` is a place in the vocabulary's functions */
};

struct syntax {
    enum syntax_kind kind;
    int which, count, height;
    int at; /* the byte at which it starts */
    double value;
    struct syntax *arguments, *next;
};

struct function {
    const char *name;
    int least, most; /* arguments */
};

/* What a kind adds to pi, e and the functions of arithmetic. Its names hide those two. */
struct vocabulary {
    json_t *names;                    /* each → a number of the kind's own */
    const struct function *functions; /* ended by one with no name */
    bool has_subscripts;
};

struct formula {
    const char *path, *text; /* the path is the request's field */
    const struct syntax *tree;
};

/* Fills in the tree. */
MUST_USE enum status formula_parse(struct formula *formula, const struct vocabulary *vocabulary,
                                   struct arena *arena);

/* The same for text in plain variables, which are numbered in order. `names` ends with NULL. */
MUST_USE enum status formula_parse_in(struct formula *formula, const char *const *names, struct arena *arena);

/* Blames the formula's field, and puts the column of byte `at` and the text there before the message. */
void formula_explain(const struct formula *formula, int at, struct error *err, const char *format, ...)
    PRINTF_LIKE(4);
#define fail_formula(...) (formula_explain(__VA_ARGS__), ERR_INVALID)

/* The length of the name at the start of `text`: letters, Latin or Greek, digits and underscores. */
int name_length(const char *text);
/* Only says whether that would succeed. */
MUST_USE enum status formula_check(struct formula formula, const char *const *names, struct error *err);
