#include "src/stepping/methods.h"

#include <math.h>

const struct scheme schemes[] = {
    [STEPPER_EULER] = {.stages = 1, .error_order = 2, .error_constant = 0.5, .boundary = 2},
    [STEPPER_HEUN] = {.stages = 2, .error_order = 2, .error_constant = 0.5, .boundary = 2},
    [STEPPER_RK4] = {.stages = 4,
                     .extras = 1,
                     .error_order = 3,
                     .error_constant = 1.0 / 12,
                     .boundary = 2.785293563405282},
    [STEPPER_RK45] = {.stages = 6, .error_order = 5, .error_constant = 97.0 / 120000, .boundary = 3.3},
    [STEPPER_RKC] = {.error_order = 3, .error_constant = 0.15}};

/* One running sum takes the place of the four slopes. The second stage finds the first slope in Y − B. */
static void rk4_stages(double h, struct stage *s) {
    s[0].slope.wide = s[1].slope.wide = h / 2;
    s[2].slope.wide = h;
    s[3].slope.wide = h / 6;
    s[1].at = s[2].at = 0.5;
    s[3].at = 1;
    s[1].keeps = s[2].keeps = 1;
    s[1].kept_change.wide = 1.0 / 3;
    s[1].kept_slope.wide = s[2].kept_slope.wide = h / 3;
    s[2].kept_self.wide = s[3].extra[EXTRA_RUNNING].wide = 1;
}

/* Dormand and Prince, J. Comput. Appl. Math. 6 (1980) 19. The last row is the error. */
static const double dormand_prince[7][7] = {
    {1.0 / 5},
    {3.0 / 40, 9.0 / 40},
    {44.0 / 45, -56.0 / 15, 32.0 / 9},
    {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729},
    {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656},
    {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84},
    {71.0 / 57600, 0, -71.0 / 16695, 71.0 / 1920, -17253.0 / 339200, 22.0 / 525, -1.0 / 40}};

/* The sixth slope takes the place of the second, which is not needed by then. */
static void rk45_stage(int row, double h, struct stage *stage) {
    static const double times[] = {0, 0.2, 0.3, 0.8, 8.0 / 9, 1, 1};
    static const int places[] = {EXTRA_FIRST_SLOPE, EXTRA_RUNNING, 3, 4, 5, EXTRA_RUNNING};
    stage->at = times[row];
    stage->slope.wide = h * dormand_prince[row][row];
    for (int k = 0; k < row; k++) stage->extra[places[k]].wide += h * dormand_prince[row][k];
    if (row == 6) return;
    stage->keeps = 1;
    stage->kept = places[row];
    stage->kept_slope.wide = 1;
}

int rkc_stages_for(double reach) {
    return (int)fmin(STAGES_MAX, fmax(2, ceil(sqrt(1 + 1.54 * reach))));
}

double rkc_reach_of(int stages) {
    return (stages * stages - 1) / 1.54;
}

/* Sommeijer, Shampine and Verwer, J. Comput. Appl. Math. 88 (1998) 315, in their notation: the stages follow
 * the recurrence of the Chebyshev polynomials T, at w0. */
static void rkc_stages(int count, double h, struct stage *s) {
    double w0 = 1 + 2.0 / 13 / count / count;
    double t[STAGES_MAX + 1] = {1, w0}, dt[STAGES_MAX + 1] = {0, 1}, d2t[STAGES_MAX + 1] = {0},
                          b[STAGES_MAX + 1] = {0};
    for (int j = 2; j <= count; j++) {
        t[j] = 2 * w0 * t[j - 1] - t[j - 2];
        dt[j] = 2 * w0 * dt[j - 1] - dt[j - 2] + 2 * t[j - 1];
        d2t[j] = 2 * w0 * d2t[j - 1] - d2t[j - 2] + 4 * dt[j - 1];
        b[j] = d2t[j] / (dt[j] * dt[j]);
    }
    b[0] = b[1] = b[2];
    double w1 = dt[count] / d2t[count];
    s[0].slope.wide = h * b[1] * w1;
    for (int j = 2; j <= count; j++) {
        struct stage *stage = &s[j - 1];
        stage->at = j == 2 ? b[1] * w1 : w1 * d2t[j - 1] / dt[j - 1];
        stage->change.wide = 2 * b[j] * w0 / b[j - 1];
        stage->slope.wide = h * 2 * b[j] * w1 / b[j - 1];
        stage->extra[EXTRA_RUNNING].wide = j == 2 ? 0 : -b[j] / b[j - 2];
        stage->extra[EXTRA_FIRST_SLOPE].wide = -(1 - b[j - 1] * t[j - 1]) * stage->slope.wide;
        stage->keeps = j < count;
        stage->kept_change.wide = 1;
    }
}

void method_stages(enum stepper stepper, int count, double length, struct stage *stages) {
    for (int k = 0; k < count; k++) stages[k] = (struct stage){.base.wide = 1, .kept = EXTRA_RUNNING};
    if (stepper == STEPPER_EULER || stepper == STEPPER_HEUN) stages[0].slope.wide = length;
    if (stepper == STEPPER_HEUN)
        stages[1] = (struct stage){.base.wide = 1, .change.wide = 0.5, .slope.wide = length / 2, .at = 1};
    if (stepper == STEPPER_RK4) rk4_stages(length, stages);
    for (int k = 0; stepper == STEPPER_RK45 && k < count; k++) rk45_stage(k, length, &stages[k]);
    if (stepper == STEPPER_RKC) rkc_stages(count, length, stages);
}

/* Heun's step is compared with Euler's, and those of Euler, RK4 and RKC with the trapezoidal rule. */
void method_add_estimate(enum stepper stepper, int count, double length, struct stage *stages) {
    struct stage *estimate = &stages[count];
    stages[0].keeps = 1;
    stages[0].kept = EXTRA_FIRST_SLOPE;
    stages[0].kept_slope.wide = 1;
    *estimate = (struct stage){.at = 1};
    if (stepper == STEPPER_RK45) {
        rk45_stage(count, length, estimate);
        return;
    }
    double scale = stepper == STEPPER_RKC ? 0.8 : 1, last_share = stepper == STEPPER_HEUN ? 0 : 0.5;
    estimate->change.wide = -scale;
    estimate->extra[EXTRA_FIRST_SLOPE].wide = scale * length * (1 - last_share);
    estimate->slope.wide = scale * length * last_share;
}
