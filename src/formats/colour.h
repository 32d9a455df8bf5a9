/* Colours chosen in Björn Ottosson's Oklab, where equal distances look about equally large. */
#pragma once

#include <stdint.h>

struct colour {
    uint8_t red, green, blue; /* sRGB */
};

struct oklab {
    double lightness, a, b;
};

struct oklab oklab_polar(double lightness, double chroma, double hue_degrees);

/* Clipped to what sRGB can show. */
struct colour colour_between(struct oklab from, struct oklab to, double share);

/* Dark violet at 0, through teal, to yellow at 1. Lightness rises evenly, so it also reads in grey. */
struct colour colour_on_scale(double share);
