#include "src/formats/print.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "src/base/number.h"

/* How many of the innermost axes start at this row-major position. */
static int axes_starting(const struct array *array, int64_t position) {
    int axes = 0;
    for (int axis = array->rank - 1; axis >= 0 && position % array->shape[axis] == 0; axis--, axes++)
        position /= array->shape[axis];
    return axes;
}

static char *repeat(char *text, char c, int count) {
    for (int k = 0; k < count; k++) *text++ = c;
    return text;
}

static char *json_element(const struct array *array, int64_t position, double value, char *text) {
    int axes = axes_starting(array, position);
    if (position > 0) text = repeat(repeat(text, ']', axes), ',', 1);
    int quotes = !isfinite(value);
    return repeat(number_format(value, repeat(repeat(text, '[', axes), '"', quotes)), '"', quotes);
}

static char *element_print(const struct printer *printer, double value, char *text) {
    const struct array *array = &printer->array;
    int64_t k = printer->next, rows = array->rank ? array->shape[0] : 1,
            columns = array->rank > 1 ? array->shape[1] : 1;
    if (printer->format == PRINT_JSON) return json_element(array, k, value, text);
    if (printer->format == PRINT_CSV)
        return repeat(number_format(value, text), (k + 1) % columns ? ',' : '\n', 1);
    if (k == 0)
        text += snprintf(text, PRINT_ROOM_MIN, "%%%%MatrixMarket matrix array real general\n%lld %lld\n",
                         (long long)rows, (long long)columns);
    return repeat(number_format(value, text), '\n', 1);
}

static double element_next(struct printer *printer) {
    if (printer->next == printer->window_first + printer->window.shape[0]) {
        printer->window = printer->read(printer->context, printer->next);
        printer->window_first = printer->next;
    }
    return array_get_inline(&printer->window, printer->next - printer->window_first);
}

size_t printer_fill(struct printer *printer, char *text, size_t room) {
    char *at = text;
    int64_t count = array_count(&printer->array);
    for (; printer->next < count && (size_t)(at - text) + PRINT_ROOM_MIN <= room; printer->next++)
        at = element_print(printer, element_next(printer), at);
    if (printer->next == count && !printer->finished) {
        printer->finished = true;
        if (printer->format == PRINT_JSON)
            at = stpcpy(count ? repeat(at, ']', printer->array.rank) : stpcpy(at, "[]"), "\n");
    }
    return (size_t)(at - text);
}
