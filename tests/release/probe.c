/* Says how the kernel answers calls that the floor stops. Each is harmless where it is allowed. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void say(const char *what, long result)
{
    const char *answer = result >= 0             ? "allowed"
                         : errno == EPERM        ? "EPERM"
                         : errno == ENOSYS       ? "ENOSYS"
                         : errno == EAFNOSUPPORT ? "EAFNOSUPPORT"
                                                 : "another error";
    printf("%s: %s\n", what, answer);
}

int main(void)
{
    say("getpid", syscall(SYS_getpid));
    say("ptrace", syscall(SYS_ptrace, -1, -1, 0, 0));
    say("keyctl", syscall(SYS_keyctl, -1, 0, 0, 0, 0));
    say("memfd_create", syscall(SYS_memfd_create, "probe", 0));
    say("openat2", syscall(SYS_openat2, -1, "", NULL, 0));
    say("packet socket", socket(AF_PACKET, SOCK_RAW, 0));
    say("set-id file", open("/tmp", O_TMPFILE | O_WRONLY, S_ISUID | 0600));
    say("set-id chmod", fchmod(open("/tmp", O_TMPFILE | O_WRONLY, 0600), S_ISUID | 0600));
    say("unshare", unshare(CLONE_NEWUSER));
    return 0;
}
