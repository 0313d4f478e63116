/* `policy test --live`. */
#include "cli/policy/test.h"

#include "base/event.h"
#include "cli/policy/probe.h"

/* What is relayed unread goes through a tunnel, as a client's would. */
static bool write_call(const struct subject *subject, const struct trial *trial, struct buf *text,
                       struct probe_call *call, struct err *err)
{
    const struct answer *offline = &trial->offline;
    const struct aim *aim = &offline->aim;
    if (aim->kind != AIM_BYTES && !(aim->secure && offline->raw))
        return judge_write_request(subject->judge, &trial->row->question, aim, text, err);
    buf_add(text, STR("CONNECT "));
    event_format_target(
        &(struct event){.class = EVENT_NET, .host = host_str(&aim->host), .port = aim->port}, text);
    buf_add(text, STR(" HTTP/1.1\r\n\r\n"));
    /* These layers speak only once the tunnel has carried something. */
    if (offline->layer == LAYER_REQUEST || offline->layer == LAYER_CREDENTIAL)
        call->sequel = STR("\0\n");
    return true;
}

bool trial_go_live(struct subject *subject, struct trial *trial, bool sends_writes, struct err *err)
{
    AUTO_BUF struct buf text = {0};
    struct probe_call call = {.chain = trial->offline.aim.chain, .sends_writes = sends_writes};
    if (!write_call(subject, trial, &text, &call, err))
        return false;
    call.request = buf_str(&text);
    struct msg_probe_outcome outcome;
    unsigned status;
    if (!probe_connect(subject->arena, subject->sandbox, &call, &outcome, &status, err))
        return false;
    trial->judged = outcome.judged;
    trial->result = (struct result){outcome.verdict, outcome.layer,
                                    outcome.rule[0] ? outcome.rule : NULL, outcome.reason};
    if (outcome.failure[0])
        trial->remark = outcome.failure;
    else if (outcome.withheld)
        trial->remark = "not sent on, as it may change things; --send-writes sends it";
    else if (!status)
        trial->remark = "no response came";
    else if (outcome.verdict != VERDICT_DENY)
        trial->remark = arena_printf(subject->arena, "answered %u", status);
    return true;
}
