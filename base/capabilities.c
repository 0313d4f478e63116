#include "base/capabilities.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool set(__u32 first_32)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{first_32, first_32, first_32}};
    return syscall(SYS_capset, &header, sets) == 0;
}

bool capabilities_drop(void)
{
    return set(0);
}

bool capabilities_keep_only(unsigned capability)
{
    return set(1U << capability) &&
           prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, (unsigned long)capability, 0L, 0L) == 0;
}
