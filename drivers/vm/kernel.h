/* Finds the guest's kernel, and judges whether it fits before anything is booted. */
#pragma once

#include "base/err.h"
#include "base/mem.h"

struct kernel {
    const char *image;
    /* What the guest must load to reach the host, each after those that it needs. */
    const char **modules;
    size_t module_count;
};

/* `chosen` is the setting vm_kernel; for "", the running kernel is tried. Modules are looked for in
 * lib/modules beside the image's folder; without that folder the drivers count as built in. */
MUST_USE bool kernel_find(const char *chosen, struct arena *arena, struct kernel *out,
                          struct err *err);
