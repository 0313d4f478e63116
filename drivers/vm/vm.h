/* The VM driver (docs/vm.md). The bwrap driver builds the sandbox's file tree as ever, and around
 * it a fence that holds three processes instead of the warden:
 *
 *     supervisor - host (bridge) ==virtio-serial== guest's init (bridge) - warden - workload
 *                  |- QEMU
 *                  `- file server ==virtiofs== the guest's root
 *
 * Both roles are this executable. */
#pragma once

#define VM_HOST_ROLE "vm-host"
#define VM_GUEST_ROLE "vm-guest"

#define VM_TREE "/fence"    /* where the host's fence has the tree */
#define VM_TREE_TAG "fence" /* and its name in virtiofs */

/* Where QEMU finds its ends. */
enum { VM_PORT_FD = 3, VM_SHARE_FD = 4 };

/* Its arguments are the descriptor for memory events, then QEMU's command line. */
int vm_host_main(int argc, char **argv);
int vm_guest_main(void);
