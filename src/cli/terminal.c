#include "src/cli/cli.h"

#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/clock.h"

#define REDRAW_SECONDS 0.1
enum { BAR_CELLS = 24, USUAL_WIDTH = 80 };

static char *text_format(const char *format, va_list arguments) {
    char *text;
    if (vasprintf(&text, format, arguments) < 0) abort();
    return text;
}

char *text_of(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format(format, arguments);
    va_end(arguments);
    return text;
}

void text_print(FILE *to, const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; at && *at; at++) {
        bool is_c1_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
        fputc(*at < ' ' || *at == 0x7f || is_c1_control ? '?' : *at, to);
        at += is_c1_control;
    }
}

int terminal_width(int file) {
    struct winsize size;
    if (ioctl(file, TIOCGWINSZ, &size) != 0) return INT_MAX;
    return size.ws_col ? size.ws_col : USUAL_WIDTH;
}

void note_print(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    SCOPED(memory_free) char *text = text_format(format, arguments);
    va_end(arguments);
    bar_clear();
    fflush(stdout);
    fputs("gpusolve: ", stderr);
    text_print(stderr, text);
    fputc('\n', stderr);
}

/* There is one terminal, and so one bar. */
static double bar_drawn_at;

bool bar_is_shown(const struct cli *cli) {
    return !cli->quiet && isatty(STDERR_FILENO);
}

void bar_draw(const struct cli *cli, const char *label, double fraction, const char *remark) {
    if (!bar_is_shown(cli) || clock_now() - bar_drawn_at < REDRAW_SECONDS) return;
    bar_drawn_at = clock_now();
    fraction = fmin(fmax(fraction, 0), 1);
    char cells[BAR_CELLS + 1] = "";
    for (int k = 0; k < BAR_CELLS; k++) cells[k] = k < (int)(fraction * BAR_CELLS) ? '#' : '.';
    TEXT(line, "%-8s [%s] %3d%%  %s", label, cells, (int)(100 * fraction), remark);
    TEXT(fitted, "%.*s", terminal_width(STDERR_FILENO) - 1, line);
    fputc('\r', stderr);
    text_print(stderr, fitted);
    fputs("\033[K", stderr);
}

void bar_clear(void) {
    if (bar_drawn_at > 0) fputs("\r\033[K", stderr);
    bar_drawn_at = 0;
}
