#include "src/base/log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* As systemd.exec(5) says to find out. */
static bool goes_to_journal(void) {
    const char *journal = getenv("JOURNAL_STREAM");
    struct stat facts;
    char own[64];
    if (!journal || fstat(STDERR_FILENO, &facts) != 0) return false;
    snprintf(own, sizeof own, "%llu:%llu", (unsigned long long)facts.st_dev,
             (unsigned long long)facts.st_ino);
    return strcmp(journal, own) == 0;
}

void log_write(int priority, const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    /* A message may quote a user's text, which must not pass for a line of its own. */
    for (char *at = line; *at; at++)
        if ((unsigned char)*at < ' ') *at = ' ';
    if (goes_to_journal())
        fprintf(stderr, "<%d>%s\n", priority, line);
    else
        fprintf(stderr, "%s\n", line);
}
