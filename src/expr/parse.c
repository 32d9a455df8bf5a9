#include "src/expr/parse.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/names.h"
#include "src/base/number.h"

enum { NESTING_MAX = 100, HEIGHT_MAX = 2000, MANY = 1000 };

// clang-format off
static const struct { const char *name; enum operation op; } operations[] = {
    {"where", OP_WHERE}, {"min", OP_MIN}, {"max", OP_MAX}, {"abs", OP_ABS}, {"sign", OP_SIGN}, {"sqrt", OP_SQRT},
    {"exp", OP_EXP}, {"log", OP_LOG}, {"sin", OP_SIN}, {"cos", OP_COS}, {"tan", OP_TAN}, {"tanh", OP_TANH},
    {"pow", OP_POW}, {"mod", OP_MOD}, {"floor", OP_FLOOR}, {"ceil", OP_CEIL}, {"round", OP_ROUND},
    {"cbrt", OP_CBRT}, {"hypot", OP_HYPOT}, {"expm1", OP_EXPM1}, {"log1p", OP_LOG1P}, {"log2", OP_LOG2},
    {"log10", OP_LOG10}, {"asin", OP_ASIN}, {"acos", OP_ACOS}, {"atan", OP_ATAN}, {"atan2", OP_ATAN2},
    {"sinh", OP_SINH}, {"cosh", OP_COSH}, {"asinh", OP_ASINH}, {"acosh", OP_ACOSH}, {"atanh", OP_ATANH},
    {"erf", OP_ERF}, {"erfc", OP_ERFC}, {"gamma", OP_GAMMA}, {"ln", OP_LOG}, {"minimum", OP_MIN},
    {"maximum", OP_MAX}, {"arcsin", OP_ASIN}, {"arccos", OP_ACOS}, {"arctan", OP_ATAN}, {"arctan2", OP_ATAN2}};
// clang-format on

static const char *const constant_names[] = {"pi", "π", "e", NULL};
static const double constant_values[] = {M_PI, M_PI, M_E};

struct parser {
    const struct formula *formula;
    const struct vocabulary *vocabulary;
    struct arena *arena;
    const char *at, *end;
    int nesting;
    struct syntax *spare, *spare_end;
};

int name_length(const char *text) {
    const unsigned char *at = (const unsigned char *)text;
    for (;;) {
        if ((*at == 0xce || *at == 0xcf) && at[1]) /* U+0380 to U+03FF */
            at += 2;
        else if (isalpha(*at) || *at == '_' || (isdigit(*at) && (const char *)at > text))
            at++;
        else
            return (int)((const char *)at - text);
    }
}

static bool continues_character(char byte) {
    return (byte & 0xc0) == 0x80;
}

void formula_explain(const struct formula *formula, int at, struct error *err, const char *format, ...) {
    enum { SHOWN = 24 };
    char message[sizeof err->detail];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    int column = 1, shown = (int)strnlen(formula->text + at, SHOWN);
    for (int k = 0; k < at; k++) column += !continues_character(formula->text[k]);
    while (continues_character(formula->text[at + shown])) shown++;
    if (shown)
        error_set(err, ERR_INVALID, formula->path, "column %d, at \"%.*s\": %s", column, shown,
                  formula->text + at, message);
    else
        error_set(err, ERR_INVALID, formula->path, "column %d, at the end: %s", column, message);
}

static int position(struct parser *p) {
    for (;; p->at++) {
        if (strncmp(p->at, "\xc2\xa0", 2) == 0) /* a no-break space */
            p->at++;
        else if (!isspace((unsigned char)*p->at))
            return (int)(p->at - p->formula->text);
    }
}

#define refuse_at(p, at, ...) fail_formula((p)->formula, at, (p)->arena->pool->err, __VA_ARGS__)
#define refuse(p, ...) refuse_at(p, position(p), __VA_ARGS__)

static bool takes(struct parser *p, const char *token) {
    position(p);
    int length = (int)strlen(token);
    if (strncmp(p->at, token, (size_t)length) != 0 ||
        (isalpha((unsigned char)*token) && name_length(p->at) != length))
        return false;
    p->at += length;
    return true;
}

static enum status node_make(struct parser *p, struct syntax node, struct syntax **made) {
    enum { BATCH = 64 };
    if (p->spare == p->spare_end) {
        TRY(ALLOC(p->arena, p->spare, BATCH));
        p->spare_end = p->spare + BATCH;
    }
    for (const struct syntax *argument = node.arguments; argument; argument = argument->next, node.count++)
        node.height = MAX(node.height, argument->height + 1);
    if (node.height > HEIGHT_MAX)
        return refuse(p, "more than %d terms in a row; move some to `define`", HEIGHT_MAX);
    *(*made = p->spare++) = node;
    return OK;
}

/* A tree may be the operand of two comparisons, so operands are copied before they are linked. */
static enum status operation_make(struct parser *p, enum operation op, const struct syntax *a,
                                  const struct syntax *b, struct syntax **made) {
    struct syntax *copies[2] = {NULL, NULL};
    for (int k = b ? 1 : 0; k >= 0; k--) {
        TRY(node_make(p, (struct syntax){0}, &copies[k]));
        *copies[k] = k ? *b : *a;
        copies[k]->next = k ? NULL : copies[1];
    }
    return node_make(p, (struct syntax){SYNTAX_OPERATION, op, .at = a->at, .arguments = copies[0]}, made);
}

static enum status either_parse(struct parser *p, struct syntax **tree);

static enum status list_parse(struct parser *p, const char *closer, struct syntax **first) {
    *first = NULL;
    if (takes(p, closer)) return OK;
    for (struct syntax **link = first;; link = &(*link)->next) {
        TRY(either_parse(p, link));
        if (takes(p, closer)) return OK;
        if (!takes(p, ",")) return refuse(p, "expected an operator, \",\" or \"%s\"", closer);
    }
}

static enum status unknown(struct parser *p, int at, const char *name, bool is_function) {
    const char **known;
    const struct function *own = p->vocabulary->functions;
    TRY(ALLOC(p->arena, known, (int64_t)json_object_size(p->vocabulary->names) + MANY));
    const char **next = known, *key;
    json_t *unused;
    for (; is_function && own->name; own++) *next++ = own->name;
    for (int k = 0; is_function && k < COUNT_OF(operations); k++) *next++ = operations[k].name;
    json_object_foreach (is_function ? NULL : p->vocabulary->names, key, unused) *next++ = key;
    if (!is_function) *next++ = constant_names[0];
    *next = NULL;
    if (is_function && json_object_get(p->vocabulary->names, name))
        return refuse_at(p, at, "%s is not a function; write * for a product, and [ ] for an index", name);
    struct error plain;
    names_explain_unknown(&plain, "", is_function ? "function" : "name", name, known);
    return refuse_at(p, at, "%s", plain.detail);
}

static enum status call_parse(struct parser *p, const char *name, int at, struct syntax **tree) {
    struct syntax call = {SYNTAX_FUNCTION, .at = at};
    const struct function *own = p->vocabulary->functions;
    while (own[call.which].name && strcmp(own[call.which].name, name) != 0) call.which++;
    struct function found = own[call.which];
    for (int k = 0; !found.name && k < COUNT_OF(operations); k++) {
        enum operation op = operations[k].op;
        if (strcmp(operations[k].name, name) != 0) continue;
        found = (struct function){name, operation_operands(op),
                                  op == OP_MIN || op == OP_MAX ? MANY : operation_operands(op)};
        call.kind = SYNTAX_OPERATION;
        call.which = op;
    }
    if (!found.name) return unknown(p, at, name, true);
    TRY(list_parse(p, ")", &call.arguments));
    TRY(node_make(p, call, tree));
    int count = (*tree)->count;
    if (count >= found.least && count <= found.most) return OK;
    int wanted = count < found.least ? found.least : found.most;
    return refuse_at(p, at, "%s takes %s%d argument%s, not %d", name,
                     found.least == found.most ? ""
                     : count < found.least     ? "at least "
                                               : "at most ",
                     wanted, wanted == 1 ? "" : "s", count);
}

static enum status name_parse(struct parser *p, struct syntax **tree) {
    int at = position(p), length = name_length(p->at);
    char name[NAME_BYTES_MAX + 1];
    if (length > NAME_BYTES_MAX) return refuse(p, "a name has at most %d bytes", NAME_BYTES_MAX);
    snprintf(name, sizeof name, "%.*s", length, p->at);
    p->at += length;
    if (takes(p, "(")) return call_parse(p, name, at, tree);
    const json_t *known = json_object_get(p->vocabulary->names, name);
    int constant = names_find(constant_names, name);
    if (!known && constant < 0) return unknown(p, at, name, false);
    if (!known)
        return node_make(p, (struct syntax){SYNTAX_NUMBER, .at = at, .value = constant_values[constant]},
                         tree);
    struct syntax named = {SYNTAX_NAME, (int)json_integer_value(known), .at = at};
    for (struct syntax **link = &named.arguments; p->vocabulary->has_subscripts && takes(p, "[");) {
        TRY(list_parse(p, "]", link));
        while (*link) link = &(*link)->next;
    }
    return node_make(p, named, tree);
}

/* An exponent needs its letter here, since 2-100 is a difference and not Fortran's 2e-100. */
static enum status number_take(struct parser *p, struct syntax **tree) {
    struct syntax number = {SYNTAX_NUMBER, .at = position(p)};
    const char *end = p->at + strspn(p->at, "0123456789.");
    if (*end && strchr("eEdD", *end)) {
        const char *digits = end + 1 + (end[1] == '+' || end[1] == '-');
        if (isdigit((unsigned char)*digits)) end = digits + strspn(digits, "0123456789");
    }
    if (number_parse(p->at, end, '.', &number.value) != end || !isfinite(number.value))
        return refuse(p, "this is not a finite number");
    p->at = end;
    return node_make(p, number, tree);
}

static enum status atom_parse(struct parser *p, struct syntax **tree) {
    if (takes(p, "(")) {
        TRY(either_parse(p, tree));
        return takes(p, ")") ? OK : refuse(p, "expected an operator or \")\"");
    }
    if (isdigit((unsigned char)*p->at) || *p->at == '.') return number_take(p, tree);
    return name_length(p->at) ? name_parse(p, tree) : refuse(p, "expected a number, a name or \"(\"");
}

/* The minus sign and the dots are what a paper's equations bring when they are pasted. */
static bool takes_minus(struct parser *p) {
    return takes(p, "-") || takes(p, "−");
}

static enum status signed_parse(struct parser *p, struct syntax **tree);

/* A power binds tighter than the sign before it, and groups to the right. */
static enum status power_parse(struct parser *p, struct syntax **tree) {
    if (takes(p, "+")) return signed_parse(p, tree);
    if (takes_minus(p)) {
        TRY(signed_parse(p, tree));
        return operation_make(p, OP_NEGATE, *tree, NULL, tree);
    }
    TRY(atom_parse(p, tree));
    if (!takes(p, "^") && !takes(p, "**")) return OK;
    struct syntax *exponent;
    TRY(signed_parse(p, &exponent));
    return operation_make(p, OP_POW, *tree, exponent, tree);
}

static enum status signed_parse(struct parser *p, struct syntax **tree) {
    if (++p->nesting > NESTING_MAX) return refuse(p, "nested more than %d deep", NESTING_MAX);
    TRY(power_parse(p, tree));
    p->nesting--;
    return OK;
}

static enum status product_parse(struct parser *p, struct syntax **tree) {
    TRY(signed_parse(p, tree));
    for (;;) {
        bool is_product = takes(p, "*") || takes(p, "·") || takes(p, "⋅") || takes(p, "×"),
             is_quotient = !is_product && takes(p, "/");
        if (!is_product && !is_quotient && !takes(p, "%")) return OK;
        struct syntax *right;
        TRY(signed_parse(p, &right));
        TRY(operation_make(p,
                           is_product    ? OP_MULTIPLY
                           : is_quotient ? OP_DIVIDE
                                         : OP_MOD,
                           *tree, right, tree));
    }
}

static enum status sum_parse(struct parser *p, struct syntax **tree) {
    TRY(product_parse(p, tree));
    for (bool adds; (adds = takes(p, "+")) || takes_minus(p);) {
        struct syntax *right;
        TRY(product_parse(p, &right));
        TRY(operation_make(p, adds ? OP_ADD : OP_SUBTRACT, *tree, right, tree));
    }
    return OK;
}

static enum status zero_compare(struct parser *p, enum operation op, struct syntax **tree) {
    return operation_make(p, op, *tree, &(struct syntax){SYNTAX_NUMBER}, tree);
}

/* a < b < c means a < b and b < c. */
static enum status comparison_parse(struct parser *p, struct syntax **tree) {
    static const struct {
        const char *token;
        enum operation op;
        bool is_mirrored;
    } tests[] = {{"<=", OP_LESS_EQUAL}, {">=", OP_LESS_EQUAL, true}, {"<", OP_LESS}, {">", OP_LESS, true},
                 {"==", OP_EQUAL},      {"!=", OP_UNEQUAL}};
    int negations = 0;
    while (takes(p, "not") || takes(p, "!")) negations++;
    TRY(sum_parse(p, tree));
    for (struct syntax *left = *tree, *right, *holds;; left = right) {
        int k = 0;
        while (k < COUNT_OF(tests) && !takes(p, tests[k].token)) k++;
        if (k == COUNT_OF(tests)) break;
        TRY(sum_parse(p, &right));
        TRY(operation_make(p, tests[k].op, tests[k].is_mirrored ? right : left,
                           tests[k].is_mirrored ? left : right, &holds));
        if (left != *tree) TRY(operation_make(p, OP_MULTIPLY, *tree, holds, &holds));
        *tree = holds;
    }
    for (; negations > 0; negations--) TRY(zero_compare(p, OP_EQUAL, tree));
    return OK;
}

/* Joins truths, each made 0 or 1, by a product for `and` and a maximum for `or`. */
static enum status logic_parse(struct parser *p, bool is_and, struct syntax **tree) {
    TRY(is_and ? comparison_parse(p, tree) : logic_parse(p, true, tree));
    while (takes(p, is_and ? "and" : "or") || takes(p, is_and ? "&&" : "||") ||
           takes(p, is_and ? "&" : "|")) {
        struct syntax *right;
        TRY(is_and ? comparison_parse(p, &right) : logic_parse(p, true, &right));
        TRY(zero_compare(p, OP_UNEQUAL, tree));
        TRY(zero_compare(p, OP_UNEQUAL, &right));
        TRY(operation_make(p, is_and ? OP_MULTIPLY : OP_MAX, *tree, right, tree));
    }
    return OK;
}

static enum status either_parse(struct parser *p, struct syntax **tree) {
    return logic_parse(p, false, tree);
}

enum status formula_parse(struct formula *formula, const struct vocabulary *vocabulary, struct arena *arena) {
    size_t length = strlen(formula->text);
    if (length > FORMULA_BYTES_MAX)
        return fail_field(arena->pool->err, formula->path, "is longer than the limit of %d bytes",
                          FORMULA_BYTES_MAX);
    struct parser p = {formula, vocabulary, arena, formula->text, formula->text + length};
    struct syntax *tree;
    TRY(either_parse(&p, &tree));
    formula->tree = tree;
    if (position(&p) == (int)length) return OK;
    return refuse(&p, *p.at == ')'   ? "this bracket was never opened"
                      : *p.at == '=' ? "give only the right-hand side; == compares"
                                     : "expected an operator; a product needs its *");
}

enum status formula_parse_in(struct formula *formula, const char *const *names, struct arena *arena) {
    json_auto_t *numbers = json_object();
    for (int k = 0; names[k]; k++)
        if (json_object_set_new(numbers, names[k], json_integer(k))) return fail_memory(arena->pool->err);
    return formula_parse(formula, &(struct vocabulary){numbers, &(struct function){0}}, arena);
}

enum status formula_check(struct formula formula, const char *const *names, struct error *err) {
    struct pool pool = pool_of_host(INT64_MAX, err);
    SCOPED(arena_release) struct arena arena = {.pool = &pool};
    return formula_parse_in(&formula, names, &arena);
}
