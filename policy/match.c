/* HTTP rules. */
#include "policy/match.h"

bool match_method(struct str wanted, struct str method)
{
    return str_eq_nocase(wanted, method) || str_eq(wanted, STR("*")) ||
           (str_eq_nocase(wanted, STR("GET")) && str_eq_nocase(method, STR("HEAD")));
}

bool match_access(enum policy_access access, struct str method)
{
    if (access == ACCESS_FULL || match_method(STR("GET"), method) ||
        str_eq_nocase(method, STR("OPTIONS")))
        return true;
    return access == ACCESS_READ_WRITE &&
           (str_eq_nocase(method, STR("POST")) || str_eq_nocase(method, STR("PUT")) ||
            str_eq_nocase(method, STR("PATCH")));
}

bool match_glob(const struct glob *glob, struct str text, bool deny)
{
    return glob ? glob_match(glob, text) : deny;
}

bool match_choice(const struct policy_choice *choice, struct str value, bool deny)
{
    FOR_EACH(pattern, choice->any)
        if (match_glob(pattern->glob, value, deny))
            return true;
    return false;
}

/* To allow, every value of the key must match; to deny, one is enough. Some servers, nginx
 * among them, ignore a key's case: so another spelling counts against a request, never for it. */
static bool parameter_matches(const struct policy_choice *choice, const struct target *target,
                              bool deny)
{
    if (!target->query_is_text)
        return deny;
    bool any = false, all = true;
    for (struct str rest = target->parameters, key, value;
         target_next_parameter(&rest, &key, &value);) {
        if (!str_eq_nocase(key, choice->key))
            continue;
        bool match = match_choice(choice, value, deny);
        any |= match && (deny || str_eq(key, choice->key));
        all &= match;
    }
    return any && (deny || all);
}

bool match_http(const struct policy_matcher *m, const struct gate_question *asked, bool deny)
{
    if (!(m->method.len ? match_method(m->method, asked->method) : deny) ||
        !match_glob(m->path.glob, asked->path, deny))
        return false;
    FOR_EACH(choice, m->query)
        if (!parameter_matches(choice, asked->target, deny))
            return false;
    return true;
}
