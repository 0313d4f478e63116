/* The other ways in which a server may read a request's method and path. */
#include "proxy/inquiry.h"

#include "policy/match.h"

/* Servers in the CGI tradition cannot tell '_' from '-' in a field's name. */
static bool overrides_method(struct str name)
{
    char dashed[sizeof "x-http-method-override"];
    if (ascii_lower(name.ptr[0]) != 'x' || !str_to_cstr(name, dashed, sizeof dashed))
        return false;
    for (char *at = dashed; (at = strchr(at, '_'));)
        *at = '-';
    return http_list_has(STR("x-http-method-override,x-http-method,x-method-override"),
                         str_from(dashed));
}

static bool add_overrides(struct inquiry *inquiry, struct str methods)
{
    for (struct str method; str_next(&methods, ',', &method);) {
        method = str_head(str_trim(method), 32);
        method.len = http_token_length(method);
        if (method.len == 0)
            continue;
        if (inquiry->overrides.count == OVERRIDES_MAX)
            return inquiry_refuse(inquiry, REFUSAL_MALFORMED,
                                  "the request overrides its method too many times; do so once");
        inquiry->overrides.items[inquiry->overrides.count++] = method;
    }
    return true;
}

bool inquiry_read_overrides(struct inquiry *inquiry, const struct http_head *head)
{
    inquiry->overrides.count = 0;
    if (head->framing != HTTP_BODY_NONE && match_method(STR("GET"), head->method) &&
        gates_policy(inquiry->route->proxy->gates)->overrides.bodies_are_writes)
        inquiry->overrides.items[inquiry->overrides.count++] = STR("POST");
    FOR_EACH(field, head->fields)
        if (overrides_method(field->name) && !add_overrides(inquiry, field->value))
            return false;
    for (struct str rest = inquiry->target.parameters, key, value;
         target_next_parameter(&rest, &key, &value);)
        if (str_eq(key, STR("_method")) && !add_overrides(inquiry, value))
            return false;
    return true;
}

struct request_verdict inquiry_judge_methods(struct inquiry *inquiry)
{
    struct request_verdict verdict = inquiry_ask_gate(inquiry);
    for (size_t i = 0; i < inquiry->overrides.count && verdict.pass; i++) {
        struct inquiry other = *inquiry;
        other.method = inquiry->overrides.items[i];
        struct request_verdict its = inquiry_ask_gate(&other);
        its.limits_refs = verdict.limits_refs = its.limits_refs || verdict.limits_refs;
        its.sidesteps = verdict.sidesteps = verdict.sidesteps ?: its.sidesteps;
        if (request_verdict_is_worse(&its, &verdict)) {
            inquiry->method = other.method;
            verdict = its;
        }
    }
    return verdict;
}

bool inquiry_check_spelling(struct inquiry *inquiry, const struct http_head *head,
                            const struct request_verdict *verdict)
{
    bool carries =
        head->framing != HTTP_BODY_NONE || head->upgrade.len || inquiry->target.query.len;
    if (!verdict->pass || !verdict->sidesteps || !carries)
        return true;
    struct err *why = &inquiry->route->proxy->err;
    err_set(why,
            "a server may take this path for '%.*s', where requests are inspected; "
            "spell it so, or give this path an endpoint of its own",
            STR_ARG(str_head(verdict->sidesteps->path.text, 200)));
    return inquiry_refuse(inquiry, REFUSAL_PROTOCOL, why->text);
}
