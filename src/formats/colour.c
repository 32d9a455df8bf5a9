#include "src/formats/colour.h"

#include <math.h>

struct oklab oklab_polar(double lightness, double chroma, double hue_degrees) {
    return (struct oklab){lightness, chroma * cos(hue_degrees * M_PI / 180),
                          chroma * sin(hue_degrees * M_PI / 180)};
}

static struct colour colour_of(struct oklab c) {
    static const double to_cones[3][2] = {
        {0.3963377774, 0.2158037573}, {-0.1055613458, -0.0638541728}, {-0.0894841775, -1.2914855480}};
    static const double to_light[3][3] = {{4.0767416621, -3.3077115913, 0.2309699292},
                                          {-1.2684380046, 2.6097574011, -0.3413193965},
                                          {-0.0041960863, -0.7034186147, 1.7076147010}};
    double light[3] = {0};
    for (int cone = 0; cone < 3; cone++) {
        double root = c.lightness + to_cones[cone][0] * c.a + to_cones[cone][1] * c.b;
        for (int k = 0; k < 3; k++) light[k] += to_light[k][cone] * root * root * root;
    }
    uint8_t bytes[3];
    for (int k = 0; k < 3; k++) {
        double clipped = fmin(1, fmax(0, light[k]));
        bytes[k] = (uint8_t)lround(
            255 * (clipped <= 0.0031308 ? 12.92 * clipped : 1.055 * pow(clipped, 1 / 2.4) - 0.055));
    }
    return (struct colour){bytes[0], bytes[1], bytes[2]};
}

struct colour colour_between(struct oklab from, struct oklab to, double share) {
    return colour_of((struct oklab){from.lightness + share * (to.lightness - from.lightness),
                                    from.a + share * (to.a - from.a), from.b + share * (to.b - from.b)});
}

struct colour colour_on_scale(double share) {
    /* sRGB has little room for chroma among the teals, so it dips there. */
    double chroma = 0.09 + 0.42 * (share - 0.4) * (share - 0.4) - 0.3 * pow(fmax(0, share - 0.4), 3);
    return colour_of(oklab_polar(0.27 + 0.66 * share, chroma, 310 - 205 * share));
}
