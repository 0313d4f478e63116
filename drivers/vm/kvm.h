/* Whether hardware can run the guest, and how QEMU gets at it. */
#pragma once

#include "drivers/fence/tree.h"

#define KVM_DEVICE "/dev/kvm"
#define KVM_COPY_FOLDER TREE_STORE "/kvm"
#define KVM_COPY KVM_COPY_FOLDER "/kvm"

/* NULL if KVM works here; otherwise a notice that says why not. */
const char *kvm_obstacle(void);

/* Root's fence runs as a user who may not open the device. Root makes a detached mount with a node
 * that anyone may, and the keeper attaches it, at KVM_COPY. Both set errno. */
int kvm_make_copy(void);
MUST_USE bool kvm_attach_copy(int mount);
