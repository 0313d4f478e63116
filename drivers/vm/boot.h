/* What the guest's init is told, in a file of its initramfs, and the writing of that initramfs. */
#pragma once

#include "drivers/spec.h"
#include "drivers/vm/kernel.h"

#define BOOT_INIT "/init"
#define BOOT_PLAN "/plan"

/* The guest's root is the host's tree, read-only. Each step changes one path of it. */
struct boot_step {
    enum {
        STEP_MEMORY,  /* an empty folder in the guest's memory */
        STEP_DEVICES, /* the same, with the devices that the tree has there */
        STEP_SHARE,   /* the tree's own, again */
        STEP_LINK,
        STEP_KINDS
    } kind;
    const char *path;
    const char *target; /* of a link */
    bool writable;
    bool in_memory; /* it lies in a folder of the guest's, where nothing leads to it yet */
};

struct boot_plan {
    uint32_t uid, gid;
    const char *host_name;
    struct spec_limits limits;
    const char *const *modules; /* files of the initramfs, in the order to load them */
    struct boot_step *steps;
    size_t step_count;
};

wire_layout boot_plan_layout;

/* Writes a cpio archive of this executable, the plan for `spec` and the kernel's modules. */
MUST_USE bool boot_write_initramfs(int fd, const struct spec *spec, const struct kernel *kernel,
                                   struct err *err);
