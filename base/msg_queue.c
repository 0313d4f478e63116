#include "base/msg_queue.h"

void msg_denial_layout(struct wire *w, void *message)
{
    struct msg_denial *m = message;
    wire_u64(w, &m->ticket);
    m->kind = wire_enum(w, m->kind, DENIAL_KINDS);
    wire_u32(w, &m->hits);
    wire_str(w, &m->binary);
    wire_str(w, &m->host);
    wire_u16(w, &m->port);
    wire_str(w, &m->method);
    wire_str(w, &m->path);
    wire_str(w, &m->rpc_method);
    wire_str(w, &m->tool);
    wire_u32(w, &m->revision);
    wire_bytes(w, &m->address, sizeof m->address);
    wire_bytes(w, &m->digest, sizeof m->digest);
}

void msg_lookup_layout(struct wire *w, void *message)
{
    struct msg_lookup *m = message;
    wire_u64(w, &m->ticket);
    wire_str(w, &m->id);
}

const char *chunk_status_name(enum chunk_status status)
{
    static const char *const names[CHUNK_STATUSES] = {"none", "pending", "approved", "rejected"};
    return names[status];
}

void msg_chunk_layout(struct wire *w, void *message)
{
    struct msg_chunk *m = message;
    wire_u64(w, &m->ticket);
    m->status = wire_enum(w, m->status, CHUNK_STATUSES);
    wire_bool(w, &m->deciding);
    wire_u64(w, &m->policy_version);
    wire_cstr(w, &m->id);
    wire_cstr(w, &m->rule_name);
    wire_cstr(w, &m->binary);
    wire_cstr(w, &m->rejection_reason);
    wire_cstr(w, &m->validation_result);
    wire_cstr(w, &m->application_error);
    wire_cstr(w, &m->review_token);
    wire_cstr(w, &m->current_hash);
    wire_cstr(w, &m->candidate_hash);
}

void msg_outcome_layout(struct wire *w, void *message)
{
    struct msg_outcome *m = message;
    wire_u64(w, &m->ticket);
    wire_cstr(w, &m->id);
    m->status = wire_enum(w, m->status, CHUNK_STATUSES);
    wire_cstr(w, &m->rejection_reason);
    m->progress = wire_enum(w, m->progress, COMMAND_PROGRESSES);
    wire_u32(w, &m->exit_code);
    wire_str(w, &m->output);
    wire_str(w, &m->errors);
    wire_bool(w, &m->truncated);
}

void msg_propose_layout(struct wire *w, void *message)
{
    struct msg_propose *m = message;
    wire_u64(w, &m->ticket);
    wire_str(w, &m->body);
}

void msg_proposed_layout(struct wire *w, void *message)
{
    struct msg_proposed *m = message;
    wire_u64(w, &m->ticket);
    wire_cstr(w, &m->invalid);
    wire_cstr_list(w, &m->ids);
    wire_cstr_list(w, &m->refusals);
}
