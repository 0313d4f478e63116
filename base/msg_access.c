#include "base/msg_access.h"

void msg_attach_layout(struct wire *w, void *message)
{
    struct msg_attach *m = message;
    wire_bool(w, &m->may_skip);
}

void msg_role_layout(struct wire *w, void *message)
{
    struct msg_role *m = message;
    wire_bool(w, &m->tty);
    wire_bool(w, &m->owns_input);
}

void msg_piece_layout(struct wire *w, void *message)
{
    struct msg_piece *m = message;
    wire_bool(w, &m->is_stderr);
    wire_str(w, &m->bytes);
}

void msg_backlog_layout(struct wire *w, void *message)
{
    struct msg_backlog *m = message;
    wire_fd(w, &m->file);
}

void msg_dial_layout(struct wire *w, void *message)
{
    struct msg_dial *m = message;
    wire_u32(w, &m->client);
    wire_u64(w, &m->id);
    wire_bytes(w, &m->address, sizeof m->address);
    wire_u16(w, &m->port);
    wire_fd(w, &m->socket);
}

void msg_leftovers_layout(struct wire *w, void *message)
{
    struct msg_leftovers *m = message;
    for (int i = 0; i < STDIO_COUNT; i++)
        wire_fd(w, &m->fds[i]);
}
