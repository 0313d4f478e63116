#include "drivers/vm/kvm.h"

#include "base/file.h"
#include "drivers/fence/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define EMULATING "the virtual machine is emulated in software, which is slow: "

/* Without VMX or SVM there can still be a /dev/kvm, of a kind that boots no ordinary kernel. */
static bool processor_virtualises(void)
{
#ifdef __x86_64__
    enum { VMX = 1 << 5, SVM = 1 << 2 };
    unsigned a, b, c, d;
    return (__get_cpuid(1, &a, &b, &c, &d) && (c & VMX)) ||
           (__get_cpuid(0x80000001, &a, &b, &c, &d) && (c & SVM));
#else
    return false;
#endif
}

const char *kvm_obstacle(void)
{
    if (!processor_virtualises())
        return EMULATING "this processor offers no virtualisation; switch it on in the firmware, "
                         "or nested virtualisation in the hypervisor";
    AUTO_CLOSE int kvm = open(KVM_DEVICE, O_RDWR | O_CLOEXEC);
    if (kvm >= 0)
        return NULL;
    if (errno == EACCES)
        return EMULATING "you may not open " KVM_DEVICE "; join the group 'kvm' and log in again";
    return EMULATING KVM_DEVICE " is not available; load the module kvm_intel or kvm_amd, or give "
                                "the device to this container";
}

int kvm_make_copy(void)
{
    struct stat device;
    AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tmpfs", FSOPEN_CLOEXEC);
    if (context < 0 || stat(KVM_DEVICE, &device) < 0 ||
        syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    AUTO_CLOSE int mount = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID);
    bool made = mount >= 0 && mknodat(mount, "kvm", S_IFCHR, device.st_rdev) == 0 &&
                fchmodat(mount, "kvm", 0666, 0) == 0;
    return made ? fd_take(&mount) : -1;
}

bool kvm_attach_copy(int mount)
{
    AUTO_CLOSE int point =
        mkdir(KVM_COPY_FOLDER, 0755) < 0 ? -1 : open(KVM_COPY_FOLDER, O_PATH | O_CLOEXEC);
    /* It would lead out of the fence, by "..". */
    return point >= 0 && mount_attach(mount, point) && fcntl(mount, F_SETFD, FD_CLOEXEC) == 0;
}
