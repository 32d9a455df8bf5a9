#include "src/kinds/task.h"

#include <stdio.h>
#include <string.h>

enum status task_output_find(struct task *task, const char *name, struct output **output) {
    struct output **link = &task->outputs;
    while (*link && strcmp((*link)->name, name) != 0) link = &(*link)->next;
    if (!*link) {
        TRY(ALLOC(task->run.host, *output, 1));
        *(*link = *output) = (struct output){0};
        snprintf((*link)->name, sizeof(*link)->name, "%s", name);
    }
    *output = *link;
    return OK;
}

enum status task_output(struct task *task, const char *name, struct array array) {
    struct output *output;
    TRY(task_output_find(task, name, &output));
    output->array = array;
    return OK;
}
