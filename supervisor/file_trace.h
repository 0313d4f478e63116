/* For --trace-files: picks the accesses that the fence denied from all that the warden saw. */
#pragma once

#include "base/map.h"
#include "drivers/spec.h"

/* Zeroed means ready. It lasts as long as the process. */
struct file_trace {
    struct arena arena;
    struct map told;
};

/* A line that names the path, the rule and what would open it, in the arena. NULL if the access
 * was allowed, was to a file that the host lacks too, or has been told already. */
const char *file_trace_judge(struct file_trace *trace, const struct spec *spec,
                             const struct msg_traced *traced, struct arena *arena);
