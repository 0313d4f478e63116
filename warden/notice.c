#include "warden/notice.h"

#include "warden/identity.h"

enum { BURST = 20, COST_MS = 1000 };

void notice_send(struct notices *notices, enum notice_kind kind, const struct call *call,
                 struct msg_target target)
{
    __auto_type allowance = &notices->kinds[kind];
    uint64_t now = notices->loop->now;
    if (allowance->paid_until < now)
        allowance->paid_until = now;
    if (allowance->paid_until - now > (uint64_t)(BURST - 1) * COST_MS) {
        allowance->left_out += allowance->left_out < UINT32_MAX;
        return;
    }
    allowance->paid_until += COST_MS;

    struct identity identity = {0};
    if (call)
        identity_read(&identity, call);
    struct msg_notice notice = {kind, identity.caller, target, allowance->left_out};
    channel_send(notices->channel, MSG_NETWORK_NOTICE, msg_notice_layout, &notice);
    allowance->left_out = 0;
    identity_free(&identity);
}
