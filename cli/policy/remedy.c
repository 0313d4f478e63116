#include "cli/policy/remedy.h"

#include "cli/policy/citation.h"
#include "policy/draft.h"

struct attempt {
    struct subject *subject;
    const struct question *question;
    struct policy_rule rule;
    struct answer answer; /* with the rule added; its pointers into the policy are cleared */
};

static bool draft(struct attempt *attempt, const struct answer *answer, enum denial_kind kind)
{
    struct arena *arena = attempt->subject->arena;
    const struct aim *aim = &answer->aim;
    AUTO_FREE struct target_space *space = mem_resize(NULL, 1, sizeof *space);
    struct target target = {0};
    struct err ignored;
    if (kind == DENIAL_REQUEST && !target_parse(aim->target, space, &target, &ignored))
        return false;
    struct msg_denial denial = {
        .kind = kind,
        .binary = aim->chain.items[0],
        .host = host_str(&aim->host),
        .port = aim->port,
        .method = answer->method.len ? answer->method : aim->method,
        .path = target.path,
        .rpc_method = answer->rpc_method,
        .tool = answer->tool,
        .revision = answer->revision,
    };
    if (!draft_check_denial(arena, &denial, &ignored) ||
        !draft_narrowest(arena, attempt->subject->policy, &denial, &attempt->rule, &ignored))
        return false;
    attempt->rule.public_only = false; /* a person is to write it */
    return true;
}

/* False if the policy would not load with it. */
static bool try_rule(struct attempt *attempt)
{
    struct subject *subject = attempt->subject;
    struct policy_edit edit = policy_edit_begin(subject->arena, subject->policy);
    edit.effective = true;
    attempt->rule.key = attempt->rule.name = draft_apply(&edit, &attempt->rule);
    AUTO_POLICY const struct policy *changed = NULL;
    struct err ignored;
    if (!policy_edit_finish(&edit, &changed, &ignored))
        return false;
    AUTO_JUDGE struct judge *judge = subject_judge_other(subject, changed);
    struct answer *answer = &attempt->answer;
    bool asked = judge_ask(judge, subject->arena, attempt->question, answer, &ignored);
    answer->rule = NULL;
    answer->endpoint = NULL;
    answer->matcher = NULL;
    answer->denial = NULL;
    return asked;
}

static bool cures(struct attempt *attempt, const struct answer *answer, enum denial_kind kind)
{
    return draft(attempt, answer, kind) && try_rule(attempt) &&
           attempt->answer.verdict == VERDICT_ALLOW;
}

/* A reason is a cause, then "; " and its remedy. */
static const char *remedy_in(const char *reason)
{
    const char *end_of_cause = strstr(reason, "; ");
    return end_of_cause ? end_of_cause + 2 : NULL;
}

static const char *in_words(struct subject *subject, const struct answer *answer,
                            const struct answer *after_adding)
{
    if (answer->denial || answer->request == REQUEST_DENY_RULE) {
        struct citation at = subject_cite_answer(subject, answer);
        return arena_printf(subject->arena,
                            "narrow or remove what forbids it in '%s' (%s); no added rule "
                            "overrides a deny rule",
                            answer_rule(answer), citation_text(subject->arena, &at));
    }
    if (answer->layer == LAYER_CONNECTION && after_adding->reason &&
        after_adding->layer != LAYER_CONNECTION)
        return arena_printf(subject->arena, "listing it is not enough: %s", after_adding->reason);
    if (answer->request == REQUEST_NOT_ALLOWED)
        return arena_printf(subject->arena, "allow what it carries in rule '%s'",
                            answer->rule->key.ptr);
    return remedy_in(answer->reason) ?: "no added rule allows it";
}

struct remedy remedy_find(struct subject *subject, const struct question *question,
                          const struct answer *answer)
{
    if (answer->verdict == VERDICT_ALLOW)
        return (struct remedy){0};
    if (host_is_loopback(&answer->aim.host))
        return (struct remedy){
            .text = "the sandbox's own loopback is reached without the proxy, and needs no rule; "
                    "for a service on the host, use host.openshell.internal"};
    struct attempt attempt = {.subject = subject, .question = question};
    /* One method and path if that can be said, else the connection. */
    bool cured = answer->layer != LAYER_CREDENTIAL && answer->request != REQUEST_DENY_RULE &&
                 ((answer->aim.kind != AIM_BYTES && cures(&attempt, answer, DENIAL_REQUEST)) ||
                  (answer->layer != LAYER_REQUEST && cures(&attempt, answer, DENIAL_CONNECTION)));
    if (!cured)
        return (struct remedy){.text = in_words(subject, answer, &attempt.answer)};
    return (struct remedy){"add this rule to network_policies", attempt.rule};
}
