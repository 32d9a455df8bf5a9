#pragma once

enum stepper { STEPPER_AUTO, STEPPER_EULER, STEPPER_HEUN, STEPPER_RK4, STEPPER_RK45, STEPPER_RKC };
static const char *const stepper_names[] = {"auto", "euler", "heun", "rk4", "rk45", "rkc", (const char *)0};
