/* A table of a spectrum, a density of states or an interaction, and what the text around it states. */
#pragma once

#include "src/kinds/eliashberg/eliashberg.h"
#include "src/kinds/task.h"

/* In the header of a DOS that Abinit writes as one block for each spin. */
#define ABINIT_SPIN_BLOCKS "nsppol *= *2|Spin-(up|dn) DOS"

struct columns {
    const char *field, *notes;
    int64_t rows, count;
    double *values;            /* row by row */
    bool has_both_spin_blocks; /* which are added up */
};

/* A copy of `count` finite numbers, which the run owns. One number is repeated. */
MUST_USE enum status numbers_take(struct run *run, const struct array *array, const char *field,
                                  int64_t count, double **values);

/* At least two rows and columns, with the first column rising; rows that fall are reversed. */
MUST_USE enum status columns_read(struct task *task, const json_t *spec, const char *field,
                                  struct columns *columns);

static inline double column_value(const struct columns *columns, int64_t row, int64_t column) {
    return columns->values[row * columns->count + column];
}

static inline double trapezoid_weight(const double *x, int64_t count, int64_t j) {
    return (x[j + 1 < count ? j + 1 : j] - x[j > 0 ? j - 1 : j]) / 2;
}

/* The text after the first match of an extended regular expression, whatever the letter case; or NULL. */
const char *notes_find(const char *notes, const char *pattern);
/* Number `index` of those that follow each other from `text` on, or NaN. */
double notes_number(const char *text, int64_t index);

extern const double unit_mev[UNITS];

/* A bit for each unit that the notes give to the first column. */
unsigned units_stated(const char *notes);
/* Settles them with the one that the request gives in `unit_field`. */
MUST_USE enum status unit_settle(unsigned stated, enum energy_unit given, const char *unit_field,
                                 struct error *err, enum energy_unit *unit);

/* In meV, or NaN. */
double fermi_energy_stated(const char *notes, enum energy_unit usual);
