/* The `reaction_diffusion` kind: fields on a grid, whose time derivatives are given as text. */
#pragma once

#include "src/kinds/fields.h"

struct grid_params {
    struct any_json shape, spacing, equations, define, indices, boundary, snapshots, snapshot_fields;
    struct named_arrays parameters, initial, noise;
    double t_start, t_end, dt, tolerance, steady_tolerance;
    int64_t seed;
    choice stepper, precision;
    bool blocking;
};

/* What presets take over unchanged, for a struct that has these members. */
#define GRID_RUN_FIELDS(structure)                                                                           \
    {FIELD(structure, boundary), .doc = "\"periodic\" (the default), \"no_flux\", {\"value\": V}, "          \
                                        "{\"flux\": q}, {\"derivative\": G} or {\"robin\": [A, G]}; "        \
                                        "or those by field, by side (x-, x+, y-, ...), or by both."},        \
        {FIELD(structure, noise),                                                                            \
         .doc = "Each field's amplitude of white noise, drawn anew for every cell."},                        \
        {FIELD(structure, t_start), .min = -1e300, .max = 1e300, .preset = "0",                              \
         .doc = "The time of the initial state."},                                                           \
        {FIELD(structure, dt), .min = 1e-300, .max = 1e300,                                                  \
         .doc = "A fixed step. With a tolerance, rk45 or rkc it is the longest step. Without it, steps "     \
                "adapt."},                                                                                   \
        {FIELD(structure, tolerance), .min = 1e-14, .max = 0.1,                                              \
         .doc = "The local error of a step, relative to each field's largest magnitude. Default: 1e-6, or "  \
                "1e-4 "                                                                                      \
                "for float32 and for vegetation."},                                                          \
        {FIELD(structure, stepper), .choices = stepper_names, .preset = "auto",                              \
         .doc =                                                                                              \
             "auto is euler for a fixed step, or rk4 for waves, and otherwise moves between rk45 and rkc."}, \
        {FIELD(structure, steady_tolerance), .min = 1e-300, .max = 1e300,                                    \
         .doc =                                                                                              \
             "Stop early at a stable state in which no value changes by more than this in a unit of time."}, \
        {FIELD(structure, snapshots), .doc = "When to save the fields and their means: a count, a list of "  \
                                             "times, or {\"every\": interval}."},                            \
        {FIELD(structure, snapshot_fields),                                                                  \
         .doc = "The fields that snapshots hold. Default: all. Means are kept of all."},                     \
        {FIELD(structure, seed), .min = -0x1p62, .max = 0x1p62, .preset = "0",                               \
         .doc = "For random starts and noise."},                                                             \
        {FIELD(structure, precision), .choices = precision_names, .preset = "float64",                       \
         .doc = "Of the fields."},                                                                           \
    {                                                                                                        \
        FIELD(structure, blocking),                                                                          \
            .preset = "true",                                                                                \
            .doc =                                                                                           \
                "Whether a GPU may take several steps for each pass through memory. The result is the same." \
    }
