/* What a supervisor or a bridge can still do if hostile bytes take it over. */
#include "supervisor/confine.h"

#include "drivers/carrier/confine.h"
#include "tests/unit/check.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* A confined process could not report otherwise, nor pass the sanitizer's check at exit. */
#define EXPECT(...) ((__VA_ARGS__) ? (void)0 : give_up(#__VA_ARGS__))
#define HIDDEN(...) (syscall(__VA_ARGS__) < 0 && errno == ENOSYS)

static void give_up(const char *claim)
{
    (void)!write(STDERR_FILENO, claim, strlen(claim));
    syscall(SYS_exit_group, 1);
}

/* Before ABI 6 Landlock would let a descriptor's owner be sent any signal. */
static void check_signals_by_descriptor(void)
{
    int ends[2];
    EXPECT(pipe2(ends, O_CLOEXEC) == 0); /* with no flag, musl would call pipe */
    EXPECT(fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 && fcntl(ends[0], F_SETOWN, getpid()) == 0);
    EXPECT(HIDDEN(SYS_fcntl, ends[0], F_SETOWN, 0));
    EXPECT(HIDDEN(SYS_fcntl, ends[0], F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_PID, 0}));
    EXPECT(HIDDEN(SYS_fcntl, ends[0], F_SETSIG, SIGKILL));
}

static void try_everything(int folder)
{
    struct err err;
    EXPECT(confine_supervisor(folder, &(struct trust){0}, &err));
    EXPECT(openat(folder, "log", O_WRONLY | O_CREAT, 0600) >= 0);
    EXPECT(open("decoy", O_RDONLY) < 0 && errno == EACCES);
    EXPECT(open("new", O_WRONLY | O_CREAT, 0600) < 0 && errno == EACCES);
    EXPECT(unlink("decoy") < 0 && errno == EACCES);
    EXPECT(HIDDEN(SYS_fchmodat, AT_FDCWD, "decoy", 0666));

    EXPECT(socket(AF_INET, SOCK_STREAM, 0) >= 0);
    EXPECT(HIDDEN(SYS_socket, AF_UNIX, SOCK_STREAM, 0));
    EXPECT(HIDDEN(SYS_socketpair, AF_UNIX, SOCK_DGRAM, 0, (int[2]){0}));
    EXPECT(HIDDEN(SYS_execve, "absent", NULL, NULL));
    EXPECT(HIDDEN(SYS_clone, CLONE_SIGHAND, 0, 0, 0, 0)); /* no kernel takes that flag alone */
    EXPECT(HIDDEN(SYS_kill, getpid(), 0));
    check_signals_by_descriptor();
    EXPECT(HIDDEN(SYS_ptrace, -1, 0, 0, 0));
    EXPECT(HIDDEN(SYS_mmap, NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    syscall(SYS_exit_group, 0);
}

TEST(it_keeps_its_folder_and_the_network_and_nothing_else)
{
    SKIP_IF_EMULATED("Landlock and seccomp");
    CHECK(chdir(check_tmpdir()) == 0 && mkdir("own", 0700) == 0);
    CHECK(close(creat("decoy", 0600)) == 0);
    pid_t child = fork();
    if (child == 0)
        try_everything(open("own", O_RDONLY | O_DIRECTORY));
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK_INT(status, 0);
}

TEST(a_bridge_signals_only_itself)
{
    SKIP_IF_EMULATED("seccomp");
    pid_t child = fork();
    if (child == 0) {
        EXPECT(confine_bridge(&(struct err){""}));
        EXPECT(HIDDEN(SYS_kill, getpid(), 0));
        check_signals_by_descriptor();
        syscall(SYS_exit_group, 0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK_INT(status, 0);
}
