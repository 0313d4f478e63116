#include "base/msg_network.h"

#include "base/file.h"

#include <limits.h>

static void executable_layout(struct wire *w, struct executable *executable, bool with_fd)
{
    wire_str(w, &executable->path);
    wire_bytes(w, &executable->identity, sizeof executable->identity);
    if (executable->path.len >= PATH_MAX || str_has(executable->path, '\0'))
        w->failed = true;
    wire_bool(w, &executable->hashed);
    if (executable->hashed)
        wire_bytes(w, &executable->digest, sizeof executable->digest);
    if (with_fd)
        wire_fd(w, &executable->fd);
    else if (!w->out)
        executable->fd = -1;
}

static void open_executable_layout(struct wire *w, void *item)
{
    executable_layout(w, item, true);
}

static void named_executable_layout(struct wire *w, void *item)
{
    executable_layout(w, item, false);
}

static void caller_layout(struct wire *w, struct caller *caller, wire_layout *executable)
{
    wire_u32(w, &caller->pid);
    caller->chain = wire_array(w, caller->chain, &caller->depth, sizeof *caller->chain, executable);
    if (caller->depth > CALLER_MAX_DEPTH)
        w->failed = true;
}

static void target_layout(struct wire *w, struct msg_target *target)
{
    wire_str(w, &target->host);
    wire_u16(w, &target->port);
}

void msg_ask_layout(struct wire *w, void *message)
{
    struct msg_ask *m = message;
    wire_u32(w, &m->id);
    caller_layout(w, &m->caller, named_executable_layout);
    target_layout(w, &m->target);
}

void msg_verdict_layout(struct wire *w, void *message)
{
    struct msg_verdict *m = message;
    wire_u32(w, &m->id);
    wire_bool(w, &m->allowed);
}

void msg_open_layout(struct wire *w, void *message)
{
    struct msg_open *m = message;
    wire_fd(w, &m->socket);
    caller_layout(w, &m->caller, open_executable_layout);
    wire_bool(w, &m->captured);
    target_layout(w, &m->target);
}

void msg_notice_layout(struct wire *w, void *message)
{
    struct msg_notice *m = message;
    m->kind = wire_enum(w, m->kind, NOTICE_KINDS);
    caller_layout(w, &m->caller, named_executable_layout);
    target_layout(w, &m->target);
    wire_u32(w, &m->left_out);
}

void msg_caller_close(struct caller *caller)
{
    for (size_t i = 0; i < caller->depth; i++)
        fd_close(&caller->chain[i].fd);
}
