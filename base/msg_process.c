#include "base/msg_process.h"

#include "base/file.h"

#include <signal.h>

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

void msg_control_layout(struct wire *w, void *message)
{
    struct msg_control *m = message;
    wire_u32(w, &m->job);
    m->action = wire_enum(w, m->action, JOB_ACTIONS);
    signal_layout(w, &m->signal);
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
    wire_cstr(w, &m->text);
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
