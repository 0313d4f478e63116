#include "base/msg_process.h"

#include "base/file.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/ttydefaults.h>
#include <unistd.h>

static void signal_layout(struct wire *w, int *signal)
{
    *signal = (int)wire_enum(w, (unsigned)*signal, NSIG);
}

void msg_spawn_layout(struct wire *w, void *message)
{
    struct msg_spawn *m = message;
    wire_u32(w, &m->job);
    wire_cstr_list(w, &m->argv);
    wire_cstr_list(w, &m->env);
    wire_cstr(w, &m->directory);
    m->way = wire_enum(w, m->way, SPAWN_WAYS);
    wire_bool(w, &m->joins);
    wire_bool(w, &m->alone);
    wire_u32(w, &m->umask);
    wire_bytes(w, m->limits, sizeof m->limits);
    for (int i = 0; i < STDIO_COUNT; i++) {
        m->stdio[i].kind = wire_enum(w, m->stdio[i].kind, STDIO_KINDS);
        wire_fd(w, &m->stdio[i].fd);
    }
    wire_bool(w, &m->foreground);
    wire_bytes(w, &m->modes, sizeof m->modes);
    wire_bytes(w, &m->size, sizeof m->size);
}

void msg_spawn_close(struct msg_spawn *spawn)
{
    for (int i = 0; i < STDIO_COUNT; i++)
        fd_close(&spawn->stdio[i].fd);
}

void msg_spawn_inherit(struct msg_spawn *spawn)
{
    spawn->umask = umask(0);
    umask(spawn->umask);
    for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++)
        syscall(SYS_prlimit64, 0, resource, NULL, &spawn->limits[resource]);
}

void msg_spawn_on_pty(struct msg_spawn *spawn)
{
    for (int i = 0; i < STDIO_COUNT; i++) {
        spawn->stdio[i].kind = STDIO_TERMINAL;
        spawn->stdio[i].fd = -1;
    }
    spawn->foreground = true;
    spawn->size = (struct winsize){.ws_row = 24, .ws_col = 80};
    // clang-format off
    spawn->modes = (struct termios){
        .c_iflag = ICRNL | IXON | IUTF8,
        .c_oflag = OPOST | ONLCR,
        .c_cflag = B38400 | CS8 | CREAD,
        .c_lflag = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN,
        .c_cc = {[VINTR] = CINTR, [VQUIT] = CQUIT, [VERASE] = CERASE, [VKILL] = CKILL,
                 [VEOF] = CEOF, [VMIN] = CMIN, [VSTART] = CSTART, [VSTOP] = CSTOP,
                 [VSUSP] = CSUSP, [VREPRINT] = CREPRINT, [VWERASE] = CWERASE, [VLNEXT] = CLNEXT},
    };
    // clang-format on
}

void msg_control_layout(struct wire *w, void *message)
{
    struct msg_control *m = message;
    wire_u32(w, &m->job);
    m->action = wire_enum(w, m->action, JOB_ACTIONS);
    signal_layout(w, &m->signal);
    wire_bytes(w, &m->size, sizeof m->size);
}

void msg_report_layout(struct wire *w, void *message)
{
    struct msg_report *m = message;
    wire_u32(w, &m->job);
    m->state = wire_enum(w, m->state, JOB_STATES);
    wire_u32(w, &m->pid);
    wire_fd(w, &m->pty);
    signal_layout(w, &m->signal);
    wire_u8(w, &m->code);
    wire_bool(w, &m->idle);
    wire_cstr(w, &m->text);
    wire_bool(w, &m->piped);
    for (int i = 0; m->piped && i < STDIO_COUNT; i++)
        wire_fd(w, &m->pipes[i]);
}

void msg_report_close(struct msg_report *report)
{
    fd_close(&report->pty);
    for (int i = 0; report->piped && i < STDIO_COUNT; i++)
        fd_close(&report->pipes[i]);
}

struct msg_report msg_report_killed(int signal)
{
    return (struct msg_report){
        .state = JOB_EXITED, .pty = -1, .signal = signal, .code = (uint8_t)(128 + signal)};
}

struct msg_report msg_report_failed(uint8_t code, const char *text)
{
    return (struct msg_report){.state = JOB_FAILED, .pty = -1, .code = code, .text = text};
}

bool msg_report_is_final(const struct msg_report *report)
{
    return report->state == JOB_EXITED || report->state == JOB_FAILED;
}

void msg_remark_layout(struct wire *w, void *message)
{
    struct msg_remark *m = message;
    wire_cstr(w, &m->text);
}
