/* A guest's first process: runs the probe outside a sandbox and inside one, as an ordinary user. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#define PROBE "/home/project/probe"

enum { USER = 1000 };

static void must(int result, const char *what)
{
    if (result < 0) {
        perror(what);
        exit(EXIT_FAILURE);
    }
}

static void mount_new(const char *type, const char *folder)
{
    (void)mkdir(folder, 0755);
    must(mount(type, folder, type, 0, NULL), folder);
}

/* pivot_root() refuses the kernel's first root, so a second mount of it takes its place. */
static void leave_first_root(void)
{
    must(mkdir("/new", 0755), "mkdir");
    must(mount("/", "/new", NULL, MS_BIND, NULL), "bind");
    must(chdir("/new"), "chdir");
    must(mount(".", "/", NULL, MS_MOVE, NULL), "move");
    must(chroot("."), "chroot");
}

/* Through a pipe, so that the output is not dressed for a terminal. */
static void run(char *const *argv)
{
    int ends[2];
    must(pipe(ends), "pipe");
    dprintf(STDOUT_FILENO, "== \n");
    pid_t child = fork();
    if (child == 0) {
        must(dup2(ends[1], STDOUT_FILENO), "dup2");
        must(setgid(USER) | setuid(USER) | chdir("/home/project"), "become the user");
        must(execve(argv[0], argv, (char *[]){"HOME=/home", NULL}), argv[0]);
    }
    must(waitpid(child, NULL, 0), "wait");
    char text[4096];
    close(ends[1]);
    ssize_t length = read(ends[0], text, sizeof text);
    dprintf(STDOUT_FILENO, "%.*s", length > 0 ? (int)length : 0, text);
}

int main(void)
{
    leave_first_root();
    mount_new("proc", "/proc");
    mount_new("devtmpfs", "/dev");
    mount_new("devpts", "/dev/pts");
    mount_new("tmpfs", "/tmp");
    run((char *[]){PROBE, NULL});
    run((char *[]){"/opt/bin/ultari", "run", "--", PROBE, NULL});
    dprintf(STDOUT_FILENO, "== \n");
    tcdrain(STDOUT_FILENO);
    return reboot(RB_POWER_OFF);
}
