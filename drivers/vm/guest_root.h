/* Builds the workload's file tree in the guest, from the host's and the boot plan. */
#pragma once

#include "drivers/vm/boot.h"

#define GUEST_TREE "/tree" /* the host's, as init sees it */
#define GUEST_ROOT "/fence"

MUST_USE bool guest_root_build(const struct boot_plan *plan, struct err *err);
