#include "plugins/hook.h"

#include "base/text.h"
#include "policy/draft.h"
#include "policy/prove/prove.h"

/* A proof runs in the caller's process, outside the script's own budget. */
enum { PROOFS_MAX = 4, REASON_LENGTH_MAX = 1000 };

static void add_matcher(struct arena *arena, const struct policy_matcher *m, struct json list)
{
    struct json item = json_add_object(list, NULL);
    json_add_text(item, "method", arena_upper(arena, m->method));
    json_add_str(item, "path", m->path.text);
}

static void add_endpoint(struct arena *arena, const struct policy_endpoint *e, uint32_t port,
                         struct json out)
{
    json_add_str(out, "host", e->host.text);
    json_add_int(out, "port", port);
    /* What is only audited is not limited. */
    bool limited = e->protocol > PROTOCOL_TCP && e->enforcement == ENFORCEMENT_ENFORCE;
    if (limited)
        json_add_text(out, "protocol", policy_protocol_name(e->protocol));
    struct json rules = json_add_array(out, "rules");
    for (size_t i = 0; limited && i < e->rules.count; i++)
        add_matcher(arena, &e->rules.items[i].allow, rules);
}

void hook_describe_rule(struct arena *arena, const struct policy_rule *rule, struct json out)
{
    struct json binaries = json_add_array(out, "binaries");
    FOR_EACH(binary, rule->binaries)
        json_add_str(binaries, NULL, binary->path.text);
    struct json endpoints = json_add_array(out, "endpoints");
    FOR_EACH(endpoint, rule->endpoints) {
        struct policy_endpoint spelled = draft_spell_out(arena, endpoint);
        FOR_EACH(port, spelled.ports)
            add_endpoint(arena, &spelled, *port, json_add_object(endpoints, NULL));
    }
}

/* Only the network rules are compared: nothing else can be approved. */
static bool compare(struct hook_turn *turn, struct str text, struct arena *arena, struct json out,
                    struct err *err)
{
    AUTO_POLICY const struct policy *boundary = NULL;
    AUTO_POLICY const struct policy *network = NULL;
    if (++turn->proofs > PROOFS_MAX)
        return fail(err, "it may be called %d times for one proposal", PROOFS_MAX);
    if (!policy_parse("boundary", text, &boundary, err))
        return false;
    struct policy_edit edit = policy_edit_begin(arena, boundary);
    edit.effective = true;
    edit.draft.rules = turn->candidate.rules;
    if (!policy_edit_finish(&edit, &network, err))
        return fail_prefix(err, "the proposed rule does not fit the policy");
    struct proof proof =
        prove_within(arena, network, boundary, &(struct prove_limits){.steps = PROVE_STEPS_QUICK});
    AUTO_BUF struct buf reason = {0};
    proof_describe(&proof, &reason);
    json_add_bool(out, "within", proof.result == PROOF_WITHIN);
    json_add_bool(out, "exceeds", proof.result == PROOF_EXCEEDS);
    json_add_str(out, "reason", str_trim(buf_str(&reason)));
    return true;
}

static void serve(void *turn, struct script_run *run, const char *name, yyjson_val *value)
{
    AUTO_ARENA struct arena arena = {0};
    struct json reply = json_object(&arena);
    struct err err;
    if (!yyjson_is_str(value))
        script_refuse(run, "ultari.%s takes the text of a policy", name);
    else if (compare(turn, json_str(value), &arena, json_add_object(reply, "value"), &err))
        script_answer(run, reply);
    else
        script_refuse(run, "ultari.%s: %s", name, err.text);
}

struct script_call hook_call(struct hook_turn *turn)
{
    static const char *const capabilities[] = {"check_boundary", NULL};
    turn->proofs = 0;
    return (struct script_call){.file = turn->name,
                                .source = turn->source,
                                .function = HOOK_FUNCTION,
                                .argument = turn->proposal,
                                .capabilities = capabilities,
                                .serve = serve,
                                .server = turn};
}

static bool read_accepted(struct arena *arena, yyjson_val *names, struct hook_answer *out)
{
    size_t count = yyjson_arr_size(names);
    const char **accepted = arena_alloc(arena, count + 1, sizeof(const char *));
    out->accepted = accepted;
    yyjson_arr_iter items = yyjson_arr_iter_with(names);
    for (yyjson_val *name; (name = yyjson_arr_iter_next(&items));) {
        if (!yyjson_is_str(name))
            return false;
        *accepted++ = arena_cstr(arena, json_str(name));
    }
    return !names || yyjson_is_null(names) || yyjson_is_arr(names);
}

static bool read_terms(struct arena *arena, yyjson_val *terms, struct hook_answer *out)
{
    if (!yyjson_is_obj(terms))
        return read_accepted(arena, terms, out);
    yyjson_val *accept = yyjson_obj_get(terms, "accept"),
               *read_only = yyjson_obj_get(terms, "read_only");
    out->read_only = yyjson_is_true(read_only);
    return yyjson_obj_size(terms) == (size_t)(accept != NULL) + yyjson_is_bool(read_only) &&
           read_accepted(arena, accept, out);
}

bool hook_read_answer(struct arena *arena, yyjson_val *values, struct hook_answer *out,
                      struct err *err)
{
    yyjson_val *word = yyjson_arr_get(values, 0), *more = yyjson_arr_get(values, 1);
    *out = (struct hook_answer){.reason = ""};
    if (!word || yyjson_is_null(word))
        return true;
    if (yyjson_equals_str(word, "reject")) {
        out->verdict = HOOK_REJECT;
        AUTO_BUF struct buf reason = {0};
        text_escape_cut(&reason, json_str(more), "", REASON_LENGTH_MAX);
        out->reason = arena_cstr(arena, buf_str(&reason));
        return true;
    }
    if (!yyjson_equals_str(word, "approve"))
        return fail(err,
                    HOOK_FUNCTION " gave no verdict; return \"approve\", \"reject\" or nothing");
    out->verdict = HOOK_APPROVE;
    return read_terms(arena, more, out) ||
           fail(err, "what follows \"approve\" is not understood; return a list of names, or { "
                     "accept = { ... }, read_only = true }");
}
