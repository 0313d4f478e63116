/* Gate two, for a request that is judged by what it carries. */
#include "policy/match.h"
#include "proxy/inquiry.h"

bool verdict_needs_contents(const struct request_verdict *verdict)
{
    if (verdict->reason != REQUEST_UNSUPPORTED)
        return verdict->pass && verdict->limits_refs;
    return verdict->selected->protocol >= PROTOCOL_GRAPHQL &&
           verdict->selected->protocol <= PROTOCOL_JSON_RPC;
}

struct request_verdict inquiry_judge_contents(struct inquiry *inquiry)
{
    const struct inquiry whole = *inquiry;
    struct request_verdict worst = {0};
    FOR_EACH(content, inquiry->request->inspection.contents) {
        struct inquiry part = whole;
        part.content = content;
        struct request_verdict its = inquiry_judge_methods(&part);
        if (!worst.pass || request_verdict_is_worse(&its, &worst)) {
            *inquiry = part;
            worst = its;
        }
        if (!worst.pass)
            break;
    }
    return worst;
}

/* Rewords a refusal as git-receive-pack's own, which git shows ref by ref. */
static void report_to_git(const struct inquiry *inquiry)
{
    struct request *request = inquiry->request;
    AUTO_BUF struct buf lines = {0};
    FOR_EACH(update, request->inspection.contents) {
        struct inquiry part = *inquiry;
        part.content = update;
        const char *reason = update->deletes_ref
                                 ? "the sandbox's policy does not allow deleting it"
                                 : "the sandbox's policy does not allow pushing to it";
        git_reject_ref(&lines, update->ref,
                       inquiry_ask_gate(&part).pass ? "not sent, as another ref was refused"
                                                    : reason);
    }
    struct refusal *refusal = &request->own_refusal;
    refusal->status = 200;
    refusal->is_git_report = true;
    refusal->body.len = 0;
    git_finish_report(&request->inspection.git_reply, buf_str(&lines), &refusal->body);
}

static bool refuse_content(struct inquiry *inquiry, const struct request_verdict *verdict)
{
    struct err *why = &inquiry->route->proxy->err;
    const struct request_content *content = inquiry->content;
    if (verdict->reason == REQUEST_BAD_REVISION) {
        err_set(why, "the request is of MCP revision %s; add that to the endpoint's 'mcp.versions'",
                mcp_revisions[content->revision]);
        /* After a 400 a client tries an older revision. It takes a 403 for a failed sign-in. */
        bool probes = str_eq(content->rpc_method, STR(MCP_DISCOVER));
        return inquiry_refuse(inquiry, probes ? REFUSAL_MCP_PROBE : REFUSAL_MCP_REVISION,
                              why->text);
    }
    if (verdict->reason == REQUEST_UNSUPPORTED && verdict->selected->protocol == PROTOCOL_MCP)
        return inquiry_refuse(inquiry, REFUSAL_MCP,
                              content->tool.len
                                  ? "a tool's name must be 1 to 128 of A-Z a-z 0-9 _ . -; "
                                    "rename it, or set 'mcp.strict_tool_names: false'"
                                  : "its MCP revision has no such request; update the client");
    inquiry_pronounce(inquiry, verdict);
    if (content && content->ref.len && inquiry->request->inspection.git_reply.has_report)
        report_to_git(inquiry);
    return false;
}

bool inquiry_follow(struct inquiry *inquiry, enum outcome outcome)
{
    struct request *request = inquiry->request;
    inquiry->waits = outcome == OUTCOME_WAIT;
    if (outcome != OUTCOME_REFUSED)
        return outcome == OUTCOME_READY;
    if (request->inspection.refusal)
        return inquiry_refuse(inquiry, request->inspection.refusal,
                              inquiry->route->proxy->err.text);
    decision_refuse(inquiry->route, &request->inspection.middleware.decision,
                    &request->own_refusal);
    request->refusal = &request->own_refusal;
    return false;
}

bool inquiry_pass_contents(struct inquiry *inquiry, const struct http_head *head,
                           struct request_verdict *verdict)
{
    struct inspection *inspection = &inquiry->request->inspection;
    inspection_hold(inspection, inquiry->route->proxy, head);
    if (!inquiry_follow(inquiry, inspection_read(inspection, verdict->selected, &inquiry->target)))
        return false;
    *verdict = inquiry_judge_contents(inquiry);
    return verdict->pass || refuse_content(inquiry, verdict);
}
