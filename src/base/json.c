#include "src/base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/number.h"

json_t *json_from_text(const char *text) {
    json_t *json = json_string(text);
    if (json) return json;
    char *ascii = strdup(text);
    if (!ascii) return NULL;
    for (char *c = ascii; *c; c++)
        if ((unsigned char)*c > 127) *c = '?';
    json = json_string(ascii);
    free(ascii);
    return json;
}

json_t *json_from_double(double value) {
    return isfinite(value) ? json_real(value) : json_string(number_special_name(value));
}

bool json_to_double(const json_t *json, double *value) {
    *value = json_number_value(json);
    if (!json_is_string(json)) return json_is_number(json);
    const double specials[] = {(double)NAN, (double)INFINITY, -(double)INFINITY};
    for (size_t k = 0; k < sizeof specials / sizeof *specials; k++) {
        *value = specials[k];
        if (strcmp(json_string_value(json), number_special_name(*value)) == 0) return true;
    }
    return false;
}

bool json_to_integer(const json_t *json, int64_t *value) {
    *value = json_integer_value(json);
    if (!json_is_real(json)) return json_is_integer(json);
    double real = json_real_value(json);
    if (real != floor(real) || fabs(real) >= 0x1p63) return false;
    *value = (int64_t)real;
    return true;
}

const char *json_type_name(const json_t *json) {
    if (json_is_object(json)) return "an object";
    if (json_is_array(json)) return "a list";
    if (json_is_string(json)) return "a string";
    if (json_is_number(json)) return "a number";
    if (json_is_boolean(json)) return "a boolean";
    return "null";
}

const char *json_member_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

int64_t json_member_integer(const json_t *object, const char *key) {
    int64_t value;
    return json_to_integer(json_object_get(object, key), &value) ? value : 0;
}

void json_count(json_t *counts, const char *key, int64_t change) {
    int64_t count = json_member_integer(counts, key) + change;
    if (count)
        json_object_set_new(counts, key, json_integer(count));
    else
        json_object_del(counts, key);
}
