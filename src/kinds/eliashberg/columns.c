#include "src/kinds/eliashberg/columns.h"

#include <regex.h>
#include <string.h>

#include "src/base/number.h"
#include "src/formats/dense.h"
#include "src/kinds/input.h"

enum status numbers_take(struct run *run, const struct array *array, const char *field, int64_t count,
                         double **values) {
    SCRATCH(scratch, run->host);
    const loose_float64 *checked;
    TRY(error_blame(run->err, field,
                    dense_finite(run, &scratch, array, field, count, &checked, &(double){0})));
    TRY(ALLOC(run->host, *values, count));
    memcpy(*values, checked, sizeof **values * (size_t)count);
    return OK;
}

static void rows_reverse(struct columns *c) {
    for (int64_t i = 0; i < c->rows / 2 * c->count; i++) {
        double *other = &c->values[(c->rows - 1 - i / c->count) * c->count + i % c->count], value = *other;
        *other = c->values[i], c->values[i] = value;
    }
}

/* Abinit's spin-polarised DOS has a block for each spin, on the same energies. Adds them up if so. */
static void spin_blocks_add(struct columns *c) {
    int64_t half = c->rows / 2;
    if (c->rows % 2 || half < 2 || !notes_find(c->notes, ABINIT_SPIN_BLOCKS)) return;
    for (int64_t row = 0; row < half; row++)
        if (column_value(c, row, 0) != column_value(c, half + row, 0)) return;
    for (int64_t k = 0; k < half * c->count; k++)
        if (k % c->count) c->values[k] += c->values[half * c->count + k];
    c->rows = half;
    c->has_both_spin_blocks = true;
}

enum status columns_read(struct task *task, const json_t *spec, const char *field, struct columns *c) {
    struct run *run = &task->run;
    struct array array;
    char shape[SHAPE_TEXT_MAX];
    *c = (struct columns){field};
    TRY(input_curves(task, spec, field, &array, &c->notes));
    if (array.rank != 2 || array.shape[0] < 2 || array.shape[1] < 2)
        return fail_field(run->err, field,
                          "has shape %s, and needs at least two rows, each with an energy and a value; check "
                          "for empty cells, and that its last row is whole",
                          array_shape_text(&array, shape));
    /* Two long rows are the two columns. */
    if (array.shape[0] == 2 && array.shape[1] > 2 && !*c->notes)
        array.shape[0] = array.shape[1], array.shape[1] = 2, array.column_major = !array.column_major;
    c->rows = array.shape[0], c->count = array.shape[1];
    if (c->rows > ENERGIES_MAX)
        return fail_field(run->err, field, "has %lld rows, and the limit is %d", (long long)c->rows,
                          ENERGIES_MAX);
    TRY(numbers_take(run, &array, field, c->rows * c->count, &c->values));
    spin_blocks_add(c);
    double direction = column_value(c, c->rows - 1, 0) < column_value(c, 0, 0) ? -1 : 1;
    for (int64_t row = 1; row < c->rows; row++)
        if (direction * column_value(c, row, 0) < direction * column_value(c, row - 1, 0))
            return fail_field(
                run->err, field,
                "row %lld of its numbers starts with %.9g, after %.9g; the first column must be the "
                "energies, in order, and a file with a block for each mode must be cut to one",
                (long long)row + 1, column_value(c, row, 0), column_value(c, row - 1, 0));
    if (direction < 0) rows_reverse(c);
    return OK;
}

/* ---- Notes. */

const char *notes_find(const char *notes, const char *pattern) {
    regex_t compiled;
    regmatch_t match;
    if (!*notes || regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE) != 0) return NULL;
    bool is_found = regexec(&compiled, notes, 1, &match, 0) == 0;
    regfree(&compiled);
    return is_found ? notes + match.rm_eo : NULL;
}

double notes_number(const char *text, int64_t index) {
    double value = NAN;
    for (const char *end = text ? text + strlen(text) : NULL; text && index >= 0; index--)
        text = number_parse(text + strspn(text, " \t\r\n#"), end, '.', &value);
    return text ? value : (double)NAN;
}

const double unit_mev[UNITS] = {NAN,       1, 1000, 4.135667696, 0.1239841984, 13605.693123, 2 * 13605.693123,
                                KELVIN_MEV};

static bool is_letter(char c) {
    return (c | 32) >= 'a' && (c | 32) <= 'z';
}

/* The end of the first of `words`, separated by |, that starts the text as a whole word; or NULL. */
static const char *word_take(const char *text, const char *words) {
    for (size_t length; *words; words += length + (words[length] == '|')) {
        length = strcspn(words, "|");
        if (strncasecmp(text, words, length) == 0 && !is_letter(text[length])) return text + length;
    }
    return NULL;
}

/* The unit that comes next, but for marks and small words. */
static enum energy_unit unit_at(const char *text) {
    static const char *const spellings[UNITS] = {"",
                                                 "meV",
                                                 "eV",
                                                 "THz",
                                                 "cm-1|cm^-1|cm^{-1}|cm^(-1)|cm**-1|cm⁻¹|1/cm",
                                                 "Ry|Ryd|Rydberg|Rydbergs",
                                                 "Ha|Hartree|Hartrees|a.u.",
                                                 "K|kelvin"};
    for (const char *after = text; after;
         after = word_take(text, "in|is|are|unit|units|of|E_F|EF|E_Fermi|EFermi"))
        text = after + strspn(after, " \t_,;:=\"([/-");
    for (enum energy_unit unit = UNIT_MEV; unit < UNITS; unit++)
        if (word_take(text, spellings[unit])) return unit;
    return UNIT_STATED;
}

/* Whether the word at `at` starts a line, a sentence or a heading. */
static bool starts_phrase(const char *notes, const char *at) {
    const char *before = at;
    while (before > notes && !is_letter(before[-1]) && !strchr("\n.:", before[-1])) before--;
    if (before == notes || !is_letter(before[-1])) return true;
    while (before > notes && is_letter(before[-1])) before--;
    return word_take(before, "phonon|electron|column|columns|col") != NULL;
}

/* A unit counts where it follows a name for the first column: a smearing or a Fermi energy says nothing of
 * that. */
unsigned units_stated(const char *notes) {
    unsigned units = 0;
    for (const char *at = notes; *at; at++) {
        if (at > notes && is_letter(at[-1])) continue;
        const char *after = word_take(at, "e|w|hw|nu|om|omega|freq|freqs|frequency|frequencies|energy|"
                                          "energies|wavenumber|unit|units|ω|Ω|ν");
        enum energy_unit found = after && starts_phrase(notes, at) ? unit_at(after) : UNIT_STATED;
        if (found) units |= 1U << found, at += strcspn(at, "\n") - 1;
    }
    return !units && strcasestr(notes, "ABINIT") ? 1U << UNIT_HA : units;
}

enum status unit_settle(unsigned stated, enum energy_unit given, const char *unit_field, struct error *err,
                        enum energy_unit *unit) {
    enum energy_unit first = stated ? (enum energy_unit)(ffs((int)stated) - 1) : UNIT_STATED;
    unsigned others = stated & (stated - 1);
    *unit = given ? given : first;
    if (!given && others)
        return fail_field(err, unit_field, "is required, since the file's header has both %s and %s",
                          unit_names[first], unit_names[ffs((int)others) - 1]);
    if (stated && !(stated & 1U << *unit))
        return fail_field(err, unit_field,
                          "is %s, and the file states %s; leave it out, or correct the file's header",
                          unit_names[given], unit_names[first]);
    return *unit ? OK
                 : fail_field(err, unit_field,
                              "is required, since the data do not state the unit of their first column: meV, "
                              "eV, THz, cm-1, Ry, Ha (as Elk writes) or K");
}

double fermi_energy_stated(const char *notes, enum energy_unit usual) {
    const char *name = notes_find(notes, "(\\<e[-_]?f(ermi)?|\\<fermi[ _]*(energy|level)) *"),
               *number = name ? notes_find(name, "^([[(][a-z.]+[])])? *([=:]|is|at)? *") : NULL;
    double value;
    const char *after = number ? number_parse(number, number + strlen(number), '.', &value) : NULL;
    if (!after) return name ? fermi_energy_stated(name, usual) : (double)NAN;
    enum energy_unit unit = unit_at(name) ? unit_at(name) : unit_at(after);
    return value * unit_mev[unit ? unit : usual];
}
