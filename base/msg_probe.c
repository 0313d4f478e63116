#include "base/msg_probe.h"

void msg_probe_layout(struct wire *w, void *message)
{
    struct msg_probe *m = message;
    wire_cstr_list(w, &m->chain);
    wire_bool(w, &m->sends_writes);
    wire_fd(w, &m->socket);
}

void msg_probe_outcome_layout(struct wire *w, void *message)
{
    struct msg_probe_outcome *m = message;
    wire_bool(w, &m->judged);
    wire_bool(w, &m->withheld);
    wire_u32(w, &m->verdict);
    wire_u32(w, &m->layer);
    wire_cstr(w, &m->rule);
    wire_cstr(w, &m->reason);
    wire_cstr(w, &m->failure);
}
