#include "base/msg_link.h"

#include "base/file.h"

#include <fcntl.h>

enum { LARGEST_OUTCOME = 16 << 10 };

void msg_state_layout(struct wire *w, void *message)
{
    struct msg_state *m = message;
    m->phase = wire_enum(w, m->phase, LINK_PHASES);
    wire_u32(w, &m->restarts);
    wire_u8(w, &m->code);
}

void msg_condition_layout(struct wire *w, void *message)
{
    struct msg_condition *m = message;
    wire_cstr(w, &m->reason);
    wire_cstr(w, &m->message);
}

void msg_hello_layout(struct wire *w, void *message)
{
    struct msg_hello *m = message;
    wire_u32(w, &m->version);
    wire_cstr(w, &m->token);
    wire_u32(w, &m->pid);
    wire_fd(w, &m->process);
    msg_state_layout(w, &m->state);
}

static void pin_layout(struct wire *w, void *item)
{
    struct approved_pin *pin = item;
    wire_str(w, &pin->path);
    wire_bytes(w, &pin->digest, sizeof pin->digest);
}

void msg_configure_layout(struct wire *w, void *message)
{
    struct msg_configure *m = message;
    wire_u64(w, &m->serial);
    wire_str(w, &m->policy);
    wire_u64(w, &m->policy_version);
    wire_bool(w, &m->policy_is_global);
    wire_cstr(w, &m->policy_hash);
    settings_layout(w, &m->settings);
    m->pins = wire_array(w, m->pins, &m->pin_count, sizeof *m->pins, pin_layout);
    wire_str(w, &m->keyring);
    wire_fd(w, &m->script_host);
}

void msg_configured_layout(struct wire *w, void *message)
{
    struct msg_configured *m = message;
    wire_u64(w, &m->serial);
    wire_u64(w, &m->policy_version);
    wire_bool(w, &m->policy_is_global);
    wire_cstr(w, &m->error);
    wire_u64(w, &m->active_version);
}

static void outcome_layout(struct wire *w, void *outcome)
{
    struct sandbox_outcome *m = outcome;
    wire_cstr(w, &m->token);
    m->kind = wire_enum(w, m->kind, OUTCOME_KINDS);
    wire_u8(w, &m->code);
    wire_cstr(w, &m->message);
}

bool outcome_write(int folder, const struct sandbox_outcome *outcome)
{
    AUTO_BUF struct buf bytes = {0};
    outcome_layout(&(struct wire){.out = &bytes}, (void *)outcome);
    AUTO_CLOSE int fd = openat(folder, SANDBOX_OUTCOME,
                               O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd >= 0 && fd_write_all(fd, buf_str(&bytes));
}

bool outcome_read(int folder, const char *token, struct arena *arena, struct sandbox_outcome *out)
{
    AUTO_BUF struct buf bytes = {0};
    AUTO_CLOSE int fd =
        openat(folder, SANDBOX_OUTCOME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || !fd_read_all(fd, LARGEST_OUTCOME, &bytes))
        return false;
    struct wire w = {.in = buf_str(&bytes)};
    *out = (struct sandbox_outcome){0};
    bool found = wire_decode(&w, outcome_layout, out) && strcmp(out->token, token) == 0;
    out->token = token;
    out->message = arena_cstr(arena, str_from(found ? out->message : ""));
    arena_free(&w.arena);
    return found;
}
