#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Seconds on a clock that never steps, for durations and deadlines. */
double clock_now(void);

/* Microseconds since 1970, as stored. */
int64_t clock_wall_us(void);

enum { CLOCK_TEXT_MAX = 40 };
/* RFC 3339, in UTC. */
void clock_format(int64_t wall_us, char text[CLOCK_TEXT_MAX]);

/* Waits for a signal or for clock_now() to reach `deadline`. False once the deadline has passed. */
bool clock_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline);
