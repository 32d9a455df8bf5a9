/* Parses JSON that a client sent, within a bound on the memory that its tree takes. */
#pragma once

#include "db/files.h"
#include "src/base/arena.h"

/* A tree takes many times its text, so large bodies take turns: `turn` is held until json_turn_end. */
struct json_turn {
    bool held;
};
void json_turn_end(struct json_turn *turn);

MUST_USE enum status json_body_parse(struct arena *arena, const struct new_file *body, struct json_turn *turn,
                                     json_t **json);
