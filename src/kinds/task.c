#include "src/kinds/task.h"

#include <assert.h>
#include <string.h>

void task_output(struct task *task, const char *name, struct array array) {
    int k = 0;
    while (k < task->output_count && strcmp(task->outputs[k].name, name) != 0) k++;
    assert(k < OUTPUTS_MAX);
    task->outputs[k] = (struct output){name, array};
    task->output_count += k == task->output_count;
}
