/* PID 1 of the host's fence: starts the file server and QEMU, then is the outer bridge. They all
 * end with it. */
#include "drivers/vm/vm.h"

#include "base/file.h"
#include "base/msg_process.h"
#include "drivers/carrier/bridge.h"
#include "drivers/carrier/confine.h"
#include "drivers/vm/confine.h"
#include "drivers/vm/share.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { KEPT_CONSOLE = 16 << 10, MAX_IDLE_FILES = 16384, LAST_WORDS_MS = 200, FIRST_SPARE_FD = 8 };

/* What QEMU, the file server and the guest's kernel and init print. */
struct console {
    struct watch watch;
    struct loop *loop;
    struct buf text;
};

struct host {
    struct loop loop;
    struct console console;
    struct watch server;
    struct bridge *bridge;
};

static _Noreturn void give_up(const struct err *err)
{
    report("%s", err->text);
    _exit(EXIT_FAILURE);
}

static _Noreturn void serve_files(int socket)
{
    struct err err;
    struct rlimit files = {0};
    fd_close_others(STDIO_COUNT, &socket, 1);
    getrlimit(RLIMIT_NOFILE, &files);
    umask(0);
    struct share *share =
        share_new(open(VM_TREE, O_PATH | O_CLOEXEC), size_min(files.rlim_cur / 4, MAX_IDLE_FILES));
    if (!share)
        err_set_errno(&err, "cannot share the sandbox's files");
    if (!share || !confine_file_server(&err))
        give_up(&err);
    vhost_serve(socket, share_answer, share);
    _exit(EXIT_SUCCESS);
}

static _Noreturn void run_qemu(char **argv, int port, int share)
{
    struct err err;
    port = fcntl(port, F_DUPFD_CLOEXEC, FIRST_SPARE_FD);
    share = fcntl(share, F_DUPFD_CLOEXEC, FIRST_SPARE_FD);
    if (!confine_qemu(&err))
        give_up(&err);
    if (dup2(port, VM_PORT_FD) >= 0 && dup2(share, VM_SHARE_FD) >= 0)
        execv(argv[0], argv);
    err_set_errno(&err, "cannot run %s", argv[0]);
    give_up(&err);
}

static pid_t fork_onto(int console)
{
    pid_t pid = fork();
    if (pid == 0 && (dup2(console, STDOUT_FILENO) < 0 || dup2(console, STDERR_FILENO) < 0))
        _exit(EXIT_FAILURE);
    return pid;
}

static void on_console(struct watch *watch, uint32_t events)
{
    (void)events;
    struct console *console = CONTAINER_OF(watch, struct console, watch);
    char bytes[4096];
    ssize_t got = read(watch->fd, bytes, sizeof bytes);
    if (got <= 0)
        loop_close(console->loop, watch);
    else if (console->text.len < KEPT_CONSOLE)
        buf_add(&console->text, (struct str){bytes, (size_t)got});
}

/* Guest files would hang without their server. */
static void on_server_gone(struct watch *watch, uint32_t events)
{
    (void)events;
    loop_stop(&CONTAINER_OF(watch, struct host, server)->loop);
}

static bool start_children(struct host *host, char **qemu, int *port, struct err *err)
{
    int ports[2], shares[2], console[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ports) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, shares) < 0 ||
        pipe2(console, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot start the virtual machine");
    pid_t machine = fork_onto(console[1]);
    if (machine == 0)
        run_qemu(qemu, ports[1], shares[1]);
    pid_t server = fork_onto(console[1]);
    if (server == 0)
        serve_files(shares[0]);
    *port = ports[0];
    int gone = (int)syscall(SYS_pidfd_open, server, 0);
    return (machine > 0 && gone >= 0 && loop_watch(&host->loop, &host->server, gone, EPOLLIN) &&
            loop_watch(&host->loop, &host->console.watch, console[0], EPOLLIN)) ||
           fail_errno(err, "cannot start the virtual machine");
}

static bool start(struct host *host, int argc, char **argv, struct err *err)
{
    uint64_t events;
    if (getpid() != 1 || argc < 4 || !str_to_u64(str_from(argv[2]), INT_MAX, &events))
        return fail(err, "'" VM_HOST_ROLE "' is part of the vm driver; use 'ultari run'");
    struct bridge_config config = {&host->loop, -1, WARDEN_CHANNEL_FD,
                                   .memory_events = (int)events};
    if (prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) < 0 ||
        fcntl(config.memory_events, F_SETFD, FD_CLOEXEC) < 0)
        return fail_errno(err, "cannot protect the sandbox's bridge");
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    fd_raise_limit();
    if (!start_children(host, argv + 3, &config.transport, err))
        return false;
    const int kept[] = {config.transport, config.channel,  config.memory_events,
                        host->loop.epoll, host->server.fd, host->console.watch.fd};
    fd_close_others(STDIO_COUNT, kept, ARRAY_LEN(kept));
    return (host->bridge = bridge_open_outer(&config, err)) && confine_bridge(err);
}

/* The first complaint is the cause of the rest. */
static void explain_end(struct console *console)
{
    for (int i = 0; i < KEPT_CONSOLE / 1024 && console->watch.active &&
                    poll(&(struct pollfd){console->watch.fd, POLLIN, 0}, 1, LAST_WORDS_MS) > 0;
         i++)
        on_console(&console->watch, EPOLLIN);
    for (struct str rest = buf_str(&console->text), line; str_next(&rest, '\n', &line);) {
        line = str_trim(line);
        if (str_consume(&line, STR("ultari: ")) || str_contains(line, STR("Kernel panic")) ||
            str_contains(line, STR("RIP: ")) ||
            (str_contains(line, STR("qemu")) && !str_contains(line, STR("warning")))) {
            dprintf(STDERR_FILENO, "%.*s\n", STR_ARG(line));
            return;
        }
    }
}

int vm_host_main(int argc, char **argv)
{
    static struct host host = {.console = {.watch.ready = on_console, .loop = &host.loop},
                               .server.ready = on_server_gone};
    struct err err;
    if (!loop_init(&host.loop, &err) || !start(&host, argc, argv, &err))
        give_up(&err);
    loop_run(&host.loop);
    /* The keeper must have the cause before the supervisor sees the end and asks for it. */
    if (bridge_lost_peer(host.bridge))
        explain_end(&host.console);
    bridge_close(host.bridge);
    return EXIT_SUCCESS;
}
