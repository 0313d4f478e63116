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

/* One past the limit is kept, to show that there were too many. */
static void note_overrides(struct overridden *noted, struct str methods)
{
    for (struct str method; noted->count <= OVERRIDES_MAX && str_next(&methods, ',', &method);) {
        method = str_head(str_trim(method), OVERRIDE_LENGTH_MAX);
        method.len = http_token_length(method);
        noted->count +=
            method.len && str_to_cstr(method, noted->methods[noted->count], sizeof *noted->methods);
    }
}

void inquiry_note_overrides(const struct inquiry *inquiry, const struct http_head *head)
{
    struct overridden *noted = &inquiry->request->overridden;
    noted->count = 0;
    noted->get_has_body = head->framing != HTTP_BODY_NONE && match_method(STR("GET"), head->method);
    noted->carries =
        head->framing != HTTP_BODY_NONE || head->upgrade.len || inquiry->target.query.len;
    FOR_EACH(field, head->fields)
        if (overrides_method(field->name))
            note_overrides(noted, field->value);
    for (struct str rest = inquiry->target.parameters, key, value;
         target_next_parameter(&rest, &key, &value);)
        if (str_eq(key, STR("_method")))
            note_overrides(noted, value);
}

bool inquiry_check_overrides(struct inquiry *inquiry)
{
    return inquiry->request->overridden.count <= OVERRIDES_MAX ||
           inquiry_refuse(inquiry, REFUSAL_MALFORMED,
                          "the request overrides its method too many times; do so once");
}

struct request_verdict inquiry_judge_methods(struct inquiry *inquiry)
{
    const struct overridden *noted = &inquiry->request->overridden;
    bool as_post = noted->get_has_body &&
                   gates_policy(inquiry->route->proxy->gates)->overrides.bodies_are_writes;
    struct request_verdict verdict = inquiry_ask_gate(inquiry);
    for (size_t i = 0; i < noted->count + as_post && verdict.pass; i++) {
        struct inquiry other = *inquiry;
        other.method = str_from(i < noted->count ? noted->methods[i] : "POST");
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

bool inquiry_check_spelling(struct inquiry *inquiry, const struct request_verdict *verdict)
{
    if (!verdict->pass || !verdict->sidesteps || !inquiry->request->overridden.carries)
        return true;
    struct err *why = &inquiry->route->proxy->err;
    err_set(why,
            "a server may take this path for '%.*s', where requests are inspected; "
            "spell it so, or give this path an endpoint of its own",
            STR_ARG(str_head(verdict->sidesteps->path.text, 200)));
    return inquiry_refuse(inquiry, REFUSAL_PROTOCOL, why->text);
}
